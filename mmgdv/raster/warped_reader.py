"""Reading a raster as the model's input: north up, at the model's resolution, in 8-bit RGB.

Resampling is block averaging followed by bilinear interpolation, as in training. rasterio's
``WarpedVRT`` is several times slower, and has no kernel that downsamples in the same way.
"""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, fields
from typing import Any, Self

import cv2
import numpy as np
import shapely
from affine import Affine

from mmgdv.raster.acquisitions import read_acquisition
from mmgdv.raster.dataset_pool import DatasetPool, configure_block_cache
from mmgdv.raster.decoding import LandSampler
from mmgdv.raster.files import RasterFile
from mmgdv.raster.georeference import make_point_transform
from mmgdv.raster.model_grid import ModelGrid, plan_model_grid
from mmgdv.raster.mosaic_reader import MosaicReader, ReadFailure
from mmgdv.raster.nodata import MaskedImage
from mmgdv.raster.read_options import ReadOptions
from mmgdv.raster.rescale import Decoding
from mmgdv.raster.windows import ModelWindow
from mmgdv.utils.image import PAD_VALUE, get_block_size
from mmgdv.vector.crs import Geometries

_UNIT_SQUARE = np.array([(0, 0), (0, 1), (1, 0), (1, 1.0)])


@dataclass
class WarpedReader(ModelGrid):
    """A `ModelGrid` whose windows can be read, from any number of threads."""

    raster: MosaicReader

    @classmethod
    def from_grid(cls, grid: ModelGrid, decoding: Decoding, pool: DatasetPool) -> Self:
        values = {field.name: getattr(grid, field.name) for field in fields(grid)}
        values["notes"] += decoding.notes
        return cls(**values, raster=MosaicReader(grid.acquisition.mosaic, decoding, pool))

    def estimate_cache_bytes(self, side_model_px: int, column_count: float = np.inf) -> float:
        """Return the decoded size of a row of ``column_count`` windows, in whole tiles or strips.

        With a smaller cache, each window of a striped file would decode the same strips again.
        """
        mosaic = self.acquisition.mosaic
        header = mosaic.parts[0].header
        side_px = np.ptp(self.model_to_raster(_UNIT_SQUARE * side_model_px)[:, 1])
        tile_width, tile_height = header.block_size_px
        width = min(mosaic.size_px[0], column_count * side_px + 2 * tile_width)
        pixel_bytes = 1 + sum(np.dtype(name).itemsize for name in header.band_format.data_types)
        return float(width * (1.3 * side_px + 2 * tile_height) * pixel_bytes)

    def configure_cache(self, side_model_px: int) -> Any:
        """Return a context for reading windows of this side in raster row order."""
        return configure_block_cache(self.estimate_cache_bytes(side_model_px))

    def read_window(self, left: int, top: int, side: int) -> MaskedImage:
        """Read a square given in model pixels. Pixels without imagery are set to `PAD_VALUE`."""
        image, failures = self.read_area(ModelWindow(left, top, side, side), None)
        if failures:
            raise failures[0].error
        return image

    def read_area(
        self, window: ModelWindow, area: Geometries | None
    ) -> tuple[MaskedImage, list[ReadFailure]]:
        """Read ``window``, and return the unreadable regions instead of raising an error.

        The projection is approximated as affine within the window.

        Args:
            area: The polygons that are needed, or None for the whole window. They are in model
                pixels, as the failures are.
        """
        corner, window_size = window.bounds[:2], window.size
        # Rounding removes floating-point error, which depends on the first file of a mosaic.
        corners = self.model_to_raster(corner + _UNIT_SQUARE[[0, 2, 1]] * window_size).round(4)
        jacobian = (corners[1:] - corners[0]).T / window_size
        block_width, block_height = map(get_block_size, np.hypot(*jacobian.T))
        block_size = block_width, block_height
        window_to_reduced = ~Affine.scale(*block_size) @ Affine(
            *np.column_stack([jacobian, corners[0]]).ravel()
        )
        corners = make_point_transform(window_to_reduced)(_UNIT_SQUARE * window_size)
        size = np.divide(self.acquisition.mosaic.size_px, block_size)
        # Interpolation needs one more block on each side.
        start = np.floor(corners.min(0) - 1).clip(0, np.ceil(size)).astype(int)
        end = np.ceil((corners.max(0) + 1).clip(0, size)).astype(int)
        if (end <= start).any():
            rgb = np.full((window.height, window.width, 3), PAD_VALUE, np.uint8)
            return MaskedImage(rgb, np.zeros(rgb.shape[:2], np.uint8)), []
        model_to_reduced = window_to_reduced @ Affine.translation(*-corner)
        if area is not None:
            area = shapely.transform(area, make_point_transform(model_to_reduced))
        image, failures = self.raster.read(tuple(np.r_[start, end].tolist()), block_size, area)
        window_to_image = Affine.translation(*-start) @ window_to_reduced
        is_inside = bool(((corners >= 0) & (corners <= size)).all())
        to_model = make_point_transform(~model_to_reduced)
        return _warp_image(image, window_to_image, window_size, is_inside), [
            failure._replace(area=shapely.transform(failure.area, to_model)) for failure in failures
        ]


@contextmanager
def open_warped_reader(file: RasterFile, options: ReadOptions) -> Iterator[WarpedReader]:
    """Open one file, validate its resolution, and choose its decoding unless one is assigned."""
    grid = plan_model_grid(read_acquisition(str(file), file, options.crs), options)
    with configure_block_cache(0), closing(DatasetPool()) as pool:
        decoding = options.resolve_decoding(LandSampler(grid.acquisition.mosaic, pool))
        yield WarpedReader.from_grid(grid, decoding, pool)


def _warp_image(
    image: MaskedImage, window_to_image: Affine, size: tuple[int, int], is_inside: bool
) -> MaskedImage:
    """Interpolate a window of ``size``. ``is_inside`` says that it lies within the raster."""
    # OpenCV measures coordinates from pixel centers, not from pixel corners.
    centered = Affine.translation(-0.5, -0.5) @ window_to_image @ Affine.translation(0.5, 0.5)
    matrix = np.reshape(centered[:6], (2, 3))
    linear = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    rgb = cv2.warpAffine(image.rgb, matrix, size, flags=linear, borderMode=cv2.BORDER_REPLICATE)
    if is_inside and image.valid_mask is None:
        return MaskedImage(rgb.astype(np.uint8, copy=False), None)
    if (source_mask := image.valid_mask) is None:
        source_mask = np.full(image.rgb.shape[:2], 255, np.uint8)
    # Interpolation blends the pixels next to nodata with it, so they are excluded too.
    eroded_mask = cv2.erode(source_mask, np.ones((3, 3), np.uint8))
    nearest = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
    mask = cv2.warpAffine(eroded_mask, matrix, size, flags=nearest).astype(np.uint8, copy=False)
    padded = cv2.copyTo(rgb, mask, np.full_like(rgb, PAD_VALUE))
    return MaskedImage(padded.astype(np.uint8, copy=False), mask)
