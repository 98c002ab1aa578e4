"""The comparison that ``train`` prints after fine-tuning."""

from typing import TYPE_CHECKING

from mmgdv.cli.tables.common import print_table

if TYPE_CHECKING:
    from mmgdv.evaluation.fine_tuning_report import FineTuningReport

_COLUMNS = ("threshold", "recall", "precision", "F1", "AP_point")


def print_fine_tuning(report: FineTuningReport) -> None:
    models = {
        "before": report.initial,
        "before, recalibrated": report.recalibrated,
        "after": report.fine_tuned,
    }
    rows = (
        [name, *(f"{getattr(scores, column):.3f}" for column in _COLUMNS)]
        for name, scores in models.items()
        if scores
    )
    print("Before and after fine-tuning, by location on val:")
    print_table(["", *_COLUMNS], rows)
    if report.kept_initial_weights and report.fine_tuned:
        print("The initial weights were better, so they are kept, with the recalibrated threshold.")
