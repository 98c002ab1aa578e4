"""The layout of a mosaic: files with the same bands, on one pixel grid.

*Mosaic pixels* are raster pixels measured from the mosaic's top left corner. A single file is a
mosaic with one part.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import shapely
from rasterio.enums import ColorInterp

from mmgdv.raster.extent import Extent, get_extent
from mmgdv.raster.file_state import read_file_state
from mmgdv.raster.files import RasterFile, is_remote
from mmgdv.raster.io import Dataset
from mmgdv.raster.reader import get_nodata_values, has_alpha
from mmgdv.utils.versioning import compute_fingerprint
from mmgdv.vector.crs import Geometries, bounds_to_polygons

type PixelBounds = tuple[int, int, int, int]
"""The left, top, right and bottom of a rectangle of whole pixels."""


class BandFormat(NamedTuple):
    """The properties of each band, which all the files of a mosaic share."""

    data_types: tuple[str, ...]
    color_tags: tuple[ColorInterp, ...]
    descriptions: tuple[str | None, ...]


class FileHeader(NamedTuple):
    """What must be known of a file to plan its reads without opening it again.

    Attributes:
        name: The file's short unique name.
        size_px: Its width and height.
        extent_raster_px: The region in which it can contain imagery.
        block_size_px: The width and height of its tiles or strips.
        fingerprint: A hash that changes when the file does.
    """

    name: str
    file: RasterFile
    driver: str
    size_px: tuple[int, int]
    extent_raster_px: Extent
    band_format: BandFormat
    block_size_px: tuple[int, int]
    nodata_values: set[float]
    has_alpha: bool
    has_overviews: bool
    fingerprint: str

    @classmethod
    def from_dataset(cls, name: str, file: RasterFile, dataset: Dataset) -> Self:
        return cls(
            name=name,
            file=file,
            driver=dataset.driver,
            size_px=(dataset.width, dataset.height),
            extent_raster_px=get_extent(dataset),
            band_format=BandFormat(dataset.dtypes, dataset.colorinterp, dataset.descriptions),
            block_size_px=dataset.block_shapes[0][::-1],
            nodata_values=get_nodata_values(dataset),
            has_alpha=has_alpha(dataset),
            # A VRT need not list the overviews of its sources, which save most of a download.
            has_overviews=bool(dataset.overviews(1))
            or (dataset.driver == "VRT" and is_remote(file)),
            fingerprint=compute_fingerprint(name, read_file_state(file, dataset)),
        )


class MosaicPart(NamedTuple):
    """A file, and the rectangle that it occupies in mosaic pixels."""

    header: FileHeader
    bounds: PixelBounds


@dataclass(frozen=True)
class Mosaic:
    """Files that are read as one raster. Create it with `from_parts`.

    Attributes:
        parts: The files. Where several have imagery, the first is used.
        size_px: The width and height.
        has_alpha: Whether any file may have transparent pixels.
        has_overviews: Whether any file has overviews.
        reads_network: Whether any file is read over a network.
    """

    parts: tuple[MosaicPart, ...]
    size_px: tuple[int, int]
    has_alpha: bool
    has_overviews: bool
    reads_network: bool

    @classmethod
    def from_parts(cls, parts: Sequence[MosaicPart]) -> Self:
        width, height = np.max([part.bounds[2:] for part in parts], 0).tolist()
        return cls(
            tuple(parts),
            (width, height),
            has_alpha=any(header.has_alpha for header, _ in parts),
            has_overviews=any(header.has_overviews for header, _ in parts),
            reads_network=any(is_remote(header.file) for header, _ in parts),
        )

    @cached_property
    def part_extents(self) -> Geometries:
        """The region in which each part can contain imagery, in mosaic pixels, shape (N,)."""
        extents = np.array([header.extent_raster_px for header, _ in self.parts], object)
        starts, ends = np.hsplit(np.array([part.bounds for part in self.parts]), 2)
        scales = (ends - starts) / [header.size_px for header, _ in self.parts]
        points, indices = shapely.get_coordinates(extents, return_index=True)
        extents = shapely.set_coordinates(extents, points * scales[indices] + starts[indices])
        is_cropped = ((starts < 0) | (ends > self.size_px)).any(1)
        extents[is_cropped] &= shapely.box(0, 0, *self.size_px)
        return extents

    @cached_property
    def extent(self) -> Extent:
        """The union of `part_extents`."""
        return shapely.union_all(self.part_extents).simplify(0)

    @cached_property
    def part_tree(self) -> shapely.STRtree:
        """A spatial index of the parts' rectangles."""
        return shapely.STRtree(bounds_to_polygons([part.bounds for part in self.parts]))

    def find_parts(self, bounds: Sequence[float]) -> list[MosaicPart]:
        """Return the parts whose rectangles overlap ``bounds``, in their order of priority."""
        if len(self.parts) == 1:
            return list(self.parts)
        left, top, right, bottom = bounds
        interior = shapely.box(left + 0.25, top + 0.25, right - 0.25, bottom - 0.25)
        return [self.parts[index] for index in sorted(self.part_tree.query(interior).tolist())]

    def select_parts(self, indices: Sequence[int]) -> Self:
        """Return a mosaic that is read identically wherever only these parts lie."""
        return replace(self, parts=tuple(self.parts[index] for index in sorted(indices)))

    def crop(self, bounds: PixelBounds) -> Self:
        """Return the rectangle ``bounds`` as a mosaic. Its parts may extend beyond it."""
        left, top, right, bottom = bounds
        parts = tuple(
            MosaicPart(header, (x1 - left, y1 - top, x2 - left, y2 - top))
            for header, (x1, y1, x2, y2) in self.parts
        )
        return replace(self, parts=parts, size_px=(right - left, bottom - top))
