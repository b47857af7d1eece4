import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from skimage.metrics import structural_similarity

from had_app.training.loss import loss_formula, photometric_loss
from had_app.training.ssim import ssim


def pictures(height, width, seed=0):
    generator = torch.Generator().manual_seed(seed)
    image = torch.rand(3, height, width, generator=generator)
    return image, (image + 0.2 * torch.randn(image.shape, generator=generator)).clamp(0, 1)


def test_ssim_agrees_with_scikit_image():
    image, target = pictures(40, 50)
    # scikit-image leaves out a border of five pixels, so a black one stands in for our padding.
    padded = [np.pad(each.double().numpy(), ((0, 0), (5, 5), (5, 5))) for each in (image, target)]
    expected = structural_similarity(
        *padded, channel_axis=0, data_range=1, gaussian_weights=True, use_sample_covariance=False
    )
    assert ssim(image, target).item() == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("padding", ["zero", "valid"])
@given(st.integers(11, 140), st.integers(11, 40), st.floats(0, 1), st.integers(0, 1000))
def test_the_loss_and_its_gradient_match_the_formula(device, padding, height, width, share, seed):
    image, target = pictures(height, width, seed)
    exact, truth = image.double().requires_grad_(), target.double()
    expected = (1 - share) * (exact - truth).abs().mean() + share * (1 - ssim(exact, truth, padding))
    (3 * expected).backward()
    image = image.to(device).requires_grad_()
    loss = photometric_loss(image, target.to(device), ssim_share=share, padding=padding)
    (3 * loss).backward()
    assert loss.item() == pytest.approx(expected.item(), abs=1e-5)
    torch.testing.assert_close(image.grad.cpu().double(), exact.grad, rtol=1e-3, atol=1e-3 / image.numel())


@pytest.mark.parametrize("padding", ["zero", "valid"])
def test_the_formula_compiles_whole_and_agrees_with_the_kernel(padding):
    """The GPU's path, as far as it can be followed without one."""
    image, target = pictures(70, 30)
    target, keep = (255 * target).byte(), torch.rand(70, 30, generator=torch.Generator().manual_seed(0))
    compiled = torch.compile(loss_formula.__wrapped__, dynamic=True, fullgraph=True, backend="aot_eager")
    expected = compiled(image.requires_grad_(), target, keep, 0.2, padding)
    loss = photometric_loss(image, target, ssim_share=0.2, padding=padding, keep=keep)
    assert loss.item() == pytest.approx(expected.item(), abs=1e-5)
    torch.testing.assert_close(
        *(torch.autograd.grad(each, image) for each in (loss, expected)), atol=1e-7, rtol=1e-3
    )


def test_masked_pixels_get_exactly_zero_gradient_and_have_no_say(device):
    image, target = (each.to(device) for each in pictures(48, 64))
    keep = torch.rand(48, 64, generator=torch.Generator().manual_seed(1)).to(device) > 0.3
    image.requires_grad_()

    def gradient(truth):
        return torch.autograd.grad(photometric_loss(image, truth, ssim_share=0.2, keep=keep.float()), image)[
            0
        ]

    assert (gradient(target)[:, ~keep] == 0).all()
    assert (gradient(target)[:, keep] != 0).all()
    assert torch.equal(gradient(target), gradient(torch.where(keep, target, 1 - target)))
