"""Synthetic overhead images of lattice towers with their shadows, for the demo and the tests.

As in the pylon data sets, a box encloses a tower together with its shadow.
"""

from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from mmgdv.datasets.formats.coco import write_coco
from mmgdv.datasets.labels import Box, Sample
from mmgdv.utils.fileio import open_atomic
from mmgdv.utils.image import Pixels

Canvas = NDArray[np.float32]
Points = NDArray[np.float64]

_FIELD_COLORS_BGR = (
    (70, 120, 85),
    (90, 140, 150),
    (105, 150, 120),
    (115, 150, 175),
    (80, 105, 115),
)
_PATCH_PX = 128
_SUBPIXEL_BITS = 4  # OpenCV draws in sixteenths of a pixel


def write_synthetic_dataset(
    directory: Path, counts: dict[str, int], size_px: int, seed: int
) -> None:
    """Write ``images/`` and one COCO file per split, with the numbers of images in ``counts``."""
    for split_index, (split, image_count) in enumerate(counts.items()):
        rng = np.random.default_rng((seed, split_index))
        samples = []
        for image_id in range(1, image_count + 1):
            image = directory / "images" / f"synthetic-{split}-{image_id:04}.jpg"
            pixels, boxes = generate_synthetic_tile(size_px, rng)
            with open_atomic(image) as file:
                file.write(cv2.imencode(".jpg", pixels)[1].tobytes())
            tower_boxes = [Box("tower", (x1, y1, x2, y2)) for x1, y1, x2, y2 in boxes]
            samples.append(Sample(image, image, tower_boxes, size=(size_px, size_px)))
        description = "Synthetic towers drawn by mmgdv. This is not real imagery."
        write_coco(directory / f"{split}.json", samples, ["tower"], description=description)


def generate_synthetic_tile(size_px: int, rng: Generator) -> tuple[Pixels, list[list[int]]]:
    """Return a BGR image with up to three towers, and their xyxy boxes. ``size_px`` is >= 64."""
    shadow_direction = _draw_direction(rng)
    canvas = _generate_background(size_px, shadow_direction, rng)
    boxes: list[list[int]] = []
    for _ in range(rng.choice(4, p=(0.05, 0.3, 0.35, 0.3))):
        for _attempt in range(20):
            if box := _add_tower(canvas, rng.uniform(0, size_px, 2), shadow_direction, boxes, rng):
                boxes.append(box)
                break
    return _add_sensor_noise(canvas, rng), boxes


def generate_synthetic_scene(
    size_px: int, tower_positions: Points, rng: Generator
) -> tuple[Pixels, list[list[int]]]:
    """Return a BGR mosaic of backgrounds with towers, and their xyxy boxes.

    Args:
        tower_positions: The x and y of each tower's base in pixels, shape (N, 2). A tower that
            would extend past the image is omitted.
    """
    shadow_direction, patches = _draw_direction(rng), range(-(-size_px // _PATCH_PX))
    rows = [
        np.hstack([_generate_background(_PATCH_PX, shadow_direction, rng) for _ in patches])
        for _ in patches
    ]
    canvas, boxes = np.vstack(rows)[:size_px, :size_px], []
    for position in tower_positions:
        left, top = (position - _PATCH_PX / 2).clip(0, size_px - _PATCH_PX).astype(int).tolist()
        patch = canvas[top : top + _PATCH_PX, left : left + _PATCH_PX]
        if box := _add_tower(patch, position - (left, top), shadow_direction, [], rng):
            boxes.append(np.add(box, (left, top) * 2).tolist())
    return _add_sensor_noise(canvas, rng), boxes


def _generate_background(size_px: int, shadow_direction: Points, rng: Generator) -> Canvas:
    canvas = _generate_fields(size_px, rng)
    for _ in range(rng.poisson(size_px**2 / 2500)):
        _add_clutter(canvas, shadow_direction, rng)
    return canvas


def _add_tower(
    canvas: Canvas,
    position: Points,
    shadow_direction: Points,
    existing_boxes: list[list[int]],
    rng: Generator,
) -> list[int] | None:
    """Draw a tower and return its box, or None if it would leave the canvas or overlap a box."""
    shadow, structure = _project_tower(
        position, shadow_direction, rng.uniform(24, 42), _draw_direction(rng)
    )
    points = np.concatenate([shadow, structure]).reshape(-1, 2)
    box = np.concatenate([np.floor(points.min(0)), np.ceil(points.max(0) + 1)]).astype(int).tolist()
    if (
        min(box) < 0
        or max(box) > len(canvas)
        or any(_is_overlapping(box, other) for other in existing_boxes)
    ):
        return None
    canvas *= 1 - rng.uniform(0.45, 0.65) * _rasterize_segments(len(canvas), shadow)
    canvas += (rng.uniform(200, 240) - canvas) * 0.8 * _rasterize_segments(len(canvas), structure)
    return box


def _add_sensor_noise(canvas: Canvas, rng: Generator) -> Pixels:
    noisy = cv2.GaussianBlur(canvas, (0, 0), 0.5) + rng.normal(0, 3, canvas.shape)
    return noisy.clip(0, 255).astype(np.uint8)


def _draw_direction(rng: Generator) -> Points:
    angle = rng.uniform(0, 2 * np.pi)
    return np.array([np.cos(angle), np.sin(angle)])


def _generate_fields(size_px: int, rng: Generator) -> Canvas:
    """Return four fields with furrows and soil texture, crossed by a road in half of the cases."""
    grid = np.indices((size_px, size_px)).transpose(1, 2, 0)
    canvas = np.zeros((size_px, size_px, 3), np.float32)
    for field in range(4):
        along = (grid - rng.uniform(0, size_px, 2)) @ _draw_direction(rng)
        furrows = rng.uniform(0, 5) * np.sin(along * rng.uniform(0.6, 1.6))
        color = rng.choice(_FIELD_COLORS_BGR) * rng.uniform(0.85, 1.15) + furrows[..., None]
        canvas[:] = np.where((along > 0)[..., None] | (field == 0), color, canvas)
    for cells in (5, 24):
        texture = cv2.resize(rng.normal(0, 5, (cells, cells)), (size_px, size_px))
        canvas += texture[..., None]
    if rng.random() < 0.5:
        across = (grid - rng.uniform(0, size_px, 2)) @ _draw_direction(rng)
        canvas[abs(across) < rng.uniform(1.5, 3.5)] = rng.uniform(130, 185)
    return canvas


def _add_clutter(canvas: Canvas, shadow_direction: Points, rng: Generator) -> None:
    """Draw a tree or a roof, with its shadow."""
    center, radius = rng.uniform(0, len(canvas), 2), rng.uniform(2.5, 7)
    is_tree = rng.random() < 0.7
    angles = np.linspace(0, 2 * np.pi, 10 if is_tree else 4, endpoint=False) + rng.uniform(0, np.pi)
    outline = center + radius * np.stack([np.cos(angles), np.sin(angles)], 1)
    color = (
        np.array((45, 85, 50)) * rng.uniform(0.8, 1.2)
        if is_tree
        else rng.uniform(130, 215) + rng.normal(0, 10, 3)
    )
    for points, fill_color in (
        (outline + shadow_direction * radius, np.array((40, 50, 45))),
        (outline, color),
    ):
        cv2.fillPoly(
            canvas, [_convert_to_fixed_point(points)], fill_color.tolist(), shift=_SUBPIXEL_BITS
        )


def _project_tower(
    position: Points, shadow_direction: Points, length_px: float, view_direction: Points
) -> tuple[Points, Points]:
    """Return the line segments of a tower's shadow and of its structure, each shape (N, 2, 2)."""
    levels = np.linspace(0, 1, 6)
    half_widths = 0.14 * (1 - 0.85 * levels)
    frame = [((side * half_widths[0], 0.0), (side * half_widths[-1], 1.0)) for side in (-1, 1)]
    for (low, low_half_width), (high, high_half_width) in pairwise(
        zip(levels, half_widths, strict=True)
    ):
        frame += [
            ((side * low_half_width, low), (-side * high_half_width, high)) for side in (-1, 1)
        ]
    frame += [
        ((-arm, level), (arm, level)) for level, arm in ((0.68, 0.26), (0.85, 0.2), (0, 0.14))
    ]

    def project_frame(direction: Points, height_scale: float) -> Points:
        axes = np.array([(-direction[1], direction[0]), direction * height_scale])
        return position + length_px * np.array(frame) @ axes

    return project_frame(shadow_direction, 1), project_frame(view_direction, 0.3)


def _rasterize_segments(size_px: int, segments: Points) -> Canvas:
    mask = np.zeros((size_px, size_px), np.uint8)
    cv2.polylines(
        mask, list(_convert_to_fixed_point(segments)), False, (255,), 1, cv2.LINE_AA, _SUBPIXEL_BITS
    )
    return (mask[..., None] / 255).astype(np.float32)


def _convert_to_fixed_point(points: Points) -> NDArray[np.int32]:
    return np.round(points * 2**_SUBPIXEL_BITS).astype(np.int32)


def _is_overlapping(a: list[int], b: list[int]) -> bool:
    return a[0] < b[2] and b[0] < a[2] and a[1] < b[3] and b[1] < a[3]
