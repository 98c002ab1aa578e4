"""A bounded set of open datasets, which several threads share."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np
import rasterio
from rasterio.windows import Window

from mmgdv.raster.files import RasterFile
from mmgdv.raster.io import Dataset, open_with_allowed_drivers, read_pixels
from mmgdv.raster.mosaic import FileHeader
from mmgdv.raster.network import MAX_REMOTE_READS

MAX_OPEN_DATASETS = 128  # half of macOS's default limit on open files
_MIN_CACHE_BYTES, _MAX_CACHE_BYTES = 128 << 20, 800 << 20


@dataclass
class _Handle:
    dataset: Dataset | None = None
    lock: threading.Lock = field(default_factory=threading.Lock)


class DatasetPool:
    """Opens datasets on demand, and closes the least recently used. A pickled copy is empty.

    GDAL caches decoded blocks for each handle, so keeping one open avoids fetching them again.
    """

    def __init__(self) -> None:
        # rasterio closes an evicted dataset when its last reader releases it.
        self._get_handle = lru_cache(MAX_OPEN_DATASETS)(_create_handle)

    def __reduce__(self) -> tuple[Any, ...]:
        return DatasetPool, ()

    def read[T](
        self, header: FileHeader, handle_index: int, window: Window, read: Callable[[Dataset], T]
    ) -> T:
        """Call ``read`` with exclusive access to one of the file's handles.

        Raises:
            RasterError: If the file cannot be opened or read. The message names ``window``.
        """
        handle = self._get_handle(header.file, handle_index)
        # Parsing a GeoTIFF's CRS takes most of the time of opening it.
        options = dict(GEOREF_SOURCES="PAM") if header.driver == "GTiff" else {}

        def open_and_read() -> T:
            # A failed read can leave partly decoded blocks in GDAL's cache, which a retry would
            # return as valid, so the dataset is kept only on success.
            dataset = handle.dataset or open_with_allowed_drivers(header.file, **options)
            handle.dataset = None
            result = read(dataset)
            handle.dataset = dataset
            return result

        with handle.lock:
            return read_pixels(header.file, window, open_and_read)

    def close(self) -> None:
        """Close all datasets. A later read opens them again."""
        self._get_handle.cache_clear()


def configure_block_cache(cache_bytes: float) -> Any:
    """Return a context in which GDAL's block cache has about this size, for the whole process."""
    return rasterio.Env(GDAL_CACHEMAX=int(np.clip(cache_bytes, _MIN_CACHE_BYTES, _MAX_CACHE_BYTES)))


@contextmanager
def create_reader_threads(thread_count: int = MAX_REMOTE_READS) -> Iterator[ThreadPoolExecutor]:
    """Yield a pool whose threads each start GDAL only once. On exit, pending tasks are dropped."""
    pool = ThreadPoolExecutor(thread_count, initializer=rasterio.env.defenv)
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


def _create_handle(file: RasterFile, handle_index: int) -> _Handle:
    return _Handle()
