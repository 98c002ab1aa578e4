"""Reading rectangles of a mosaic, from any number of threads.

The stored values of all files are composed before they are averaged, scaled or masked, so the
result does not depend on how the mosaic is divided into files. *Reduced pixels* are mosaic pixels
divided by the size of the blocks that are averaged.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise, product
from typing import Any, NamedTuple

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray
from rasterio.enums import ColorInterp
from rasterio.windows import Window

from mmgdv.errors import RasterError
from mmgdv.raster.dataset_pool import DatasetPool
from mmgdv.raster.files import is_remote
from mmgdv.raster.mosaic import FileHeader, Mosaic, MosaicPart, PixelBounds
from mmgdv.raster.network import MAX_REMOTE_READS
from mmgdv.raster.nodata import (
    Color,
    MaskedImage,
    NodataRule,
    StoredValues,
    get_colors,
    has_constant_area,
)
from mmgdv.raster.reader import RasterReader, get_stored_type
from mmgdv.raster.rescale import Decoding
from mmgdv.vector.crs import Geometries, Points

_STRIP_PX = 256  # divides the usual tile sizes, so a strip lies within one row of tiles
_MIN_CELL_SIZE_PX = (2048, 512)
# GDAL doubles the size of each range request that continues the previous one of the same handle.
# Narrower cells change the handle before that read-ahead extends far beyond a corridor.
_MIN_REMOTE_CELL_SIZE_PX = (1024, 512)

type BlockSize = tuple[int, int]


class ReadFailure(NamedTuple):
    """A region of the file ``scene_name`` that could not be read."""

    scene_name: str
    area: Geometries
    error: RasterError


class MosaicReader:
    """Applies ``decoding`` to ``mosaic``. Gaps and unreadable regions are read as zeros."""

    def __init__(self, mosaic: Mosaic, decoding: Decoding, pool: DatasetPool) -> None:
        self.mosaic, self.decoding, self._pool = mosaic, decoding, pool
        data_types, color_tags, _ = mosaic.parts[0].header.band_format
        is_palette = color_tags[decoding.bands[0] - 1] == ColorInterp.palette
        self._dtype = get_stored_type("uint8" if is_palette else data_types[decoding.bands[0] - 1])
        self._channel_count = (3 if is_palette else len(decoding.bands)) + mosaic.has_alpha
        self._fill_colors: dict[str, list[Color]] = {}

    def read(
        self, bounds: PixelBounds, block_size: BlockSize, area: Geometries | None = None
    ) -> tuple[MaskedImage, list[ReadFailure]]:
        """Read a rectangle, and average each block of ``block_size`` (width, height) pixels.

        Args:
            bounds: The rectangle in reduced pixels, which is also the frame of the failures.
            area: Polygons in reduced pixels. If provided, only strips that cover them are read.
        """
        failures: list[ReadFailure] = []
        # GDAL averages each file separately, but only it can use overviews and skip NaN.
        use_opencv = block_size != (1, 1) and not self.mosaic.has_overviews
        use_opencv &= self._dtype.kind != "f"
        if area is None and not use_opencv:
            stored = self._compose(bounds, block_size, failures)
        else:
            stored = self._create_zeros(bounds)
            compose = self._compose_and_average if use_opencv else self._compose
            strip_px = max(1, _STRIP_PX // block_size[1]) if use_opencv else _STRIP_PX
            for strip in _plan_strips(bounds, strip_px, area):
                stored[_get_slices(strip, bounds)] = compose(strip, block_size, failures)
        rule = self._build_nodata_rule(stored, bounds, block_size)
        return rule.decode_values(stored, self.decoding.scaling), failures

    def read_unscaled(self, bounds: PixelBounds) -> tuple[NDArray[np.float32], list[ReadFailure]]:
        """Return (height, width, bands) stored values, with NaN for possible nodata or fill."""
        failures: list[ReadFailure] = []
        stored = self._compose(bounds, (1, 1), failures)
        is_imagery = self._build_nodata_rule(stored, bounds, (1, 1)).find_certain_imagery(stored)
        return np.where(is_imagery[..., None], get_colors(stored), np.float32("nan")), failures

    def find_scene_name(self, point_mosaic_px: Points) -> str:
        """Return the name of the file whose pixel is shown at a point, or of the nearest file."""
        left, top = np.floor(point_mosaic_px).astype(int).tolist()
        pixel = (left, top, left + 1, top + 1)
        parts = self.mosaic.find_parts(pixel)
        if not parts:
            index = self.mosaic.part_tree.query_nearest(shapely.Point(left, top)).min()
            return self.mosaic.parts[index].header.name
        for part in parts if len(parts) > 1 else ():
            with suppress(RasterError):
                handle_index = next(_split_into_cells(part, pixel, (1, 1)))[1]
                stored = self._read_cell(part, pixel, (1, 1), handle_index)
                rule = NodataRule(
                    part.header.nodata_values, self._fill_colors.get(part.header.name, ())
                )
                if rule.find_certain_imagery(stored).all():
                    return part.header.name
        return parts[0].header.name

    def _create_zeros(self, bounds: PixelBounds) -> StoredValues:
        left, top, right, bottom = bounds
        return np.zeros((bottom - top, right - left, self._channel_count), self._dtype)

    def _compose(
        self, bounds: PixelBounds, block_size: BlockSize, failures: list[ReadFailure]
    ) -> StoredValues:
        """Read ``bounds`` from each file, and append to ``failures``. GDAL does any averaging."""
        stored = self._create_zeros(bounds)
        parts = self.mosaic.find_parts(_scale_bounds(bounds, block_size))
        # The rank of each pixel: 0 if it is not read yet, 1 if it may be nodata, and 2 otherwise
        ranks = np.zeros(stored.shape[:2], np.uint8) if _has_overlap(parts) else None
        for part in parts:
            for cell, handle_index in _split_into_cells(part, bounds, block_size):
                region = _get_slices(cell, bounds)
                if ranks is not None and ranks[region].min() == 2:
                    continue
                try:
                    values = self._read_cell(part, cell, block_size, handle_index)
                except RasterError as error:
                    failures.append(ReadFailure(part.header.name, shapely.box(*cell), error))
                    continue
                if ranks is None:
                    stored[region] = values
                    continue
                rule = NodataRule(part.header.nodata_values, self._get_fill(part.header, values))
                new_ranks = 1 + rule.find_certain_imagery(values).view(np.uint8)
                np.copyto(stored[region], values, where=(new_ranks > ranks[region])[..., None])
                np.maximum(ranks[region], new_ranks, out=ranks[region])
        return stored

    def _compose_and_average(
        self, bounds: PixelBounds, block_size: BlockSize, failures: list[ReadFailure]
    ) -> StoredValues:
        left, top, right, bottom = _scale_bounds(bounds, block_size)
        width, height = self.mosaic.size_px
        new_failures: list[ReadFailure] = []
        stored = self._compose(
            (left, top, min(right, width), min(bottom, height)), (1, 1), new_failures
        )
        failures += (
            failure._replace(area=shapely.transform(failure.area, lambda xy: xy / block_size))
            for failure in new_failures
        )
        if right > width or bottom > height:  # The mosaic's last blocks are incomplete.
            padding = (0, max(0, bottom - height)), (0, max(0, right - width)), (0, 0)
            stored = np.pad(stored, padding, "edge")
        size = bounds[2] - bounds[0], bounds[3] - bounds[1]
        return np.atleast_3d(cv2.resize(stored, size, interpolation=cv2.INTER_AREA))

    def _read_cell(
        self, part: MosaicPart, cell: PixelBounds, block_size: BlockSize, handle_index: int
    ) -> StoredValues:
        header, (part_left, part_top, part_right, part_bottom) = part
        left, top, right, bottom = _scale_bounds(cell, block_size)
        # A file's pixels may differ in size from the mosaic's by a fraction of a percent.
        x_scale = header.size_px[0] / (part_right - part_left)
        y_scale = header.size_px[1] / (part_bottom - part_top)
        window = Window(
            (left - part_left) * x_scale,
            (top - part_top) * y_scale,
            (min(right, part_right) - left) * x_scale,
            (min(bottom, part_bottom) - top) * y_scale,
        )
        shape = cell[3] - cell[1], cell[2] - cell[0]

        def read_window(dataset: Any) -> StoredValues:
            reader = RasterReader(dataset, self.decoding)
            return reader.read_stored_values(window, shape, self.mosaic.has_alpha)

        return self._pool.read(header, handle_index, window, read_window)

    def _build_nodata_rule(
        self, stored: StoredValues, bounds: PixelBounds, block_size: BlockSize
    ) -> NodataRule:
        """Combine the nodata values and fill colors of the files that ``stored`` comes from."""
        nodata_values, fill_colors = set[float](), set[Color]()
        may_have_fill = has_constant_area(stored)
        for part in self.mosaic.find_parts(_scale_bounds(bounds, block_size)):
            nodata_values |= part.header.nodata_values
            if may_have_fill and (region := _clip_part(part, bounds, block_size)):
                fill_colors.update(self._get_fill(part.header, stored[_get_slices(region, bounds)]))
        return NodataRule(nodata_values, fill_colors)

    def _get_fill(self, header: FileHeader, stored: StoredValues) -> list[Color]:
        """Return a file's fill colors. They cost extra reads, unless ``stored`` rules out fill."""
        if not has_constant_area(stored):
            return []
        if header.name not in self._fill_colors:
            try:
                colors = self._pool.read(
                    header,
                    0,
                    Window(0, 0, *header.size_px),
                    lambda dataset: RasterReader(dataset, self.decoding).find_fill_colors(),
                )
            except RasterError:  # An unreadable corner is reported if it is searched.
                colors = []
            self._fill_colors[header.name] = colors
        return self._fill_colors[header.name]


def _scale_bounds(bounds: PixelBounds, block_size: BlockSize) -> PixelBounds:
    """Convert ``bounds`` from reduced pixels to mosaic pixels."""
    (left, top, right, bottom), (width, height) = bounds, block_size
    return left * width, top * height, right * width, bottom * height


def _get_slices(inner: PixelBounds, outer: PixelBounds) -> tuple[slice, slice]:
    """Return the rows and columns of ``inner`` in an image of ``outer``."""
    left, top = outer[:2]
    return slice(inner[1] - top, inner[3] - top), slice(inner[0] - left, inner[2] - left)


def _has_overlap(parts: Sequence[MosaicPart]) -> bool:
    if len(parts) < 2:
        return False
    starts, ends = np.hsplit(np.array([part.bounds for part in parts]), 2)
    is_overlapping = ((starts[:, None] < ends) & (ends[:, None] > starts)).all(2)
    return bool(is_overlapping.sum() > len(parts))


def _clip_part(part: MosaicPart, bounds: PixelBounds, block_size: BlockSize) -> PixelBounds | None:
    """Return the reduced pixels in ``bounds`` whose top left corners lie in ``part``, if any."""
    reduced = [-(-edge // size) for edge, size in zip(part.bounds, block_size * 2, strict=True)]
    left, top = max(reduced[0], bounds[0]), max(reduced[1], bounds[1])
    right, bottom = min(reduced[2], bounds[2]), min(reduced[3], bounds[3])
    return (left, top, right, bottom) if left < right and top < bottom else None


def _split_range(start: int, end: int, origin: int, step: int) -> Iterator[tuple[int, int]]:
    """Split a range at each position that is a multiple of ``step`` away from ``origin``."""
    return pairwise([start, *range(start + step - (start - origin) % step, end, step), end])


def _split_into_cells(
    part: MosaicPart, bounds: PixelBounds, block_size: BlockSize
) -> Iterator[tuple[PixelBounds, int]]:
    """Split the region of ``part`` within ``bounds`` into cells, each with a handle's index.

    A cell consists of whole tiles or strips of the file, and is always read through the same
    handle. Threads can therefore read in parallel without fetching or decoding a tile twice.
    """
    if not (region := _clip_part(part, bounds, block_size)):
        return
    # JPEG and PNG files are decoded from the top, and each handle of a VRT opens its sources again.
    driver = part.header.driver
    if driver in ("JPEG", "PNG") or (driver == "VRT" and not is_remote(part.header.file)):
        yield region, 0
        return
    uses_ranges = is_remote(part.header.file) and driver != "WMS"
    min_size_px = _MIN_REMOTE_CELL_SIZE_PX if uses_ranges else _MIN_CELL_SIZE_PX
    width, height = (
        -(-min_px // tile_px) * tile_px
        for min_px, tile_px in zip(min_size_px, part.header.block_size_px, strict=True)
    )
    x, y = -(-part.bounds[0] // block_size[0]), -(-part.bounds[1] // block_size[1])
    rows, columns = _split_range(*region[1::2], y, height), _split_range(*region[::2], x, width)
    for (top, bottom), (left, right) in product(rows, columns):
        cell_index = (top - y) // height + 3 * ((left - x) // width)
        yield (left, top, right, bottom), cell_index % MAX_REMOTE_READS


def _plan_strips(
    bounds: PixelBounds, strip_px: int, area: Geometries | None
) -> Iterator[PixelBounds]:
    """Cover the part of ``area`` within ``bounds`` with rectangles of up to ``strip_px`` rows."""
    left, top, right, bottom = bounds
    for strip_top, strip_bottom in _split_range(top, bottom, 0, strip_px):
        strip = shapely.box(left, strip_top, right, strip_bottom)
        for polygon in [strip] if area is None else shapely.get_parts(area & strip):
            if polygon.area:
                x1, y1, x2, y2 = polygon.bounds
                yield int(x1), int(y1), int(np.ceil(x2)), int(np.ceil(y2))
