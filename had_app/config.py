"""Every setting of a run. The docstrings are the command line's help.

Lengths are in the working frame, where the scene's typical depth is 1. Moments in a run are shares of its
steps, so that a schedule stretches with `steps`. Settings without a default come from the preset.
"""

from dataclasses import dataclass, field
from typing import Annotated, Literal

from msgspec import Meta

Count = Annotated[int, Meta(ge=1)]
Share = Annotated[float, Meta(ge=0, le=1)]
Amount = Annotated[float, Meta(ge=0, le=1e9)]
DeviceName = Literal["auto", "cpu", "cuda"]
FusionRule = Literal["argmin", "weighted"]
ReferenceRule = Literal["nearest", "sampled"]
SsimPadding = Literal["zero", "valid"]


@dataclass(frozen=True, kw_only=True)
class DataConfig:
    """How the capture is read."""

    split: Literal["spread", "dl3dv"] = "spread"
    """How --train-views picks photos when the scene has no split file."""
    photo_folder: str = "images"
    """The folder of photos to prefer in a COLMAP scene, such as images_4."""
    transparent: Literal["auto", "ignore", "empty"] = "auto"
    """What transparent pixels mean. auto means empty in Blender scenes, and ignore in all others."""
    normalise: bool = True
    """Train in the working frame. Otherwise lengths are in the input's own units."""
    whole_capture: bool = False
    """The authors' looser protocol: first points, their colours and the camera radius use all photos."""


@dataclass(frozen=True, kw_only=True)
class SplatsConfig:
    """The splats' form, and how they start."""

    sh_degree: Annotated[int, Meta(ge=0, le=3)]
    """Degree of the spherical harmonics that make colour depend on the viewpoint."""
    sh_every: Share = 0.1
    """Share of the run after which one more degree is used."""
    stereo: Share = 0.3
    """Share of --max-splats that may start from stereo matches between the training photos."""
    backdrop: bool = True
    """Surround the scene with a distant shell in its mean colours, so that gaps are not black."""
    first_opacity: Annotated[float, Meta(gt=0, lt=1)] = 0.3
    """Opacity of the first splats."""
    first_scale: Annotated[float, Meta(gt=0, le=100)] = 0.6
    """Size of the first splats, relative to the distance between points."""


@dataclass(frozen=True, kw_only=True)
class RatesConfig:
    """Adam's learning rates."""

    means: Amount = 8e-4
    """For positions, at the first step."""
    means_unit: Literal["one", "camera_radius"] = "one"
    """What that rate is multiplied by. The radius is 1.1 times the farthest camera from their mean."""
    means_decay: Annotated[float, Meta(gt=0, le=1)] = 0.01
    """What is left of that rate at the last step."""
    log_scales: Amount = 1.2e-2
    """For sizes."""
    wxyz: Amount = 3e-3
    """For rotations."""
    opacity_logits: Amount = 5e-2
    """For opacities."""
    sh_dc: Amount = 2.5e-3
    """For base colours."""
    sh_rest: Amount = 1.25e-4
    """For view-dependent colour."""


@dataclass(frozen=True, kw_only=True)
class McmcConfig:
    """MCMC densification."""

    start: Share = 0.03
    """Share of the run before the first refinement."""
    stop: Share = 0.85
    """Share of the run after which refinement ends."""
    every: Count = 50
    """Steps between refinements."""
    growth: Annotated[float, Meta(ge=1, le=2)] = 1.05
    """Factor by which a refinement multiplies the number of splats, up to --max-splats."""
    full_by: Share = 0.4
    """Grow faster than that if need be, to reach --max-splats by this share of the run."""
    min_opacity: Annotated[float, Meta(gt=0, lt=1)] = 0.005
    """Splats this faint are moved onto others."""
    noise: Amount = 5e5
    """Strength of the random walk of faint splats."""
    noise_every: Count = 10
    """Steps of that walk that are taken at once."""


@dataclass(frozen=True, kw_only=True)
class LossConfig:
    """The loss."""

    ssim_share: Share = 0.4
    """Weight of D-SSIM in a photo's loss. L1 has the rest."""
    novel_ssim_share: Share = 0.4
    """The same for a novel view."""
    ssim_padding: SsimPadding = "zero"
    """valid leaves out windows that reach past the edge, in the loss and in the reported SSIM."""
    opacity_penalty: Amount = 0.04
    """Weight of the mean opacity."""
    scale_penalty: Amount = 0.3
    """Weight of the mean size."""
    haze_penalty: Amount = 0.1
    """Weight of how far a pixel's splats are spread out in depth."""
    see_through_penalty: Amount = 0.1
    """Weight of how much backdrop shows in a photo's view, so that a crop does not darken surfaces.
    It only applies beside novel views."""
    pairing: Literal["draw", "sum"] = "draw"
    """Whether a step draws either a photo or a novel view, or sums the losses of one of each."""
    novel_share: Share = 0.5
    """Share of the draws that take a novel view. It is less where photos outnumber them."""
    full_share_gap: Amount = 1.0
    """It also shrinks with more than nine photos, and where they are nearer to their neighbours than this,
    in distance plus radians. With 0, neither it, the number of poses nor the haze penalty does."""
    photo_weight: Amount = 1.0
    """Weight of a photo's loss."""
    novel_weight: Amount = 1.0
    """Weight of a novel view's loss."""


@dataclass(frozen=True, kw_only=True)
class RoundsConfig:
    """When and where views are generated."""

    poses: Annotated[int, Meta(ge=0, le=1000)]
    """Number of novel poses. Photos that are very close together get fewer, though at least six."""
    at: tuple[Share, ...]
    """Shares of the run at which a round starts."""
    spread: Amount = 0.4
    """How far poses stray from the path between two photos in the middle round, relative to its length."""
    planner: Literal["between", "fixed", "walk"] = "between"
    """between draws new poses each round. fixed keeps the first ones, which makes the LVSM scorer's later
    rounds cheaper. walk is the authors' way: one pose per spare camera, nearing it each round."""
    stride: Amount = 0.5
    """How far a walking pose moves in a round."""
    references: ReferenceRule = "nearest"
    """The K nearest photos, or K drawn at random from the 2K nearest."""
    first_stage: Annotated[float, Meta(ge=0, lt=1)] = 0.0
    """For two-stage training: the share of the steps that is first spent on the photos alone."""


@dataclass(frozen=True, kw_only=True)
class MaskConfig:
    """How scores become a fused view and its mask."""

    fusion: FusionRule = "argmin"
    """Each pixel from the candidate with the lowest score, or their average weighted by confidence."""
    kind: Literal["binary", "soft", "none"] = "binary"
    """soft fades pixels out around the threshold. none keeps them all."""
    softness: Annotated[float, Meta(gt=0, le=1)] = 0.05
    """How far to each side of the threshold a soft mask fades."""
    min_alpha: Share = 0.0
    """Also mask pixels that the splats covered less than this when the view was generated."""


@dataclass(frozen=True, kw_only=True)
class PublishedConfig:
    """The published models."""

    difix: str | None = None
    """A folder laid out like nvidia/difix_ref. By default, the one from `had-studio download`."""
    lvsm: str | None = None
    """The scorer's checkpoint. By default, the one from `had-studio download`."""
    half: bool = True
    """On a GPU, use 16-bit arithmetic in the parts that tolerate it."""
    batch_statistics: bool = True
    """Normalise the LVSM scorer over a pose's candidates, as its authors do, and not by stored statistics."""


@dataclass(frozen=True, kw_only=True)
class Config:
    train_views: Annotated[int, Meta(ge=2)] | None = None
    """Train on this many photos and hold others out. By default all photos train."""
    init: str | None = None
    """A splat PLY to start from, in the scene's coordinates. All its splats are kept."""
    steps: Count
    """Number of training steps."""
    max_splats: Annotated[int, Meta(ge=4, le=16_000_000)]
    """Most splats that the scene may have."""
    max_side: Annotated[int, Meta(ge=16)]
    """Photos are shrunk until their longest side has at most this many pixels."""
    seed: Annotated[int, Meta(ge=0, le=2**62)] = 0
    """Seed of all randomness."""
    device: DeviceName = "auto"
    """Where to train. auto takes an NVIDIA GPU if there is one."""
    prior: str = "builtin"
    """What repairs novel views: builtin, difix, auto (difix if downloaded), none, or module:Class."""
    scorer: str = "builtin"
    """What predicts their errors: builtin, lvsm, auto, none (one candidate, unmasked), or module:Class."""
    candidates: Annotated[int, Meta(ge=1, le=8)] = 3
    """K: repairs of each novel view, each with a different photo as reference."""
    threshold: Share = 0.9
    """Keep a generated pixel when its confidence, 1 - score, is above this."""
    splats: SplatsConfig
    rounds: RoundsConfig
    mask: MaskConfig = field(default_factory=MaskConfig)
    data: DataConfig = field(default_factory=DataConfig)
    published: PublishedConfig = field(default_factory=PublishedConfig)
    rates: RatesConfig = field(default_factory=RatesConfig)
    mcmc: McmcConfig = field(default_factory=McmcConfig)
    loss: LossConfig = field(default_factory=LossConfig)
