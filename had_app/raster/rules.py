"""The cut-offs of gsplat's classic rasteriser, which the CPU kernels follow."""

NEAR = 0.01
"""Splats whose centre is nearer than this are not drawn."""
BLUR = 0.3
"""Added to the diagonal of each projected covariance, in square pixels."""
FRUSTUM_MARGIN = 0.15
"""The projection is linearised at most this share of the picture outside its edge."""
MIN_ALPHA = 1 / 255
MAX_ALPHA = 0.999
MIN_TRANSMITTANCE = 1e-4
"""A pixel ends before the splat that would leave this much light, or less."""
