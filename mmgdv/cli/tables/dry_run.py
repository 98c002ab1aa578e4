"""The result of ``train --dry-run``."""

from typing import TYPE_CHECKING

from mmgdv.cli.tables.common import print_table
from mmgdv.utils.text import format_count

if TYPE_CHECKING:
    from mmgdv.engine.dry_run import DryRunResult


def print_dry_run(result: DryRunResult) -> None:
    estimate = result.estimate
    rows = (
        [key, ", ".join(value) if isinstance(value, tuple) else str(value)]
        for key, value in result.settings.items()
    )
    print_table(["Setting", "Value"], rows)
    epochs = format_count(round(estimate.epochs), "epoch")
    print(
        f"Estimated time: {_format_duration(estimate.total_seconds)} for {epochs}, at "
        f"{estimate.step_seconds:.2g} s per batch on {estimate.device}."
    )
    if result.completed_fraction:
        remaining_seconds = (1 - result.completed_fraction) * estimate.total_seconds
        print(f"The resumed run has {_format_duration(remaining_seconds)} left.")
    print("This was a dry run, so nothing was written.")


def _format_duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 90 * 60 else f"{seconds / 3600:,.1f} h"
