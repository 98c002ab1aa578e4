"""Atomic writes, directory locks and validation of output paths."""

import hashlib
import json
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from mmgdv.errors import OutputError

StrPath = str | os.PathLike[str]


@contextmanager
def wrap_write_errors(path: Path) -> Iterator[None]:
    """Convert an ``OSError``, such as a full disk, to an `OutputError` that names ``path``."""
    try:
        yield
    except OSError as error:
        raise OutputError(
            f"Cannot write {path}: {error.strerror or error}. Free space or change the path."
        ) from error


@contextmanager
def stage_file(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which is synced and renamed to ``path`` on success."""
    if path.exists() and not path.is_file():
        raise OutputError(f"Cannot write {path}: it is a directory or a device. Name a file.")
    with wrap_write_errors(path):
        path = path.resolve()  # Write through a symbolic link.
        partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield partial
            with partial.open("r+b") as file:
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


@contextmanager
def open_atomic(path: Path) -> Iterator[BinaryIO]:
    with stage_file(path) as partial, partial.open("w+b") as file:
        yield file


@contextmanager
def stage_directory(path: Path, option: str = "--out") -> Iterator[Path]:
    """Yield a temporary directory, whose content moves to the empty ``path`` on success."""
    with wrap_write_errors(path):
        if path.exists() and (not path.is_dir() or any(path.iterdir())):
            raise OutputError(
                f"{path} exists, and is not an empty directory. Choose another {option}."
            )
        _require_writable(path)
        path = path.resolve()
        partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
        path.parent.mkdir(parents=True, exist_ok=True)
        _remove_stale_partials(path)
        partial.mkdir()
        try:
            with lock_directory(partial, option):
                yield partial
            (partial / ".lock").unlink(missing_ok=True)
            if path.exists():  # Keep the inode: it may be a shell's working directory.
                for part in sorted(partial.iterdir()):
                    shutil.move(part, path)
            else:
                partial.rename(path)
        finally:
            shutil.rmtree(partial, ignore_errors=True)


def _remove_stale_partials(path: Path) -> None:
    """Remove the partial directories of killed runs. A running process holds its lock."""
    pattern = re.compile(rf"\.{re.escape(path.name)}\.\d+\.partial")
    for partial in [
        sibling for sibling in path.parent.iterdir() if pattern.fullmatch(sibling.name)
    ]:
        with suppress(OutputError):
            with lock_directory(partial):
                pass
            shutil.rmtree(partial, ignore_errors=True)


@contextmanager
def lock_directory(directory: Path, option: str = "--work-dir") -> Iterator[None]:
    """Create and lock ``directory``. The operating system releases a dead process's lock."""
    from filelock import FileLock, Timeout

    lock = FileLock(directory / ".lock", blocking=False)
    with wrap_write_errors(directory):
        directory.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except Timeout:
            raise OutputError(
                f"Another run is using {directory}. Wait for it, or choose another {option}."
            ) from None
    try:
        for partial in filter(Path.is_file, directory.glob(".*.[0-9]*.partial")):  # left by a kill
            partial.unlink()
        yield
    finally:
        lock.release()


def write_text(path: Path, text: str) -> None:
    with open_atomic(path) as file:
        file.write(text.encode(errors="backslashreplace"))


def write_json(path: Path, value: object, indent: int | None = 2) -> None:
    write_text(path, json.dumps(value, indent=indent) + "\n")


def is_within(path: Path, directory: Path) -> bool:
    return path.resolve().is_relative_to(directory.resolve())


def validate_output_paths(inputs: list[Path], *outputs: StrPath | None) -> None:
    """Reject outputs that equal or lie inside an input, coincide, or are not writable.

    Call it before the work starts.

    """
    output_paths = [Path(output) for output in outputs if output is not None]
    reserved = {path.resolve(): path for path in inputs} if output_paths else {}
    for output in output_paths:
        resolved = output.resolve()
        if conflict := next(
            (reserved[path] for path in (resolved, *resolved.parents) if path in reserved), None
        ):
            raise OutputError(
                f"{output} would be written into {conflict}, which is an input or another output. "
                "Choose another path."
            )
        reserved[resolved] = output
        _require_writable(output)


def _require_writable(output: Path) -> None:
    resolved = output.resolve()
    parent = next(filter(os.path.isdir, (resolved, *resolved.parents)))
    if not os.access(parent, os.W_OK):
        raise OutputError(f"Cannot write {output}: {parent} is read-only. Choose another path.")


def reject_existing(*outputs: Path, overwrite: bool) -> None:
    if not overwrite and (existing := next(filter(os.path.lexists, outputs), None)):
        raise OutputError(f"{existing} exists. Choose another --out, or pass --overwrite.")


def compute_file_digest(file: Path) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()[:16]
