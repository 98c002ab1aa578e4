"""The progress directory, and its journals: append-only files with one JSON record per line."""

import json
import os
import shutil
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO

from mmgdv.errors import MMGDVError
from mmgdv.utils.fileio import lock_directory, wrap_write_errors

COMPLETE_BLOCKS_SUFFIX = ".blocks.jsonl"
INCOMPLETE_BLOCKS_SUFFIX = ".incomplete.jsonl"
SLURM_SUBDIRECTORY = "slurm"
_SYNC_INTERVAL_SECONDS = 10


class Journal:
    """A thread-safe writer of records. The file is created for the first record.

    A record survives a kill as soon as it is appended, and a power failure after the next sync.
    """

    def __init__(self, file: Path) -> None:
        self._file, self._lock, self._synced_at = file, threading.Lock(), time.monotonic()
        self._stream: BinaryIO | None = None

    def append(self, key: str, value: object) -> None:
        # The leading line break ends any record that an earlier process left incomplete.
        line = f"\n{json.dumps([key, value])}".encode()
        with self._lock, wrap_write_errors(self._file):
            stream = self._stream = self._stream or self._file.open("ab")
            stream.write(line)
            stream.flush()
            if time.monotonic() - self._synced_at > _SYNC_INTERVAL_SECONDS:
                os.fsync(stream.fileno())
                self._synced_at = time.monotonic()

    def close(self) -> None:
        if self._stream:
            with wrap_write_errors(self._file):
                self._stream.close()


def iter_records(files: Iterable[Path]) -> Iterator[tuple[str, Any]]:
    """Yield the key and the value of each complete record in the journals that exist."""
    for file in filter(Path.exists, files):
        with file.open("rb") as stream:
            for line in stream:
                with suppress(ValueError):
                    key, value = json.loads(line)
                    yield key, value


def list_block_journals(directory: Path) -> list[Path]:
    return sorted(directory.glob(f"*{COMPLETE_BLOCKS_SUFFIX}"))


@contextmanager
def open_progress_directory(out: Path | None) -> Iterator[Path]:
    """Lock and yield a hidden directory beside ``out``, or a temporary one if ``out`` is None.

    After an error, it is removed unless it contains a block's result or Slurm's files.
    """
    with TemporaryDirectory() as temp_name:
        directory = out.absolute().with_name(f".{out.name}.progress") if out else Path(temp_name)
        with lock_directory(directory, "--out"):
            try:
                yield directory
            except MMGDVError:
                if not (
                    list_block_journals(directory) or (directory / SLURM_SUBDIRECTORY).exists()
                ):
                    shutil.rmtree(directory, ignore_errors=True)
                raise
