"""Writing planned tiles as PNG images, with one COCO file per split."""

import re
import threading
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from affine import Affine
from numpy.typing import NDArray
from rasterio import features

from mmgdv.datasets.chipping.plan import Tile
from mmgdv.datasets.formats.coco import write_coco
from mmgdv.datasets.labels import SPLITS, Sample, Xyxy
from mmgdv.raster.dataset_pool import create_reader_threads
from mmgdv.raster.warped_reader import WarpedReader
from mmgdv.utils.image import PAD_VALUE
from mmgdv.utils.progress import show_progress
from mmgdv.vector.crs import Geometries

_RASTERIZE_LOCK = threading.Lock()  # rasterio's suppression of warnings is not thread-safe.


class TileCounts(NamedTuple):
    """The size of one split. ``boxes`` excludes the boxes that are marked ``iscrowd``."""

    tiles: int
    empty_tiles: int
    boxes: int


def make_file_stems(scene_names: list[str]) -> list[str]:
    """Return a short ASCII stem for each scene, unique even on a case-insensitive file system."""
    stems = [
        re.sub(r"[^\w-]+", "-", name.rpartition(".")[0], flags=re.ASCII)[-100:]
        for name in scene_names
    ]
    if len({stem.lower() for stem in stems}) == len(stems):
        return stems
    return [f"{stem}-{number}" for number, stem in enumerate(stems, 1)]


def write_tile_images(
    reader: WarpedReader, tiles: list[Tile], aoi_model_px: Geometries | None, path_prefix: Path
) -> list[Sample]:
    """Write the tiles of one scene to ``{path_prefix}_{left}_{top}.png``, and return their samples.

    Pixels outside ``aoi_model_px`` may contain unlabelled objects, so they are masked like nodata.
    """
    path_prefix.parent.mkdir(exist_ok=True)
    tiles = sorted(tiles, key=lambda tile: (tile.window.top, tile.window.left))
    write_tile, samples = partial(_write_tile, reader, aoi_model_px, path_prefix), []
    with (
        show_progress(path_prefix.name, len(tiles)) as advance,
        create_reader_threads() as threads,
    ):
        for sample in threads.map(write_tile, tiles):
            samples += [sample] if sample else []
            advance()
    return samples


def write_split_files(
    directory: Path, samples: list[Sample], **coco_info: object
) -> dict[str, TileCounts]:
    """Write ``{split}.json`` for each split that has samples, and return the split sizes."""
    classes = sorted({box.name for sample in samples for box in sample.boxes})
    counts = {}
    for split in SPLITS:
        if split_samples := [sample for sample in samples if sample.split == split]:
            write_coco(directory / f"{split}.json", split_samples, classes, **coco_info)
            counts[split] = TileCounts(
                tiles=len(split_samples),
                empty_tiles=sum(not sample.boxes for sample in split_samples),
                boxes=sum(not box.crowd for sample in split_samples for box in sample.boxes),
            )
    return counts


def _write_tile(
    reader: WarpedReader, aoi_model_px: Geometries | None, path_prefix: Path, tile: Tile
) -> Sample | None:
    """Write a tile's image and return its sample, unless its boxes are all on masked pixels."""
    left, top, side, _ = tile.window
    rgb, valid_mask = reader.read_window(left, top, side)
    is_valid = np.ones((side, side), bool) if valid_mask is None else valid_mask > 0
    if aoi_model_px is not None:
        with _RASTERIZE_LOCK:
            is_valid &= features.geometry_mask(
                [aoi_model_px], is_valid.shape, Affine.translation(left, top), invert=True
            )
        rgb[~is_valid] = PAD_VALUE
    boxes = [box for box in tile.boxes if _is_center_valid(box.xyxy, is_valid)]
    negatives = [xyxy for xyxy in tile.hard_negatives if _is_center_valid(xyxy, is_valid)]
    if (tile.boxes or tile.hard_negatives) and not (boxes or negatives):
        return None
    file = path_prefix.with_name(f"{path_prefix.name}_{left}_{top}.png")
    file.write_bytes(cv2.imencode(".png", cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR))[1].data)
    sample = Sample(file, file, boxes, tile.split, (side, side), scene=tile.group)
    return replace(sample, hard_negatives=negatives)


def _is_center_valid(xyxy: Xyxy, is_valid: NDArray[np.bool_]) -> bool:
    x1, y1, x2, y2 = xyxy
    return bool(is_valid[int((y1 + y2) / 2), int((x1 + x2) / 2)])
