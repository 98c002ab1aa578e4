"""Reading windows in raster pixels from one open dataset."""

from typing import Any

import cv2
import numpy as np
from rasterio.enums import ColorInterp, MaskFlags, Resampling
from rasterio.windows import Window

from mmgdv.raster.extent import get_extent, plan_patches
from mmgdv.raster.io import Dataset
from mmgdv.raster.land_mask import PATCH_PX
from mmgdv.raster.nodata import Color, MaskedImage, NodataRule, StoredValues, has_constant_area
from mmgdv.raster.rescale import Decoding
from mmgdv.utils.image import Pixels

_PROBE_PATCH_COUNT = 64
_MAX_FLAT_LEVELS = 3  # A patch with at most this many distinct values has no texture.
# Reading the last row of a JPEG or PNG file decodes all of it, and a tile service has no fill.
_UNPROBED_DRIVERS = ("JPEG", "PNG", "WMS")


class RasterReader:
    """Reads the bands that ``decoding`` selects. Only one thread at a time may use ``dataset``."""

    def __init__(self, dataset: Dataset, decoding: Decoding) -> None:
        self._dataset, self._scaling, self._bands = dataset, decoding.scaling, list(decoding.bands)
        self._color_tags = dataset.colorinterp
        self._nodata_values = get_nodata_values(dataset)

    def read(self, window: Window, shape: tuple[int, int]) -> MaskedImage:
        """Read ``window`` as 8-bit RGB, averaged down to ``shape`` (height, width)."""
        stored = self.read_stored_values(window, shape, has_alpha(self._dataset))
        fill_colors = self.find_fill_colors() if has_constant_area(stored) else ()
        return NodataRule(self._nodata_values, fill_colors).decode_values(stored, self._scaling)

    def read_stored_values(
        self, window: Window, shape: tuple[int, int], include_alpha: bool = False
    ) -> StoredValues:
        """Read ``window``, averaged down to ``shape``. A palette is expanded to RGB.

        Args:
            include_alpha: Whether to append the mask, the alpha band, or else an opaque channel.
        """
        dataset, bands = self._dataset, self._bands
        if self._color_tags[bands[0] - 1] == ColorInterp.palette:
            indices = dataset.read(bands[0], window=window, out_shape=shape)
            return self._read_palette()[indices, : 3 + include_alpha]
        dtype = get_stored_type(dataset.dtypes[bands[0] - 1])
        # GDAL copies separate planes from its cache five times as fast as interleaved pixels.
        planes = np.empty((len(bands) + include_alpha, *shape), dtype)
        method = Resampling.average if window.width > 1.2 * shape[1] else Resampling.nearest
        dataset.read(bands, planes[: len(bands)], window, resampling=method)
        if include_alpha:
            planes[-1] = self._read_alpha(window, shape)
        return cv2.merge(list(planes)).reshape(*shape, -1)

    def find_fill_colors(self) -> list[Color]:
        """Return the colors of constant patches at the corners, edge midpoints and center."""
        if self._dataset.driver in _UNPROBED_DRIVERS:
            return []
        rows, columns = (
            np.linspace(0, max(0, side - PATCH_PX), 3, dtype=int).tolist()
            for side in self._dataset.shape
        )
        colors = {self._read_constant_color((x, y)) for y in rows for x in columns}
        fill_colors = list(filter(None, colors))
        # Several constant colors without any textured patch indicate a synthetic image, not fill.
        if len(fill_colors) > 1 and None not in colors:
            corners = plan_patches(get_extent(self._dataset), _PROBE_PATCH_COUNT)
            colors.update(map(self._read_constant_color, corners))
        return fill_colors if None in colors or len(fill_colors) == 1 else []

    def _read_constant_color(self, corner_raster_px: Any) -> Color | None:
        """Return a patch's only color; None if it has texture; ``()`` in any other case."""
        window = Window(*map(int, corner_raster_px), PATCH_PX, PATCH_PX).crop(*self._dataset.shape)
        values = self.read_stored_values(window, (window.height, window.width))
        if len(np.unique(values[::4, ::4, 0])) > _MAX_FLAT_LEVELS:
            return None
        is_nodata = NodataRule(self._nodata_values).find_nodata(values).all()
        is_constant = (values == values[0, 0]).all() and not is_nodata
        return tuple(values[0, 0].tolist()) if is_constant else ()

    def _read_alpha(self, window: Window, shape: tuple[int, int]) -> Any:
        dataset, tags = self._dataset, self._color_tags
        if _has_mask_band(dataset):
            return dataset.read_masks(1, None, shape, window)
        if (
            ColorInterp.alpha in tags
            and (band := tags.index(ColorInterp.alpha) + 1) not in self._bands
        ):
            return dataset.read(band, window=window, out_shape=shape)
        return 255

    def _read_palette(self) -> Pixels:
        """Return the RGBA lookup table, shape (65536, 4), in which nodata is opaque black."""
        palette = np.zeros((1 << 16, 4), np.uint8)
        colormap = self._dataset.colormap(self._bands[0])
        palette[list(colormap)] = list(colormap.values())
        if (nodata := self._dataset.nodatavals[self._bands[0] - 1]) is not None:
            palette[int(nodata)] = 0, 0, 0, 255  # Small regions of nodata stay valid.
        return palette


def get_stored_type(data_type: str) -> np.dtype[Any]:
    """Return the type in which a band of ``data_type`` is read."""
    return np.dtype(data_type if data_type in ("uint8", "uint16", "int16") else "float32")


def get_nodata_values(dataset: Dataset) -> set[float]:
    """Return the stored values that ``dataset`` tags as nodata."""
    values = set(dataset.nodatavals) - {None}
    return {0} if values and ColorInterp.palette in dataset.colorinterp else values


def has_alpha(dataset: Dataset) -> bool:
    """Return whether an alpha band, a palette or a mask band may define transparent pixels."""
    tags = dataset.colorinterp
    return ColorInterp.alpha in tags or ColorInterp.palette in tags or _has_mask_band(dataset)


def _has_mask_band(dataset: Dataset) -> bool:
    return bool(dataset.mask_flag_enums[0] == [MaskFlags.per_dataset])
