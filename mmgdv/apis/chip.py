"""The public function behind ``mmgdv data chip``."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mmgdv.datasets.chipping.labels import is_label, read_objects
from mmgdv.datasets.chipping.pipeline import TileOptions, chip_rasters, compute_median_gsd
from mmgdv.datasets.chipping.writer import TileCounts
from mmgdv.errors import ConfigError
from mmgdv.raster.areas import read_aoi
from mmgdv.raster.discovery import find_rasters
from mmgdv.raster.read_options import ReadOptions, validate_lengths
from mmgdv.utils.fileio import StrPath
from mmgdv.utils.image import MAX_INPUT_PX, MIN_INPUT_PX
from mmgdv.vector.crs import parse_crs_option

_MAX_EMPTY_FRACTION = 0.95


@dataclass(frozen=True)
class ChipResult:
    """The result of `chip`.

    Attributes:
        out: The output directory.
        gsd_m: The tiles' resolution in metres per pixel, or None if it is unknown.
        splits: The numbers of tiles, empty tiles and boxes in each split.
        split_by: The unit of the split: ``"scene"``, ``"tile"`` or ``"strips of the ground"``.
    """

    out: Path
    gsd_m: float | None
    splits: dict[str, TileCounts]
    split_by: str


def chip(
    scenes: StrPath | Sequence[StrPath],
    labels: StrPath,
    out: StrPath,
    *,
    size: int = 512,
    gsd: float | None = None,
    class_field: str | None = None,
    box: float | None = None,
    empty: float = 0.2,
    aoi: StrPath | None = None,
    buffer: float | None = None,
    changes: StrPath | None = None,
    bands: Sequence[int] | None = None,
    crs: str | None = None,
    seed: int = 0,
) -> ChipResult:
    """Crop training tiles from rasters, and write them with one COCO file per split.

    Args:
        scenes: Rasters, in any form that `detect` accepts except an array.
        labels: A vector layer with a polygon or a point for each object. In a reviewed result of
            `detect`, accepted towers are objects, rejected ones are hard negatives, and everything
            else is ignored.
        out: The output directory, which must be new or empty.
        size: The side of a tile, in pixels.
        gsd: The tiles' resolution in metres per pixel. The default is the rasters' median.
        class_field: The field that holds each object's class. The default is ``class``.
        box: The side of the box around each point, in metres. The default is the typical size of
            its class.
        empty: The target fraction of tiles without objects. A review yields none.
        aoi: A layer of polygons within which every object is labelled. The rest is masked.
        buffer: Extends ``aoi`` by this many metres. It may then also hold lines or points.
        changes: A result of `compare` for ``labels``. Its matched towers count as accepted.
        bands: The 1-based red, green and blue band indices, which override the files' metadata.
        crs: A CRS that overrides the rasters' CRS, or supplies a missing one.
        seed: The seed of the tile selection and of the split.
    """
    _validate_options(size, empty, seed)
    validate_lengths(gsd=gsd, box=box)
    crs = crs and parse_crs_option(crs)
    objects, is_reviewed = read_objects(labels, class_field, box, changes)
    aoi_layer = read_aoi(aoi, buffer)
    files = find_rasters(scenes, aoi_layer or objects.select_rows(is_label(objects)), gsd)
    tile_options = TileOptions(size, box, 0 if is_reviewed else empty, aoi_layer, seed, is_reviewed)
    gsd_m = gsd or compute_median_gsd(files.values(), crs)
    read_options = ReadOptions(gsd_m, bands=bands, crs=crs, image_gsd_m=gsd)
    splits, split_by = chip_rasters(files, objects, Path(out), read_options, tile_options)
    return ChipResult(Path(out), gsd_m, splits, split_by)


def _validate_options(size: int, empty: float, seed: int) -> None:
    if not MIN_INPUT_PX <= size <= MAX_INPUT_PX:
        raise ConfigError(f"--size must be in [{MIN_INPUT_PX}, {MAX_INPUT_PX}]; got {size}.")
    if not 0 <= empty <= _MAX_EMPTY_FRACTION:
        raise ConfigError(f"--empty must be in [0, {_MAX_EMPTY_FRACTION}]; got {empty}.")
    if seed < 0:
        raise ConfigError(f"--seed must be at least 0; got {seed}.")
