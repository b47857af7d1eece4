"""A slow, obvious rasteriser in float64: every splat against every pixel, differentiated by autograd."""

import math

import torch


def real_harmonics(directions, degree):
    """From the textbook definition, with the Condon-Shortley phase."""
    x, y, z = directions.unbind(-1)
    columns = []
    for band in range(degree + 1):
        for order in range(-band, band + 1):
            m = abs(order)
            # The m-th derivative of the Legendre polynomial; sin(theta)^m is inside (x + iy)^m.
            legendre = sum(
                (-1) ** k
                * math.comb(band, k)
                * math.comb(2 * band - 2 * k, band)
                * math.perm(band - 2 * k, m)
                / 2**band
                * z ** (band - 2 * k - m)
                for k in range((band - m) // 2 + 1)
            )
            norm = math.sqrt((2 * band + 1) / (4 * math.pi) / math.perm(band + m, 2 * m))
            around = math.prod([torch.complex(x, y)] * m, start=torch.ones_like(x) + 0j)
            wave = around.imag if order < 0 else around.real
            columns.append((-1) ** m * (math.sqrt(2) if m else 1) * norm * legendre * wave)
    return torch.stack(columns, dim=-1)


def rotation_matrix(wxyz):
    w, x, y, z = wxyz / wxyz.norm()
    zero = torch.zeros_like(w)
    skew = torch.stack([zero, -z, y, z, zero, -x, -y, x, zero]).reshape(3, 3)
    return torch.eye(3, dtype=torch.float64) + 2 * w * skew + 2 * skew @ skew


def reference_render(splats, camera, degree):
    """Colour, alpha and composited depth."""
    to_camera = torch.tensor(camera.rotation.T.copy())
    offsets = splats.means - torch.tensor(camera.position)
    local = offsets @ to_camera.T
    coefficients = torch.cat([splats.sh_dc[:, None], splats.sh_rest], dim=1)[:, : (degree + 1) ** 2]
    basis = real_harmonics(offsets / offsets.norm(dim=1, keepdim=True), degree)
    colors = (0.5 + (basis[:, :, None] * coefficients).sum(dim=1)).clamp_min(0)

    width, height, fx, fy, cx, cy = camera.width, camera.height, camera.fx, camera.fy, camera.cx, camera.cy
    rows, columns = torch.meshgrid(torch.arange(height), torch.arange(width), indexing="ij")
    pixels = torch.stack([columns, rows], dim=-1).double() + 0.5
    layers = torch.zeros(4, height, width, dtype=torch.float64)
    light = torch.ones(height, width, dtype=torch.float64)
    ended = torch.zeros(height, width, dtype=torch.bool)
    for i in local[:, 2].argsort():
        x, y, z = local[i]
        if z < 0.01:
            continue
        slope_x = (x / z).clamp((-0.15 * width - cx) / fx, (1.15 * width - cx) / fx)
        slope_y = (y / z).clamp((-0.15 * height - cy) / fy, (1.15 * height - cy) / fy)
        jacobian = torch.stack([fx / z, 0 * z, -fx * slope_x / z, 0 * z, fy / z, -fy * slope_y / z])
        axes = (
            jacobian.reshape(2, 3) @ to_camera @ rotation_matrix(splats.wxyz[i]) * splats.log_scales[i].exp()
        )
        covariance = axes @ axes.T + 0.3 * torch.eye(2, dtype=torch.float64)
        delta = pixels - torch.stack([fx * x / z + cx, fy * y / z + cy])
        falloff = torch.exp(-0.5 * (delta @ covariance.inverse() * delta).sum(dim=-1))
        alpha = (splats.opacity_logits[i].sigmoid() * falloff).clamp_max(0.999)
        alpha = torch.where(alpha < 1 / 255, 0, alpha)
        ended = ended | (light * (1 - alpha) <= 1e-4)
        alpha = torch.where(ended, 0, alpha)
        layers = layers + torch.cat([colors[i], z[None]])[:, None, None] * alpha * light
        light = light * (1 - alpha)
    return layers[:3], 1 - light, layers[3]
