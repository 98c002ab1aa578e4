"""The options for reading rasters, and validation of their resolution."""

import math
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace

from mmgdv.errors import ConfigError, RasterError
from mmgdv.raster.acquisitions import GroupedFiles
from mmgdv.raster.dataset_pool import DatasetPool
from mmgdv.raster.decoding import LandSampler, choose_decoding
from mmgdv.raster.files import RasterFile
from mmgdv.raster.rescale import DEFAULT_BAND_PERCENTILES, BandPercentiles, Decoding

MAX_GSD_RATIO = 4.0  # the default limit on a raster's GSD divided by the model's
GSD_TOLERANCE = 0.02  # Two GSDs within this relative difference count as equal.


@dataclass(frozen=True)
class ReadOptions:
    """The options for reading a raster file or a mosaic.

    A ground sample distance (GSD) is a resolution in metres per pixel.

    Attributes:
        gsd_m: The GSD of the training images, to which the raster is resampled.
        scale_factor: The number of model pixels per pixel of size ``gsd_m``.
        band_percentiles: The distribution to which high-bit-depth values are scaled. None selects
            `DEFAULT_BAND_PERCENTILES`.
        bands: The 1-based red, green and blue band indices, which override the file's metadata.
        crs: A CRS that overrides the file's.
        band_order_invariant: Whether the model accepts any band order.
        image_gsd_m: The GSD to assume if the file has no georeference.
        max_gsd_m: The coarsest GSD that the model accepts. None selects `MAX_GSD_RATIO`.
        decoding: The decoding of the file's acquisition, or the error that prevented choosing one.
            With None, it is chosen from this file alone.
    """

    gsd_m: float | None = None
    scale_factor: float = 1.0
    band_percentiles: BandPercentiles | None = None
    bands: Sequence[int] | None = None
    crs: str | None = None
    band_order_invariant: bool = False
    image_gsd_m: float | None = None
    max_gsd_m: float | None = None
    decoding: Decoding | RasterError | None = None

    def resolve_decoding(self, sampler: LandSampler) -> Decoding:
        """Return the assigned decoding, or choose one with ``sampler`` if none is assigned."""
        if isinstance(self.decoding, RasterError):
            raise self.decoding
        percentiles = self.band_percentiles or DEFAULT_BAND_PERCENTILES
        return self.decoding or choose_decoding(
            sampler, self.bands, percentiles, self.band_order_invariant
        )

    def check_resolution(self, file: RasterFile, source_gsd_m: float | None) -> list[str]:
        """Return notes on resampling ``file``; raise `RasterError` if it cannot be resampled."""
        if source_gsd_m is None:
            note = "its resolution is unknown, so it is not resampled; pass --gsd to provide it"
            return [note] if self.gsd_m else []
        if self.gsd_m is None:
            raise RasterError(
                f"The model records no resolution, so {file} cannot be resampled to it. Pass the "
                f"resolution of the training images: --model-gsd {source_gsd_m:.3g} if it equals "
                "this raster's."
            )
        if is_too_coarse(source_gsd_m, limit_m := self.max_gsd_m or MAX_GSD_RATIO * self.gsd_m):
            raise RasterError(
                f"{file} has pixels of {source_gsd_m:.3g} m, too coarse for {self.gsd_m:g} m: "
                f"objects would be too small to detect. Use imagery of {limit_m:g} m or finer."
            )
        if math.isclose(source_gsd_m, self.gsd_m, rel_tol=GSD_TOLERANCE):
            return []
        may_lose_recall = self.max_gsd_m is None and source_gsd_m > 1.5 * self.gsd_m
        warning = ", so expect false negatives" if may_lose_recall else ""
        return [f"its pixels of {source_gsd_m:.3g} m are resampled to {self.gsd_m:g} m{warning}"]


def is_too_coarse(gsd_m: float, limit_m: float) -> bool:
    return gsd_m > limit_m * (1 + GSD_TOLERANCE)


def validate_lengths(**lengths_m: float | None) -> None:
    """Require each length to be None, or positive and finite. Each keyword names an option."""
    for name, value in lengths_m.items():
        if value is not None and not 0 < value < math.inf:
            option = f"--{name.replace('_', '-')}"
            raise ConfigError(f"{option} must be above 0 and finite, in metres; got {value}.")


def assign_read_options(files: GroupedFiles, base_options: ReadOptions) -> dict[str, ReadOptions]:
    """Return each file's options by name, with one decoding for all files of an acquisition."""
    options = dict.fromkeys(files.errors, base_options)
    for acquisition in files.acquisitions:
        decoding: Decoding | RasterError | None = None
        if len(acquisition.scene_names) > 1:
            with closing(DatasetPool()) as pool:
                try:
                    decoding = base_options.resolve_decoding(LandSampler(acquisition.mosaic, pool))
                except RasterError as error:  # It is raised if a file of the acquisition is read.
                    decoding = error
        options |= dict.fromkeys(acquisition.scene_names, replace(base_options, decoding=decoding))
    return options
