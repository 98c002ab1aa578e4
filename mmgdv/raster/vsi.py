"""Bindings to the functions of GDAL's virtual file systems (VSI) that rasterio does not expose."""

import ctypes
import ctypes.util
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from ctypes import POINTER, c_char_p, c_int, c_size_t, c_uint64, c_void_p
from functools import cache
from pathlib import Path
from typing import Any

from rasterio.errors import RasterioIOError

_STRING_LIST = POINTER(c_char_p)
_SIGNATURES: dict[str, tuple[Any, ...]] = dict(  # the result type, then the argument types
    CPLErrorReset=(None,),
    CPLGetLastErrorMsg=(c_char_p,),
    CPLGetThreadLocalConfigOption=(c_char_p, c_char_p, c_char_p),
    CPLSetThreadLocalConfigOption=(None, c_char_p, c_char_p),
    CSLDestroy=(None, _STRING_LIST),
    VSIErrorReset=(None,),
    VSIFCloseL=(c_int, c_void_p),
    VSIFOpenExL=(c_void_p, c_char_p, c_char_p, c_int),
    VSIFReadL=(c_size_t, c_void_p, c_size_t, c_size_t, c_void_p),
    VSIFSeekL=(c_int, c_void_p, c_uint64, c_int),
    VSIFTellL=(c_uint64, c_void_p),
    VSIGetFileMetadata=(_STRING_LIST, c_char_p, c_char_p, _STRING_LIST),
    VSIGetLastErrorMsg=(c_char_p,),
    VSIReadDirRecursive=(_STRING_LIST, c_char_p),
)


@cache
def _load_gdal() -> ctypes.CDLL:
    """Return the GDAL library that rasterio has loaded. pyogrio's wheel has a separate one."""
    paths = [path for path in ctypes.util.dllist() if re.match(r"(lib)?gdal\b", Path(path).name)]
    gdal = ctypes.CDLL(max(paths, key=lambda path: "rasterio" in Path(path).parent.as_posix()))
    for name, (result_type, *argument_types) in _SIGNATURES.items():
        function = getattr(gdal, name)
        function.restype, function.argtypes = result_type, argument_types
    return gdal


@contextmanager
def set_thread_options(options: Mapping[str, str | None]) -> Iterator[None]:
    """Set GDAL's configuration options for this thread. None removes an outer context's value.

    In the main thread, ``rasterio.Env`` would also change the options of all other threads.
    """
    gdal, previous_values = _load_gdal(), {}
    for name, value in options.items():
        key = name.encode()
        previous_values[key] = gdal.CPLGetThreadLocalConfigOption(key, None)
        gdal.CPLSetThreadLocalConfigOption(key, None if value is None else os.fsencode(value))
    try:
        yield
    finally:
        for key, previous_value in previous_values.items():
            gdal.CPLSetThreadLocalConfigOption(key, previous_value)


def reset_last_error() -> None:
    """Clear this thread's last GDAL error, which rasterio would raise again for another call."""
    _load_gdal().CPLErrorReset()
    _load_gdal().VSIErrorReset()


def read_bytes(path: str, max_bytes: int) -> bytes:
    """Return the first ``max_bytes`` of a file, or all of a shorter file."""
    gdal = _load_gdal()
    with _open_file(path) as (handle, size):
        buffer = ctypes.create_string_buffer(min(size, max_bytes))
        if gdal.VSIFReadL(buffer, 1, len(buffer), handle) < len(buffer):
            raise RasterioIOError(os.fsdecode(gdal.CPLGetLastErrorMsg()) or "the file is truncated")
    return buffer.raw


def read_size(path: str) -> int:
    with _open_file(path) as (_, size):
        return size


def read_headers(path: str) -> dict[str, str]:
    """Return the HTTP response headers of a remote file, by lowercase name."""
    lines = _convert_string_list(_load_gdal().VSIGetFileMetadata(path.encode(), b"HEADERS", None))
    return {name.lower(): value for name, _, value in (line.partition("=") for line in lines)}


def list_files(directory: str) -> list[str]:
    """Return the relative paths of all files under ``directory``; none if it cannot be listed."""
    paths = _convert_string_list(_load_gdal().VSIReadDirRecursive(os.fsencode(directory)))
    return [path for path in paths if not path.endswith("/")]


@contextmanager
def _open_file(path: str) -> Iterator[tuple[int, int]]:
    """Yield the handle and the size of a file."""
    gdal = _load_gdal()
    reset_last_error()
    if not (handle := gdal.VSIFOpenExL(os.fsencode(path), b"rb", True)):
        message = gdal.VSIGetLastErrorMsg() or gdal.CPLGetLastErrorMsg()
        raise RasterioIOError(os.fsdecode(message) or "No such file or directory")
    try:
        gdal.VSIFSeekL(handle, 0, os.SEEK_END)
        size = gdal.VSIFTellL(handle)
        gdal.VSIFSeekL(handle, 0, os.SEEK_SET)
        yield handle, size
    finally:
        gdal.VSIFCloseL(handle)


def _convert_string_list(string_list: Any) -> list[str]:
    """Copy and free a null-terminated list of C strings."""
    strings: list[str] = []
    while string_list and (string := string_list[len(strings)]) is not None:
        strings.append(os.fsdecode(string))
    _load_gdal().CSLDestroy(string_list)
    return strings
