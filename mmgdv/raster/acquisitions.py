"""Grouping of raster files into acquisitions, each of which is read as one mosaic."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import batched
from pathlib import Path
from typing import NamedTuple, Self

import loky
import numpy as np
import rasterio
import shapely
from affine import Affine
from numpy.typing import NDArray

from mmgdv.errors import RasterError
from mmgdv.raster.dataset_pool import create_reader_threads
from mmgdv.raster.files import RasterFile, get_acquisition_key, is_remote
from mmgdv.raster.georeference import Georeference, make_point_transform, read_georeference
from mmgdv.raster.io import Dataset, open_dataset
from mmgdv.raster.mosaic import FileHeader, Mosaic, MosaicPart, PixelBounds
from mmgdv.raster.network import MAX_REMOTE_READS
from mmgdv.vector.crs import PIXELS, bounds_to_polygons

_MAX_GAP_RASTER_PX = 2
# Files that overlap by more than this fraction of the smaller one show one area on two dates.
_MAX_OVERLAP_FRACTION = 0.5
_MIN_FILES_PER_PROCESS = 400  # A process starts in the time that 300 headers take.
_BATCH_SIZE = 40

type _NamedFile = tuple[str, RasterFile]
type _HeaderResult = Acquisition | RasterError


@dataclass(frozen=True)
class Acquisition:
    """One file, or adjacent files with the same CRS, resolution, bands and data type.

    Unlike a `Georeference`, it can be pickled.

    Attributes:
        name: The name of the first file.
        file: The first file.
        transform: From mosaic pixels to coordinates in ``crs``, or None for GCPs and RPCs.
        crs_override: The value of ``--crs``.
        notes: Messages for the user that explain a missing georeference.
    """

    name: str
    file: RasterFile
    mosaic: Mosaic
    crs: str
    transform: Affine | None
    crs_override: str | None
    notes: tuple[str, ...]

    @cached_property
    def georeference(self) -> Georeference:
        """The mapping between mosaic pixels and map coordinates."""
        if (transform := self.transform) is None:
            with open_dataset(self.file) as dataset:
                return read_georeference(self.file, dataset, self.crs_override)
        functions = make_point_transform(transform), make_point_transform(~transform)
        return Georeference(self.file, self.crs, self.mosaic.size_px, *functions, transform)

    @property
    def scene_names(self) -> list[str]:
        """The name of each part of the mosaic."""
        return [header.name for header, _ in self.mosaic.parts]

    def crop(self, bounds: PixelBounds) -> Self:
        """Return the rectangle ``bounds`` of an acquisition that has a ``transform``."""
        assert self.transform is not None
        transform = self.transform @ Affine.translation(*bounds[:2])
        return replace(self, mosaic=self.mosaic.crop(bounds), transform=transform)


class GroupedFiles(NamedTuple):
    """The acquisitions, and the error of each file that cannot be opened, by the file's name."""

    acquisitions: list[Acquisition]
    errors: dict[str, RasterError]


def read_acquisition(name: str, file: RasterFile, crs: str | None) -> Acquisition:
    """Read the header of one file. ``crs`` overrides the file's CRS."""
    with open_dataset(file) as dataset:
        if isinstance(file, Path) and dataset.driver == "GTiff":
            _validate_file_length(file, dataset)
        header = FileHeader.from_dataset(name, file, dataset)
        georeference = read_georeference(file, dataset, crs)
    part = MosaicPart(header, (0, 0, *header.size_px))
    return Acquisition(
        name=name,
        file=file,
        mosaic=Mosaic.from_parts([part]),
        crs=georeference.crs,
        transform=georeference.transform,
        crs_override=crs,
        notes=georeference.notes,
    )


def group_acquisitions(files: Mapping[str, RasterFile], crs: str | None) -> GroupedFiles:
    """Read the header of each of ``files``, which are keyed by name, and join the adjacent ones.

    The acquisitions are in the order of their first files. ``crs`` overrides each file's CRS.
    """
    errors, groups = {}, defaultdict[Hashable, list[Acquisition]](list)
    for name, result in zip(files, _read_all_headers(list(files.items()), crs), strict=True):
        if isinstance(result, RasterError):
            errors[name] = result
        else:
            groups[_get_format_key(result)].append(result)
    acquisitions = [joined for group in groups.values() for joined in _join_adjacent_files(group)]
    indices = {name: index for index, name in enumerate(files)}
    return GroupedFiles(sorted(acquisitions, key=lambda item: indices[item.name]), errors)


def _read_all_headers(files: Sequence[_NamedFile], crs: str | None) -> list[_HeaderResult]:
    """Read many local files in several processes, because parsing a CRS holds the GIL."""
    worker_count = min(loky.cpu_count(), len(files) // _MIN_FILES_PER_PROCESS) - 1
    if worker_count < 1 or any(is_remote(file) for _, file in files):
        return _read_headers(files, crs)
    with loky.ProcessPoolExecutor(worker_count) as pool:
        batches = list(batched(files, _BATCH_SIZE, strict=False))
        futures = [pool.submit(_read_headers, batch, crs) for batch in batches]
        results: list[_HeaderResult] = []
        # This process works from the end, and takes each batch that no worker has started.
        for batch, future in zip(batches[::-1], futures[::-1], strict=True):
            results += reversed(_read_headers(batch, crs) if future.cancel() else future.result())
    return results[::-1]


def _read_headers(files: Sequence[_NamedFile], crs: str | None) -> list[_HeaderResult]:
    def read_or_catch(named_file: _NamedFile) -> _HeaderResult:
        try:
            return read_acquisition(*named_file, crs)
        except RasterError as error:
            return error

    if any(is_remote(file) for _, file in files):
        with create_reader_threads(MAX_REMOTE_READS) as threads:
            return list(threads.map(read_or_catch, files))
    with rasterio.Env():  # Starting GDAL for each file would be slow.
        return list(map(read_or_catch, files))


def _validate_file_length(file: Path, dataset: Dataset) -> None:
    """Reject a truncated GeoTIFF at once, without decoding a block."""
    row, column = (np.subtract(dataset.shape, 1) // dataset.block_shapes[0]).tolist()
    min_bytes = sum(
        int(dataset.get_tag_item(f"BLOCK_{item}_{column}_{row}", "TIFF", dataset.count) or 0)
        for item in ("OFFSET", "SIZE")
    )
    if (file_bytes := file.stat().st_size) < min_bytes:
        raise RasterError(
            f"Cannot read {file}: it is truncated, with {file_bytes:,} of at least {min_bytes:,} "
            "bytes. Copy it again."
        )


def _get_format_key(single: Acquisition) -> Hashable:
    """Return a value that is equal for single files that may be parts of one mosaic."""
    if single.crs == PIXELS or single.transform is None:
        return single.name
    linear_terms = tuple(float(f"{single.transform[index]:.4g}") for index in (0, 1, 3, 4))
    band_format = single.mosaic.parts[0].header.band_format
    return single.crs, linear_terms, band_format, get_acquisition_key(single.file)


def _join_adjacent_files(singles: list[Acquisition]) -> Iterator[Acquisition]:
    """Yield each connected group of adjacent files in which no area is shown twice."""
    if len(singles) == 1:
        yield singles[0]
        return
    bounds = _compute_grid_bounds(singles)
    boxes = bounds_to_polygons(bounds)
    pairs = shapely.STRtree(boxes).query(boxes, "dwithin", _MAX_GAP_RASTER_PX)
    starts, ends = bounds[pairs, :2], bounds[pairs, 2:]  # (2, P, 2)
    overlap_areas = (ends.min(0) - starts.max(0)).clip(min=0).prod(1)
    is_duplicate = overlap_areas > _MAX_OVERLAP_FRACTION * (ends - starts).prod(2).min(0)
    duplicates, neighbors = (_list_pairs(pairs[:, mask]) for mask in (is_duplicate, ~is_duplicate))
    # The files of one area get different layers. Otherwise a neighbor would connect two dates.
    layers: list[int] = []
    for index in range(len(singles)):
        used_layers = {layers[other] for other in duplicates[index] if other < index}
        layers.append(min(set(range(len(used_layers) + 1)) - used_layers))
    unvisited = set(range(len(singles)))
    for first in filter(unvisited.__contains__, range(len(singles))):
        unvisited.remove(first)
        members = [first]
        for index in members:
            for other in neighbors[index]:
                if other in unvisited and layers[other] == layers[first]:
                    unvisited.remove(other)
                    members.append(other)
        yield _join_files([singles[index] for index in sorted(members)])


def _list_pairs(pairs: NDArray[np.intp]) -> defaultdict[int, list[int]]:
    partners = defaultdict(list)
    for index, other in pairs.T.tolist():
        partners[index].append(other)
    return partners


def _compute_grid_bounds(singles: Sequence[Acquisition]) -> NDArray[np.int64]:
    """Return the (N, 4) bounds of the files, rounded to the pixel grid of the first."""
    corners_map = [
        single.transform @ corner
        for single in singles
        for corner in ((0, 0), single.mosaic.size_px)
        if single.transform
    ]
    corners = singles[0].georeference.map_to_raster(np.array(corners_map))
    # The offset rounds the equal edges of two files alike, even if they are on half a pixel.
    return np.floor(corners + 0.499).astype(np.int64).reshape(-1, 4)


def _join_files(singles: Sequence[Acquisition]) -> Acquisition:
    bounds = _compute_grid_bounds(singles)
    origin = bounds[:, :2].min(0)
    parts = [
        MosaicPart(single.mosaic.parts[0].header, tuple(row))
        for single, row in zip(singles, (bounds - np.tile(origin, 2)).tolist(), strict=True)
    ]
    first = singles[0]
    if not get_acquisition_key(first.file)[0]:  # A catalog's items are sorted best first.
        parts.reverse()  # The last file is on top, as in a VRT from gdalbuildvrt.
    assert first.transform is not None
    transform = first.transform @ Affine.translation(*origin.tolist())
    return replace(first, mosaic=Mosaic.from_parts(parts), transform=transform)
