"""The tables of a study's report."""

from collections.abc import Sequence
from math import isfinite
from pathlib import PurePath
from statistics import fmean, stdev

from mmgdv.evaluation.metrics import METRIC_NAMES
from mmgdv.study.findings import describe_comparison
from mmgdv.study.published_scores import read_published_scores
from mmgdv.study.results import CollectedResults, ResultRow, RowsByDetector
from mmgdv.study.statistics import CONFIDENCE_LEVEL
from mmgdv.utils.text import format_count
from mmgdv.visualization.text_table import EMPTY_CELL, TextTable


def build_condition_tables(results: CollectedResults, condition: str) -> list[TextTable]:
    """Return the non-empty tables of scores, per-class scores and paired differences."""
    tables = (
        _build_score_table(results, condition),
        _build_class_table(results.group_by_detector(condition), condition),
        _build_difference_table(results, condition),
    )
    return [table for table in tables if table and table.rows]


def build_overview_tables(results: CollectedResults) -> list[TextTable]:
    """Return the means by condition, if there are several conditions, and the training table."""
    by_condition = {name: results.group_by_detector(name) for name in results.conditions}
    by_condition = {name: groups for name, groups in by_condition.items() if groups}
    detectors = {name: rows for groups in by_condition.values() for name, rows in groups.items()}
    trained = {name: rows for name, rows in detectors.items() if rows[0]["config"]}
    tables = [_build_training_table(trained)] if trained else []
    if len(by_condition) > 1:
        tables.insert(0, _build_means_table(by_condition, detectors, results.study.metrics[0]))
    return tables


def _format_mean_std(values: Sequence[float], digits: int = 3) -> str:
    """Format the mean and, for more than one value, the sample standard deviation."""
    if not values:
        return EMPTY_CELL
    deviation = f" ± {stdev(values):.{digits}f}" if len(values) > 1 else ""
    return f"{fmean(values):.{digits}f}{deviation}"


def _format_metric(rows: Sequence[ResultRow], metric: str, digits: int = 3) -> str:
    """Return an empty cell if ``metric`` is unknown, or a release that lacked it scored a round."""
    is_complete = all(row.get(metric) is not None for row in rows)
    return _format_mean_std([row[metric] for row in rows], digits) if is_complete else EMPTY_CELL


def _format_detector(row: ResultRow) -> str:
    return row["detector"] + (" (stand-in)" if "stand-in" in (row["note"] or "") else "")


def _build_score_table(results: CollectedResults, condition: str) -> TextTable:
    groups = results.group_by_detector(condition)
    published = read_published_scores(results.data.dataset_name, results.study, condition)
    published = {heading: column for heading, column in published.items() if column.keys() & groups}
    cells = [
        [
            _format_detector(rows[0]),
            str(len(rows)),
            *(_format_metric(rows, metric) for metric in METRIC_NAMES),
            _format_metric(rows, "images_per_second", digits=1),
            *(column.get(name, EMPTY_CELL) for column in published.values()),
        ]
        for name, rows in groups.items()
    ]
    headings = ["Detector", "Rounds", *METRIC_NAMES, "Images/s", *published]
    note = "Mean ± standard deviation over the rounds."
    if published:
        note += " Published scores are the paper's, on its own splits; they were not measured here."
    return TextTable(f"Scores: {condition}", headings, cells, note)


def _build_class_table(groups: RowsByDetector, condition: str) -> TextTable | None:
    def format_class(rows: list[ResultRow], name: str) -> str:
        scores = [row["per_class"][name]["AP50"] for row in rows if name in row["per_class"]]
        return _format_mean_std(scores)

    classes = sorted(
        {name for rows in groups.values() for row in rows for name in row["per_class"]}
    )
    if len(classes) < 2:
        return None
    cells = [
        [_format_detector(rows[0]), *(format_class(rows, name) for name in classes)]
        for rows in groups.values()
    ]
    note = "Over the rounds whose images contain the class."
    return TextTable(f"AP50 by class: {condition}", ["Detector", *classes], cells, note)


def _build_difference_table(results: CollectedResults, condition: str) -> TextTable:
    cells = []
    for comparison in results.compare_detectors(condition):
        mean, low, high = comparison.interval
        bounds = f"{low:+.3f} to {high:+.3f}" if isfinite(low) else EMPTY_CELL
        pair = f"{comparison.first} less {comparison.second}"
        finding = describe_comparison(comparison)
        cells.append([pair, comparison.metric, f"{mean:+.3f}", bounds, finding])
    note = (
        f"Paired by round. The {CONFIDENCE_LEVEL:.0%} confidence level is simultaneous over the "
        f"{format_count(len(cells), 'interval')} of this table (Bonferroni), and corrected for "
        "overlapping splits (Nadeau-Bengio)."
    )
    headings = ["Pair", "Score", "Difference", "Interval", "Finding"]
    return TextTable(f"Differences: {condition}", headings, cells, note)


def _build_means_table(
    by_condition: dict[str, RowsByDetector], detectors: RowsByDetector, metric: str
) -> TextTable:
    cells = [
        [
            condition,
            *(_format_metric(groups.get(name, []), metric) for name in detectors),
            *(
                f"{fmean(fmean(row[key] for row in rows) for rows in groups.values()):.3f}"
                for key in (metric, "recall")
            ),
        ]
        for condition, groups in by_condition.items()
    ]
    names = [_format_detector(rows[0]) for rows in detectors.values()]
    return TextTable(f"{metric} by condition", ["Condition", *names, "All", "Recall of all"], cells)


def _build_training_table(groups: RowsByDetector) -> TextTable:
    cells = [
        [
            _format_detector(first),
            first["config"],
            PurePath(first["first_weights"] or "none").name,
            f"{fmean(row['epochs'] for row in rows):.1f}",
            f"{fmean(row['train_seconds'] for row in rows) / 60:.1f}",
            str(first["input_size"]),
            *(f"{first[key] / 1e6:.2f}" for key in ("params", "params_deployed")),
            f"{first['gflops']:.1f}",
            f"{first['file_bytes'] / 1e6:.1f}",
        ]
        for rows in groups.values()
        for first in rows[:1]
    ]
    headings = ["Detector", "Config", "First weights", "Epochs", "Minutes", "Input px"]
    headings += ["M parameters", "Deployed", "GFLOPs", "File MB"]
    config_notes = dict.fromkeys(rows[0]["note"] for rows in groups.values() if rows[0]["note"])
    note = " ".join(["GFLOPs are those of the deployed model at its input size.", *config_notes])
    return TextTable("Training and size", headings, cells, note)
