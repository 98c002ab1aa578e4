"""Progress bars, on standard error."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from datetime import timedelta

from mmgdv.utils.logging import console, logger

_LOG_INTERVAL_SECONDS = 30


class ProgressBar:
    """A progress bar, shown until it is closed. Without a terminal, it logs a line periodically."""

    def __init__(self) -> None:
        from rich.progress import BarColumn, Progress, TextColumn

        columns = BarColumn(20), TextColumn("{task.description}", markup=False)
        self._bar = Progress(*columns, console=console, transient=True)
        self._task, self._logged_at = self._bar.add_task("", total=1), time.monotonic()
        if console.is_terminal and logger.isEnabledFor(logging.INFO):
            self._bar.start()

    def update(self, fraction: float, status: str, always_log: bool = False) -> None:
        """Show ``fraction`` (0 to 1) and ``status``. ``always_log`` also logs them as a line."""
        line, now = f"{fraction:4.0%}  {status}", time.monotonic()
        self._bar.update(self._task, completed=fraction, description=line)
        if always_log or (
            not console.is_terminal and now - self._logged_at >= _LOG_INTERVAL_SECONDS
        ):
            logger.info(line)
            self._logged_at = now

    def close(self) -> None:
        if console.is_terminal:
            self._bar.stop()


@contextmanager
def show_progress(label: str, step_count: int) -> Iterator[Callable[[], None]]:
    """Yield a function to call after each step."""
    completed_count, start_time = 0, time.monotonic()

    def advance() -> None:
        nonlocal completed_count
        completed_count += 1
        fraction = completed_count / step_count
        bar.update(fraction, f"{label}, {estimate_remaining_time(start_time, fraction)} left")

    with closing(ProgressBar()) as bar:
        yield advance


def estimate_remaining_time(start_time: float, fraction: float) -> timedelta:
    """Extrapolate from the ``fraction`` completed since ``start_time`` (``time.monotonic``)."""
    return timedelta(seconds=round((time.monotonic() - start_time) * (1 / fraction - 1)))
