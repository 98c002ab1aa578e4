"""Downloading a file from Hugging Face, with a progress bar and a timeout.

The client library retries an unresponsive server for about six minutes, and shows progress only on
a terminal. It therefore runs in a thread that can be abandoned.
"""

import threading
import time
from concurrent.futures import Future, wait
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any, Self

import huggingface_hub
from filelock import FileLock
from huggingface_hub import constants

from mmgdv.utils.logging import logger
from mmgdv.utils.progress import ProgressBar

_MIN_TIMEOUT_SECONDS = 60
_POLL_INTERVAL_SECONDS = 0.2
_CHUNK_BYTES = 1 << 16  # With the library's 10 MiB, a slow connection would appear to be stalled.


def download_hub_file(repository: str, file_name: str) -> Path:
    """Return the path of a file in Hugging Face's cache, after downloading it if it is absent.

    Raises:
        TimeoutError: If no data arrives for a minute, or for ``HF_HUB_DOWNLOAD_TIMEOUT`` seconds
            if that is longer.
    """
    if isinstance(cached := huggingface_hub.try_to_load_from_cache(repository, file_name), str):
        return Path(cached)
    logger.info(f"Downloading {repository} from Hugging Face.")
    constants.DOWNLOAD_CHUNK_SIZE = _CHUNK_BYTES
    counter = _ByteCounter()
    result: Future[str] = Future()

    def download_file() -> None:
        try:
            tqdm_class: Any = partial(_TqdmAdapter, counter)
            file = huggingface_hub.hf_hub_download(repository, file_name, tqdm_class=tqdm_class)
            result.set_result(file)
        except Exception as error:
            result.set_exception(error)

    # The wait for another process's download must not count towards the timeout.
    lock_file = Path(constants.HF_HUB_CACHE, ".locks", f"{repository.replace('/', '--')}.lock")
    with FileLock(lock_file), closing(ProgressBar()) as bar:
        threading.Thread(target=download_file, daemon=True).start()
        _wait_for_download(result, counter, bar)
    return Path(result.result())


class _ByteCounter:
    def __init__(self) -> None:
        self.received, self.total, self.updated_at = 0, 0, time.monotonic()


class _TqdmAdapter:
    """The methods of tqdm that the library calls. Xet creates two bars for one file."""

    def __init__(self, counter: _ByteCounter, total: int | None = None, **_: Any) -> None:
        self._counter, self._received = counter, 0
        counter.total = total or 0

    def update(self, byte_count: int) -> None:
        self._received += byte_count
        self._counter.received = max(self._counter.received, self._received)
        self._counter.updated_at = time.monotonic()

    def set_postfix_str(self, *_: Any, **__: Any) -> None:
        """Ignore the library's speed estimate."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        pass


def _wait_for_download(result: Future[str], counter: _ByteCounter, bar: ProgressBar) -> None:
    timeout = max(_MIN_TIMEOUT_SECONDS, constants.HF_HUB_DOWNLOAD_TIMEOUT)
    counter.updated_at = time.monotonic()
    while not wait([result], _POLL_INTERVAL_SECONDS).done:
        if time.monotonic() - counter.updated_at > timeout:
            raise TimeoutError(
                f"no data arrived for {timeout:g} s; HF_HUB_DOWNLOAD_TIMEOUT raises this timeout"
            )
        if counter.total:
            status = f"Downloaded {counter.received / 1e6:.1f} of {counter.total / 1e6:.1f} MB"
            bar.update(min(1, counter.received / counter.total), status)
        else:
            bar.update(0, "Waiting for Hugging Face to respond")
