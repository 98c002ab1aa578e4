"""Results of the commands that read labelled images or models."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from mmgdv.cli.tables.common import print_table
from mmgdv.cli.tables.dry_run import print_dry_run
from mmgdv.cli.tables.fine_tuning import print_fine_tuning
from mmgdv.utils.logging import logger
from mmgdv.utils.text import format_count, format_list

if TYPE_CHECKING:
    from mmgdv.apis.test import TestResult
    from mmgdv.checkpoint.metadata import ModelInfo
    from mmgdv.datasets.report import DataReport
    from mmgdv.engine.dry_run import DryRunResult
    from mmgdv.engine.train import TrainResult
    from mmgdv.evaluation.metrics import Scores
    from mmgdv.study.runner import StudyResult

_COLUMNS = ("AP", "AP50", "AP50_area", "AP50_voc07", "recall", "precision", "F1")

_HIDDEN_STUDY_COLUMNS = ("AP50_voc07", "precision", "F1", "AP_point")  # to fit the terminal


def print_training(result: TrainResult | DryRunResult) -> None:
    from mmgdv.engine.dry_run import DryRunResult

    if logger.disabled:  # Only rank 0 prints.
        return
    if isinstance(result, DryRunResult):
        print_dry_run(result)
        return
    print(f"Trained {result.epochs:.1f} epochs at {result.images_per_second:.1f} images a second.")
    print("The best checkpoint on val, which chose it:")
    _print_scores(result.val)
    if result.fine_tuning:
        print_fine_tuning(result.fine_tuning)
    print(f"It is {result.checkpoint}; its curves and sample predictions are beside it.")
    if not result.converged:
        print("It has not converged, so it is not fit for use.")


def print_test(result: TestResult) -> None:
    if logger.disabled:
        return
    print(result.scored)
    _print_scores(result)


def print_study(result: StudyResult) -> None:
    if table := result.table:
        visible = [
            n for n, heading in enumerate(table.headings) if heading not in _HIDDEN_STUDY_COLUMNS
        ]
        headings, *rows = ([row[n] for n in visible] for row in (table.headings, *table.rows))
        print_table(headings, rows)
        print(table.note)
    for finding in result.findings:
        print(finding)
    if result.failures:
        print(f"{format_count(len(result.failures), 'job')} failed. The same command tries again.")
    for job, cause in result.failures.items():
        print(f"  {job}: {cause}")
    if result.exported:
        first, last = result.exported[0], result.exported[-1]
        count = format_count(len(result.exported), "data set")
        print(f"Wrote {count}, {first} to {last.name}, each with COCO files and a data.yaml.")
    if result.report:
        print(f"The report is {result.report}; results.csv and the tables are beside it.")


def print_info(info: ModelInfo) -> None:
    values = asdict(info)
    values["val"] = info.val and {key: round(info.val[key], 3) for key in ("AP", "AP50", "F1")}
    values["gflops"] = f"{info.gflops} at {values.pop('gflops_size')} px"
    for key, value in values.items():
        if isinstance(value, dict):
            value = [f"{name} {round(number, 3)}" for name, number in value.items()]
        if isinstance(value, int | float) and key != "seed":
            value = f"{round(value, 4):,}"
        if value not in (None, []):
            print(f"{key:16} {', '.join(value) if isinstance(value, list) else value}")


def print_report(report: DataReport) -> None:
    print(f"{report.data}: {report.format} labels")
    splits = report.splits.values()
    rows: list[tuple[Any, ...]] = [
        ("images", *(split.images for split in splits)),
        ("images with no objects", *(split.empty_images for split in splits)),
        *((f"{name} boxes", *(split.boxes[name] for split in splits)) for name in report.classes),
    ]
    print_table(["", *report.splits], ([name, *(f"{n:,}" for n in row)] for name, *row in rows))
    if report.box_size_px:
        print(
            "Box size: median {1:g} px; nine in ten from {0:g} to {2:g}.".format(
                *report.box_size_px
            )
        )
    resolutions = [
        f"{format_count(image_count, 'image')} {'unknown' if gsd == 'unknown' else f'at {gsd} m'}"
        for gsd, image_count in report.resolutions.items()
    ]
    if resolutions:
        print(f"Resolution: {format_list(resolutions, 8)}.")
    if report.input_size:
        print(f"Training would use an input of {report.input_size} px.")
    for line in (*report.notes, *report.leaks):
        print(line)
    if len(report.splits) > 1 and not report.leaks:
        scenes = "the file names do not show scenes" if report.scenes is None else "nor any scene"
        print(f"The splits share no image; {scenes}.")
    if report.sheet:
        print(f"Contact sheet: {report.sheet}")
    print(
        f"{format_count(len(report.faults), 'validation error')}:"
        if report.faults
        else "No validation errors."
    )
    for error in report.faults:
        print(f"  {error}")


def _print_scores(scores: Scores) -> None:
    named_scores = [*scores.per_class.items(), ("all", scores)]
    visible = named_scores[:1] if len(named_scores) == 2 else named_scores
    rows = ([name, *(f"{getattr(row, key):.3f}" for key in _COLUMNS)] for name, row in visible)
    print_table(["class", *_COLUMNS], rows)
    print(f"AP_point {scores.AP_point:.3f}: by location, over all classes as one.")
    images = format_count(scores.images, "image")
    print(f"{images}; precision and F1 from a score of {scores.threshold:.3f}.")
