"""The interface between jobs and the executors that run them."""

from collections.abc import Callable, Generator, Sequence
from pathlib import Path
from typing import Protocol


class Job(Protocol):
    """A picklable description of one unit of work.

    A job reports its outcome through files, because it may run on another host or outlive the
    command that submitted it. On failure it writes the cause to ``error_file``.
    """

    @property
    def name(self) -> str: ...

    @property
    def error_file(self) -> Path: ...

    @property
    def is_done(self) -> bool: ...


type Executor[JobT: Job] = Callable[[Callable[[JobT], None], Sequence[JobT]], Generator[JobT]]
"""Calls a function on each job, and yields each job when it has succeeded or failed."""


def read_failure_message(job: Job) -> str:
    """Return the reason why a job that has ended is not done."""
    if job.error_file.exists():
        return job.error_file.read_text("utf-8")
    return "The job was terminated: it was cancelled, or it exceeded a time or memory limit."
