"""Opening and reading rasters with GDAL, with restricted drivers, network access and sizes."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from rasterio.env import hasenv
from rasterio.errors import NotGeoreferencedWarning, RasterioIOError
from rasterio.windows import Window

from mmgdv.errors import RasterError
from mmgdv.raster import vsi
from mmgdv.raster.files import RasterAsset, RasterFile, get_gdal_path
from mmgdv.raster.network import (
    GDAL_ERRORS,
    build_anonymous_options,
    build_network_options,
    call_with_retries,
    capture_library_logs,
    classify_failure,
)
from mmgdv.utils.text import replace_surrogates

MAX_BLOCK_BYTES = 1 << 30
_DRIVERS = ["GTiff", "JP2OpenJPEG", "PNG", "JPEG", "NITF", "HFA"]
_GDAL_OPTIONS = dict(
    GDAL_VRT_ENABLE_PYTHON="NO",
    GDAL_ERROR_ON_LIBJPEG_WARNING="YES",  # Otherwise the end of a truncated JPEG decodes as gray.
    GDAL_PNG_WHOLE_IMAGE_OPTIM="NO",  # That faster decoder reports no error for a truncated PNG.
    VRT_NUM_THREADS="1",  # GDAL's own threads would not inherit the calling thread's options.
)

Dataset = Any
"""An open ``rasterio.DatasetReader``."""


class UnreadableBlockError(RasterError):
    """A window of an open raster cannot be read. Its other windows may still be readable."""


@contextmanager
def configure_gdal(file: RasterFile) -> Iterator[None]:
    """Set this thread's GDAL options for ``file``, and convert GDAL's errors to `RasterError`."""
    with _enter_environment(file):
        try:
            yield
        except GDAL_ERRORS as error:
            if isinstance(file, RasterAsset) and file.is_remote:
                cause, _ = classify_failure(f"{error} {error.__cause__}")
                raise RasterError(f"Cannot read {file}: {cause}.") from None
            raise RasterError(
                f"Cannot read {file}: {_get_cause(error)}. It is corrupt, or not a GeoTIFF, VRT, "
                "JPEG 2000, NITF, Erdas Imagine, PNG or JPEG file. Copy it again, or convert it "
                "with gdal_translate."
            ) from error


def call_gdal[T](file: RasterFile, function: Callable[[], T]) -> T:
    """Call ``function``, which reads ``file``, in `configure_gdal`. Remote reads are retried."""
    with configure_gdal(file):
        try:
            return _call_with_retries_if_remote(file, function)
        except ConnectionError as error:
            raise RasterError(f"Cannot read {file}: {error}.") from None


def open_with_allowed_drivers(file: RasterFile, **open_options: str) -> Dataset:
    """Open ``file`` without validating it. Call it only through `call_gdal` or `read_pixels`."""
    # `catch_warnings` is not thread-safe. This filter applies only to calls from this module.
    warnings.filterwarnings("ignore", category=NotGeoreferencedWarning, module=__name__)
    path, drivers = replace_surrogates(get_gdal_path(file)), [*_DRIVERS, "VRT"]
    if isinstance(file, Path):
        return rasterio.DatasetReader(path, drivers, **open_options)
    try:
        return rasterio.DatasetReader(path, file.driver or _DRIVERS, **open_options)
    except RasterioIOError as error:
        if "not recognized as" in str(error):  # GDAL also reports an unreadable header in this way.
            vsi.read_bytes(path, 1)
        raise


@contextmanager
def open_dataset(file: RasterFile) -> Iterator[Dataset]:
    """Open and validate ``file``. A GDAL error inside the context becomes its `RasterError`."""
    with (
        configure_gdal(file),
        closing(call_gdal(file, partial(open_with_allowed_drivers, file))) as dataset,
    ):
        _validate_dataset(file, dataset)
        yield dataset


def read_pixels[T](file: RasterFile, window: Window, read: Callable[[], T]) -> T:
    """Call ``read``, which reads ``window`` of ``file``, and retry it if it is remote.

    ``read`` counts towards `MAX_REMOTE_READS`, so it must not use `call_gdal` or wait for a lock.

    Raises:
        UnreadableBlockError: If the last attempt fails.
    """
    with _enter_environment(file):
        try:
            return _call_with_retries_if_remote(file, read)
        except (*GDAL_ERRORS, ConnectionError) as error:
            (top, bottom), (left, right) = window.toranges()
            raise UnreadableBlockError(
                f"Cannot read columns {left:.0f} to {right:.0f} and rows {top:.0f} to {bottom:.0f} "
                f"of {file}: {_get_cause(error)}."
            ) from error


def read_file_bytes(file: RasterFile, max_bytes: int) -> bytes:
    """Return the first ``max_bytes`` of ``file``, which may be any file that GDAL can access."""
    return call_gdal(file, partial(vsi.read_bytes, get_gdal_path(file), max_bytes))


@contextmanager
def _enter_environment(file: RasterFile) -> Iterator[None]:
    # Listing the directory for each file would take quadratic time. Metadata and sidecars can name
    # further files, so GDAL is allowed to request only the file itself.
    options: dict[str, str | None] = dict(
        _GDAL_OPTIONS, GDAL_DISABLE_READDIR_ON_OPEN="TRUE", CPL_VSIL_CURL_ALLOWED_FILENAME="none"
    )
    if not (isinstance(file, RasterAsset) and file.is_trusted):
        options |= build_anonymous_options()
    with ExitStack() as stack:
        if not hasenv():  # A nested environment would reset PROJ, which is slow.
            stack.enter_context(rasterio.Env(**_GDAL_OPTIONS))
        if isinstance(file, RasterAsset) and file.is_remote:
            stack.enter_context(capture_library_logs())
            options |= build_network_options()
            if file.driver == "WMS":  # That driver detects a truncated tile with either decoder.
                options["GDAL_PNG_WHOLE_IMAGE_OPTIM"] = "YES"
            allowed_path = file.network_path.value if file.network_path else None
            options["CPL_VSIL_CURL_ALLOWED_FILENAME"] = allowed_path
            if file.network_path in (None, file.gdal_path):  # Request no sidecars.
                options["GDAL_DISABLE_READDIR_ON_OPEN"] = "EMPTY_DIR"
        stack.enter_context(vsi.set_thread_options(options))
        vsi.reset_last_error()
        yield


def _call_with_retries_if_remote[T](file: RasterFile, function: Callable[[], T]) -> T:
    if isinstance(file, RasterAsset) and file.is_remote:
        return call_with_retries(file, function)
    return function()


def _get_cause(error: BaseException) -> str:
    return str(error.__cause__ or error).rstrip(".")


def _validate_dataset(file: RasterFile, dataset: Dataset) -> None:
    if not dataset.count or "complex" in dataset.dtypes[0]:
        raise RasterError(f"{file} has no real-valued bands. Pass an optical image.")
    if len(set(dataset.dtypes[:3])) > 1:
        raise RasterError(
            f"{file} has bands of different data types ({', '.join(dataset.dtypes[:3])}). Convert "
            "it with gdal_translate -ot."
        )
    pixel_bytes = dataset.count * np.dtype(dataset.dtypes[0]).itemsize
    if (block_bytes := np.prod(dataset.block_shapes[0]) * pixel_bytes) > MAX_BLOCK_BYTES:
        raise RasterError(
            f"{file} is stored in blocks of {block_bytes >> 20:,} MB, over the limit of "
            f"{MAX_BLOCK_BYTES >> 20:,} MB. Convert it with gdal_translate -of COG."
        )
