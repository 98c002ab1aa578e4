"""The steps of chipping: plan the tiles of every scene, assign the splits, then write the files."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np

from mmgdv.datasets.chipping.labels import is_label, project_objects
from mmgdv.datasets.chipping.plan import Tile, plan_tiles
from mmgdv.datasets.chipping.splits import assign_splits
from mmgdv.datasets.chipping.writer import (
    TileCounts,
    make_file_stems,
    write_split_files,
    write_tile_images,
)
from mmgdv.datasets.labels import Sample
from mmgdv.errors import RasterError, VectorError
from mmgdv.raster.acquisitions import group_acquisitions
from mmgdv.raster.areas import compute_search_area
from mmgdv.raster.files import RasterFile
from mmgdv.raster.georeference import read_georeference
from mmgdv.raster.io import open_dataset
from mmgdv.raster.read_options import ReadOptions, assign_read_options
from mmgdv.raster.rescale import DEFAULT_BAND_PERCENTILES
from mmgdv.raster.warped_reader import open_warped_reader
from mmgdv.utils.fileio import stage_directory
from mmgdv.utils.logging import logger
from mmgdv.utils.text import format_count
from mmgdv.vector.crs import LONLAT, PIXELS, Geometries
from mmgdv.vector.layers import Layer


@dataclass(frozen=True)
class TileOptions:
    """The options that select the tiles.

    Attributes:
        side_px: The side of a tile.
        box_m: The side of the box around each point label.
        background_fraction: The target fraction of tiles without objects.
        aoi: The polygons within which every object is labelled. None means the whole imagery.
        seed: The seed of the tile selection and of the split.
        is_partial: Whether the labels are from a review, so that objects may be unlabelled.
    """

    side_px: int
    box_m: float | None
    background_fraction: float
    aoi: Layer | None
    seed: int
    is_partial: bool


class _ScenePlan(NamedTuple):
    """A scene that has labels. ``read_options`` includes the decoding, so it is chosen once."""

    file: RasterFile
    read_options: ReadOptions
    search_area_model_px: Geometries
    outline_lonlat: Geometries | None
    is_scaled: bool
    tiles: list[Tile]


def compute_median_gsd(files: Iterable[RasterFile], crs: str | None) -> float | None:
    """Return the median resolution in metres to three digits, or None without a georeference."""
    gsds_m = {}
    for file in files:
        with open_dataset(file) as dataset:
            georeference = read_georeference(file, dataset, crs)
            gsds_m[file] = 0.0 if georeference.crs == PIXELS else georeference.gsd_m
    if len(gsds_m) > 1 and not all(gsds_m.values()):
        raise RasterError(
            f"{min(gsds_m, key=gsds_m.__getitem__)} has no georeference or no CRS, so it cannot "
            "share a label layer with other rasters. Remove it from the inputs, or pass --crs."
        )
    return float(f"{median(gsds_m.values()):.3g}") or None


def chip_rasters(
    files: Mapping[str, RasterFile],
    objects: Layer,
    output_directory: Path,
    read_options: ReadOptions,
    options: TileOptions,
) -> tuple[dict[str, TileCounts], str]:
    """Write the tiles and their COCO files. ``output_directory`` appears only when it is complete.

    Args:
        files: The rasters, by name.
        objects: The result of `read_objects`.
        output_directory: A directory that is new or empty.
        read_options: The options that all the rasters share.
        options: The options that select the tiles.

    Returns:
        The size of each split, and the value of ``ChipResult.split_by``.
    """
    with stage_directory(output_directory) as directory:
        scenes = _plan_scenes(files, objects, read_options, options)
        tiles, split_by = assign_splits(
            [tile for scene in scenes.values() for tile in scene.tiles],
            {name: scene.outline_lonlat for name, scene in scenes.items()},
            options.seed,
            options.is_partial,
        )
        if options.is_partial and {t.split for t in tiles if t.has_object} != {"train", "val"}:
            raise VectorError(
                f"The accepted towers of {objects.name} lie in one tile, but train and val need "
                "one each. Review more towers."
            )
        samples = []
        for name, stem in zip(scenes, make_file_stems(list(scenes)), strict=True):
            scene_tiles = [tile for tile in tiles if tile.scene == name]
            samples += _write_scene(scenes[name], scene_tiles, directory / "images" / stem, options)
        samples = [replace(sample, is_partial=options.is_partial) for sample in samples]
        is_scaled = any(scene.is_scaled for scene in scenes.values())
        percentiles = DEFAULT_BAND_PERCENTILES if is_scaled else None
        counts = write_split_files(
            directory, samples, gsd_m=read_options.gsd_m, scaled_to_tones=percentiles
        )
    return counts, split_by


def _plan_scenes(
    files: Mapping[str, RasterFile], objects: Layer, read_options: ReadOptions, options: TileOptions
) -> dict[str, _ScenePlan]:
    """Return the plan of each scene that contains at least one of ``objects``, by name."""
    file_options = assign_read_options(group_acquisitions(files, read_options.crs), read_options)
    side_px, box_model_px = options.side_px, (options.box_m or 0) / (read_options.gsd_m or 1)
    rng, scenes, used_indices = np.random.default_rng(options.seed), {}, set()
    for name, file in files.items():
        with (
            open_warped_reader(file, file_options[name]) as reader,
            reader.configure_cache(side_px),
        ):
            search_area = compute_search_area(reader, options.aoi)
            scene_objects = project_objects(objects, reader, search_area, box_model_px)
            if not is_label(scene_objects).any():
                logger.info(f"{name}: it has no labels, so it is skipped.")
                continue
            for note in reader.notes:
                logger.info(f"{name}: {note}.")
            used_indices.update(scene_objects.fields["index"].tolist())
            tiles = plan_tiles(
                name, reader, search_area, scene_objects, side_px, options.background_fraction, rng
            )
            if options.is_partial:  # A tile with only a sliver of a label yields no loss.
                tiles = [tile for tile in tiles if tile.has_object or tile.hard_negatives]
            scenes[name] = _ScenePlan(
                file,
                replace(file_options[name], decoding=reader.raster.decoding),
                search_area,
                outline_lonlat=None if reader.crs == PIXELS else reader.compute_map_outline(LONLAT),
                is_scaled=reader.raster.decoding.scaling is not None,
                tiles=tiles,
            )
    if not any(scene.tiles for scene in scenes.values()):
        raise VectorError(f"No label of {objects.name} lies on the imagery. Check the CRS of both.")
    label_indices = np.flatnonzero(is_label(objects)).tolist()
    if unused_count := len(set(label_indices) - used_indices):
        logger.info(f"Skipped {format_count(unused_count, 'label')} outside the imagery.")
    return scenes


def _write_scene(
    scene: _ScenePlan, tiles: list[Tile], path_prefix: Path, options: TileOptions
) -> list[Sample]:
    aoi_model_px = scene.search_area_model_px if options.aoi else None
    with (
        open_warped_reader(scene.file, scene.read_options) as reader,
        reader.configure_cache(options.side_px),
    ):
        return write_tile_images(reader, tiles, aoi_model_px, path_prefix)
