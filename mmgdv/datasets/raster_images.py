"""Training and test images that GDAL decodes: every TIFF, and any image of over 8 bits."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
from rasterio.windows import Window

from mmgdv.errors import RasterError
from mmgdv.raster.bands import (
    BandSelection,
    OrderCertainty,
    OrderEvidence,
    choose_bands,
    is_blue_first,
    measure_order_evidence,
)
from mmgdv.raster.dataset_pool import DatasetPool
from mmgdv.raster.decoding import LandSampler, build_decoding, is_high_bit_depth
from mmgdv.raster.io import Dataset, open_dataset
from mmgdv.raster.mosaic import FileHeader, Mosaic, MosaicPart
from mmgdv.raster.nodata import MaskedImage
from mmgdv.raster.reader import RasterReader
from mmgdv.raster.rescale import BandPercentiles, Decoding

_MAX_SAMPLED_FILES_PER_SCENE = 16
_MOSAIC_GAP_PX = 1000  # wider than a patch, so that no patch spans two unrelated images


class BandLayout(NamedTuple):
    """An image's band format. Images with equal layouts are assumed to share a band order."""

    selection: BandSelection
    data_type: str
    band_count: int
    needs_scaling: bool


class RasterHeader(NamedTuple):
    """An image's (width, height) in pixels, and its band layout."""

    size: tuple[int, int]
    layout: BandLayout


def read_header(file: Path) -> RasterHeader:
    with _open_image(file) as dataset:
        selection = choose_bands(file, dataset, None)
        needs_scaling = is_high_bit_depth(dataset, selection.bands[0])
        layout = BandLayout(selection, dataset.dtypes[0], dataset.count, needs_scaling)
        return RasterHeader((dataset.width, dataset.height), layout)


def read_raster(file: Path, decoding: Decoding | None) -> MaskedImage:
    """Read the whole image. Without a ``decoding``, its values are not scaled."""
    with _open_image(file) as dataset:
        decoding = decoding or Decoding(choose_bands(file, dataset, None).bands)
        window = Window(0, 0, dataset.width, dataset.height)
        return RasterReader(dataset, decoding).read(window, dataset.shape)


def choose_decodings(
    headers: Mapping[Path, RasterHeader],
    scenes: Mapping[Path, Hashable],
    band_percentiles: BandPercentiles,
) -> dict[Path, Decoding]:
    """Return each image's decoding, with one band order per layout and one scaling per scene.

    Args:
        headers: The header of each image.
        scenes: The scene from which each image was cropped. Unknown scenes share one value.
        band_percentiles: The distribution to which high-bit-depth values are scaled.
    """
    groups = defaultdict[BandLayout, dict[Hashable, list[Path]]](dict)
    for file, (_, layout) in sorted(headers.items()):
        groups[layout].setdefault(scenes[file] if layout.needs_scaling else None, []).append(file)
    decodings: dict[Path, Decoding] = {}
    for layout, files_by_scene in groups.items():
        selection, needs_scaling = layout.selection, layout.needs_scaling
        if selection.certainty is OrderCertainty.KNOWN and not needs_scaling:
            decodings |= dict.fromkeys(files_by_scene[None], Decoding(selection.bands))
            continue
        # Decodings are built for both orders, so that only one scene's sample is kept in memory.
        candidates, scene_evidence = {}, list[OrderEvidence]()
        for scene, files in files_by_scene.items():
            with closing(DatasetPool()) as pool:
                sampler = LandSampler(_build_sample_mosaic(files), pool)
                pixels = sampler.sample_pixels(selection.bands, needs_scaling)
            scaling_pixels = pixels if needs_scaling else None
            candidates[scene] = [
                build_decoding(selection, is_reversed, scaling_pixels, band_percentiles)
                for is_reversed in (False, True)
            ]
            if selection.certainty is not OrderCertainty.KNOWN:
                scene_evidence += filter(None, [measure_order_evidence(pixels)])
        evidence = OrderEvidence(*np.median(scene_evidence, 0)) if scene_evidence else None
        is_reversed = bool(is_blue_first(evidence, selection.certainty))
        for scene, files in files_by_scene.items():
            decodings |= dict.fromkeys(files, candidates[scene][is_reversed])
    return decodings


def _build_sample_mosaic(files: Sequence[Path]) -> Mosaic:
    """Arrange an evenly spaced subset of ``files`` in one row of a virtual mosaic."""
    parts, left = [], 0
    for file in files[:: -(-len(files) // _MAX_SAMPLED_FILES_PER_SCENE)]:
        with open_dataset(file) as dataset:
            header = FileHeader.from_dataset(str(file), file, dataset)
        width, height = header.size_px
        parts.append(MosaicPart(header, (left, 0, left + width, height)))
        left += width + _MOSAIC_GAP_PX
    return Mosaic.from_parts(parts)


@contextmanager
def _open_image(file: Path) -> Iterator[Dataset]:
    """Open ``file``, raising ``ValueError``, which label validation prefixes with the file name."""
    try:
        with open_dataset(file) as dataset:
            yield dataset
    except RasterError as error:
        if error.__cause__:
            raise ValueError("the file is corrupt or truncated") from error
        # Only the first sentence applies: the remedy after it is for `detect` and `chip`.
        cause = str(error).replace(str(file), "it").partition(". ")[0]
        raise ValueError(f"{cause}; write 8-bit tiles with 'mmgdv data chip'") from error
