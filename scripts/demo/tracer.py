"""Hands the parts to Mitsuba, lights them and traces images and rays."""

from functools import partial
from typing import Any, cast

import mitsuba as mi
import numpy as np
from cameras import Camera
from develop import Layers
from jaxtyping import Float
from scene import SUBJECT
from shapes import Part

ATLAS_WIDTH = 4096
ROUGHNESS = {"matte": None, "satin": 0.28, "glazed": 0.12}
# Position, half size and radiance of a warm key and a cool fill, both above every view.
LIGHTS = (((-1.2, -0.35, 1.75), 0.36, (28, 25.4, 21.8)), ((1.0, -0.85, 1.95), 0.45, (4.6, 5.2, 6.2)))


def _atlas(parts: list[Part]) -> tuple[Float[np.ndarray, "h w 3"], dict[int, tuple[int, int]]]:
    """Pack textures in shelves, as linear reflectance. Returns each one's corner by its id."""
    textures = sorted({id(part.texture): part.texture for part in parts}.values(), key=len, reverse=True)
    corners, x, y, bottom = {}, 0, 0, 0
    for texture in textures:
        if x + texture.shape[1] > ATLAS_WIDTH:
            x, y = 0, bottom
        corners[id(texture)] = (x, y)
        x, bottom = x + texture.shape[1], max(bottom, y + len(texture))
    atlas = np.zeros((bottom, ATLAS_WIDTH, 3), np.float32)
    for texture in textures:
        x, y = corners[id(texture)]
        atlas[y : y + len(texture), x : x + texture.shape[1]] = 0.01 + 0.87 * texture.clip(0, 1) ** 2.2
    return atlas, corners


def _normals(grid: Float[np.ndarray, "rows columns 3"]) -> Float[np.ndarray, "rows columns 3"]:
    down, across = np.gradient(grid, axis=(0, 1))
    if np.allclose(grid[:, 0], grid[:, -1]):
        across[:, 0] = across[:, -1] = (grid[:, 1] - grid[:, -2]) / 2
    normals = np.cross(down, across)
    for pole, neighbour in ((0, 1), (-1, -2)):
        if np.allclose(grid[pole], grid[pole, 0]):
            normals[pole] = normals[neighbour].mean(0)
    normals[..., 2] += 1e-20
    return normals / np.linalg.norm(normals, axis=-1, keepdims=True)


def _mesh(name: str, parts: list[Part], roughness: float | None) -> Any:
    """One mesh and one texture per finish: the vectorised backend slows with each distinct material."""
    atlas, corners = _atlas(parts)
    uvs, faces, count = [], [], 0
    for part in parts:
        (rows, columns, _), (height, width, _) = part.grid.shape, part.texture.shape
        uv = np.meshgrid(np.linspace(0.5, width - 0.5, columns), np.linspace(0.5, height - 0.5, rows))
        uvs.append((np.stack(uv, -1) + corners[id(part.texture)]) / (ATLAS_WIDTH, len(atlas)))
        first = count + np.arange(rows * columns).reshape(rows, columns)[:-1, :-1, None]
        faces.append(first + np.array([0, columns, 1, 1, columns, columns + 1]))
        count += rows * columns
    colour = {"type": "bitmap", "bitmap": mi.Bitmap(atlas), "raw": True}
    bsdf: dict[str, Any] = {"type": "diffuse", "reflectance": colour}
    if roughness is not None:
        bsdf = {"type": "roughplastic", "diffuse_reflectance": colour, "alpha": roughness}
    properties = mi.Properties()
    properties["bsdf"] = mi.load_dict({"type": "twosided", "bsdf": bsdf})
    triangles = sum(face.size for face in faces) // 3
    mesh = mi.Mesh(name, count, triangles, properties, has_vertex_normals=True, has_vertex_texcoords=True)
    buffers = mi.traverse(mesh)
    for key, arrays, dtype in (
        ("vertex_positions", [part.grid for part in parts], np.float32),
        ("faces", faces, np.uint32),
        ("vertex_texcoords", uvs, np.float32),
        # Last, because updating the positions recomputes the normals.
        ("vertex_normals", [_normals(part.grid) for part in parts], np.float32),
    ):
        buffers[key] = type(buffers[key])(np.concatenate([array.ravel() for array in arrays]).astype(dtype))
        if key != "vertex_positions":
            buffers.update()
    return mesh


def load(parts: list[Part]) -> Any:
    # Mitsuba warns about the poles while it computes normals, which _mesh then replaces.
    mi.set_log_level(mi.LogLevel.Error)
    scene: dict[str, Any] = {"type": "scene"}
    for finish, roughness in ROUGHNESS.items():
        scene[finish] = _mesh(finish, [part for part in parts if part.finish == finish], roughness)
    for index, (position, size, radiance) in enumerate(LIGHTS):
        scene[f"light{index}"] = {
            "type": "rectangle",
            "to_world": mi.ScalarTransform4f().look_at(position, SUBJECT.tolist(), (0, 0, 1)).scale(size),
            "emitter": {"type": "area", "radiance": {"type": "rgb", "value": list(radiance)}},
        }
    return mi.load_dict(scene)


def _render(
    scene: Any, camera: Camera, integrator: dict[str, Any], samples: int, seed: int
) -> Float[np.ndarray, "channels h w"]:
    film = {"type": "hdrfilm", "width": camera.width, "height": camera.height, "filter": {"type": "box"}}
    sensor = {
        "type": "perspective",
        "fov": float(np.degrees(2 * np.arctan(camera.width / 2 / camera.focal))),
        # Mitsuba's cameras have x left and z forward.
        "to_world": mi.ScalarTransform4f((camera.to_world @ np.diag([-1, 1, -1, 1])).tolist()),
        "sampler": {"type": "multijitter", "sample_count": samples},
        "film": film,
    }
    # The stubs ask for a Dr.Jit integer, but every backend takes a plain one.
    image = mi.render(
        scene, sensor=mi.load_dict(sensor), integrator=mi.load_dict(integrator), seed=cast(Any, seed)
    )
    return np.ascontiguousarray(np.array(image).transpose(2, 0, 1))


def trace(scene: Any, camera: Camera, samples: int, seed: int) -> Layers:
    """Trace direct light finely, and bounced light, which is smooth but costly, at a quarter of the samples.

    The passes share a seed, so each albedo is taken at the same points as its light, and the direct
    light cancels in the difference of the two path lengths (only roughly on the scalar backend).
    """
    render, few = partial(_render, scene, camera, seed=seed), max(samples // 4, 1)
    surface = {"type": "aov", "aovs": "a:albedo,n:sh_normal,p:position"}
    albedo, normal, position = np.split(render(surface, samples)[-9:], 3)
    long, short = (render({"type": "path", "max_depth": depth}, few) for depth in (4, 2))
    return Layers(
        direct=render({"type": "direct", "emitter_samples": 4, "bsdf_samples": 0}, samples),
        albedo=albedo,
        bounced=long - short,
        bounced_albedo=render(surface, few)[-9:-6],
        normal=normal,
        position=position,
    )


def distances(
    scene: Any, origin: Float[np.ndarray, "3"], directions: Float[np.ndarray, "n 3"]
) -> Float[np.ndarray, " n"]:
    """Distance to the first surface along each unit direction."""
    start = mi.Point3f(origin.tolist())
    if mi.variant() == "scalar_rgb":
        return np.array([scene.ray_intersect(mi.Ray3f(start, mi.Vector3f(d))).t for d in directions.tolist()])
    rays = mi.Ray3f(start, mi.Vector3f(np.ascontiguousarray(directions.T, np.float32)))
    return np.array(scene.ray_intersect(rays).t)
