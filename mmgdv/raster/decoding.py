"""Selection of the band order and the 8-bit scaling that a group of raster files shares."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from rasterio.enums import ColorInterp

from mmgdv.errors import RasterError
from mmgdv.raster.bands import (
    BandSelection,
    OrderCertainty,
    choose_bands,
    is_blue_first,
    measure_order_evidence,
)
from mmgdv.raster.dataset_pool import DatasetPool, create_reader_threads
from mmgdv.raster.extent import Extent, plan_aoi_patches, plan_patches
from mmgdv.raster.io import Dataset, open_dataset
from mmgdv.raster.land_mask import (
    PATCH_PX,
    PATCH_SAMPLES,
    PATCH_STRIDE_PX,
    Patches,
    select_land_pixels,
)
from mmgdv.raster.mosaic import Mosaic
from mmgdv.raster.mosaic_reader import MosaicReader, ReadFailure
from mmgdv.raster.network import MAX_REMOTE_READS
from mmgdv.raster.rescale import BandPercentiles, Decoding, fit_scaling

_ORDER_PATCH_COUNT, _SCALING_PATCH_COUNT, _MAX_PATCH_COUNT = 128, 512, 4096
_MIN_LAND_FRACTION = 0.4
_MIN_RELATIVE_CONTRAST = 0.15  # A sample with less contrast, relative to its median, may be water.


class LandSampler:
    """Samples the pixel values of the land in a mosaic.

    Args:
        area: The area of interest, in mosaic pixels. The default is the mosaic's extent.

    Attributes:
        failures: The regions that could not be read, and are missing from the sample.
    """

    def __init__(self, mosaic: Mosaic, pool: DatasetPool, area: Extent | None = None) -> None:
        self.mosaic, self._pool, self._area = mosaic, pool, area
        self.failures: list[ReadFailure] = []

    def sample_pixels(self, bands: tuple[int, ...], for_scaling: bool) -> NDArray[np.float32]:
        """Return (N, bands) unscaled values of land, from a grid of patches.

        With ``for_scaling`` the grid is denser, and it is refined again if it contains little land.
        """
        reader = MosaicReader(self.mosaic, Decoding(bands), self._pool)
        area = self.mosaic.extent if self._area is None else self._area
        plan = plan_patches if self._area is None else plan_aoi_patches
        corners = plan(area, _SCALING_PATCH_COUNT if for_scaling else _ORDER_PATCH_COUNT)
        pixels = select_land_pixels(self._read_patches(reader, corners))
        if for_scaling and not _has_enough_land(pixels, len(corners)):
            dense_corners = plan(area, _MAX_PATCH_COUNT)
            if len(dense_corners) > len(corners):
                pixels = select_land_pixels(self._read_patches(reader, dense_corners))
        if self.failures and not len(pixels):
            raise self.failures[0].error
        return pixels

    def _read_patches(self, reader: MosaicReader, corners_mosaic_px: NDArray[np.int64]) -> Patches:
        shape = len(corners_mosaic_px), PATCH_SAMPLES, PATCH_SAMPLES, len(reader.decoding.bands)
        patches = np.empty(shape, np.float32)

        def read_patch(index: int) -> None:
            left, top = corners_mosaic_px[index].tolist()
            values, failures = reader.read_unscaled((left, top, left + PATCH_PX, top + PATCH_PX))
            patches[index] = values[::PATCH_STRIDE_PX, ::PATCH_STRIDE_PX]
            self.failures += failures

        # Adjacent patches share a handle, so concurrent reads are taken from different rows.
        thread_count = MAX_REMOTE_READS if self.mosaic.reads_network else 1
        step = -(-len(patches) // thread_count)
        with create_reader_threads(thread_count) as pool:
            list(pool.map(read_patch, sorted(range(len(patches)), key=lambda index: index % step)))
        return patches


def is_high_bit_depth(dataset: Dataset, band: int) -> bool:
    """Return whether the 1-based ``band`` needs scaling: it is neither 8-bit nor a palette."""
    bit_count = dataset.tags(band, ns="IMAGE_STRUCTURE").get("NBITS", "8")
    is_8_bit = dataset.dtypes[band - 1] == "uint8" and bit_count == "8"
    return not is_8_bit and dataset.colorinterp[band - 1] != ColorInterp.palette


def choose_decoding(
    sampler: LandSampler,
    bands: Sequence[int] | None,
    target_percentiles: BandPercentiles,
    band_order_invariant: bool,
) -> Decoding:
    """Return one decoding for all the files of a mosaic.

    Args:
        sampler: Reads the mosaic's pixel values, if its metadata is not sufficient.
        bands: The 1-based red, green and blue band indices, if the user provides them.
        target_percentiles: The distribution to which high-bit-depth values are scaled.
        band_order_invariant: Whether the model accepts any band order. If so, inconclusive
            evidence on the order is not an error.
    """
    file = min((header.file for header, _ in sampler.mosaic.parts), key=str)
    with open_dataset(file) as dataset:
        selection = choose_bands(file, dataset, bands)
        needs_scaling = is_high_bit_depth(dataset, selection.bands[0])
    is_order_known = selection.certainty is OrderCertainty.KNOWN
    if not needs_scaling and (band_order_invariant or is_order_known):
        return Decoding(selection.bands)
    pixels = sampler.sample_pixels(selection.bands, needs_scaling)
    evidence = None if is_order_known else measure_order_evidence(pixels)
    is_reversed = is_blue_first(evidence, selection.certainty)
    if is_reversed is None and not band_order_invariant:
        raise RasterError(
            f"{file} does not name the colors of its bands, and their order cannot be inferred "
            "from its pixel values. Pass --bands 1,2,3 if band 1 is red, or --bands 3,2,1 if it is "
            "blue, as in Maxar's and Planet's multispectral products."
        )
    decoding = build_decoding(
        selection, bool(is_reversed), pixels if needs_scaling else None, target_percentiles
    )
    if is_reversed and not band_order_invariant:
        note = "its pixel values indicate that band 1 is blue, so it is read with --bands 3,2,1"
        return decoding._replace(notes=(note, *decoding.notes))
    return decoding


def build_decoding(
    selection: BandSelection,
    is_reversed: bool,
    land_pixels: NDArray[np.float32] | None,
    target_percentiles: BandPercentiles,
) -> Decoding:
    """Build the decoding of the selected bands, in the selected or the reversed order.

    ``land_pixels`` has shape (N, bands) in the selected order, or is None if no scaling is needed.
    """
    order = slice(None, None, -1 if is_reversed else 1)
    if land_pixels is None:
        return Decoding(selection.bands[order])
    scaling = fit_scaling(land_pixels[:, order], target_percentiles)
    return Decoding(selection.bands[order], scaling, (str(scaling),))


def _has_enough_land(pixels: NDArray[np.float32], patch_count: int) -> bool:
    if len(pixels) <= _MIN_LAND_FRACTION * patch_count * PATCH_SAMPLES**2:
        return False
    low, median, high = np.percentile(pixels.mean(1), (5, 50, 95))
    return bool(high - low >= _MIN_RELATIVE_CONTRAST * median)
