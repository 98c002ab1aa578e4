"""The inputs of ``detect``: raster files, directories of them, or an array."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np

from mmgdv.errors import RasterError
from mmgdv.raster.discovery import find_rasters
from mmgdv.raster.files import RasterFile
from mmgdv.utils.fileio import StrPath
from mmgdv.utils.image import Pixels
from mmgdv.vector.layers import Layer


@contextmanager
def resolve_scene_files(
    inputs: StrPath | Sequence[StrPath] | Pixels,
    aoi: Layer | None = None,
    gsd_m: float | None = None,
) -> Iterator[dict[str, RasterFile]]:
    """Yield the file of each scene by name. An array is written to a temporary TIFF file."""
    if not isinstance(inputs, np.ndarray):
        yield find_rasters(inputs, aoi, gsd_m)
        return
    if inputs.dtype != np.uint8 or inputs.shape[2:] != (3,) or not inputs.size:
        raise RasterError(
            "`inputs` must be a non-empty uint8 RGB array of shape (height, width, 3); got "
            f"{inputs.dtype} of shape {inputs.shape}."
        )
    with TemporaryDirectory() as directory:
        no_compression = (cv2.IMWRITE_TIFF_COMPRESSION, 1)
        file = Path(directory, "array.tif")
        file.write_bytes(cv2.imencode(".tif", inputs[..., ::-1], no_compression)[1].data)
        yield {"array": file}
