"""The scores of a study's finished jobs, and paired comparisons of its detectors."""

import csv
import io
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import fmean
from typing import Any, NamedTuple

from mmgdv.evaluation.metrics import METRIC_NAMES
from mmgdv.study.definition import Study
from mmgdv.study.jobs import StudyJob
from mmgdv.study.records import read_record
from mmgdv.study.splits import StudyData
from mmgdv.study.statistics import ConfidenceInterval, compute_paired_interval

ResultRow = dict[str, Any]
"""The keys of ``job.json``, ``condition``, and the keys of that condition's scores file.

It is a dict because `StudyResult.rows` exposes it, and because its keys depend on the release.
A detector that is provided as predictions has None for each value that is unknown.
"""
RowsByDetector = dict[str, list[ResultRow]]


class Comparison(NamedTuple):
    """The score of detector ``first`` minus that of ``second``, over ``round_count`` rounds."""

    metric: str
    first: str
    second: str
    round_count: int
    interval: ConfidenceInterval


@dataclass(frozen=True)
class CollectedResults:
    """The input of a report: a study, its data, and the outcome of each job."""

    study: Study
    data: StudyData
    rows: list[ResultRow]
    failures: dict[str, str]

    @property
    def conditions(self) -> list[str]:
        return list(self.data.rounds[0].scoring_labels)

    def group_by_detector(self, condition: str) -> RowsByDetector:
        """Return the rows of each detector that has any in ``condition``, in the study's order."""
        groups: RowsByDetector = {detector.name: [] for detector in self.study.detectors}
        for row in self.rows:
            if row["condition"] == condition:
                groups[row["detector"]].append(row)
        return {name: rows for name, rows in groups.items() if rows}

    def compare_detectors(self, condition: str) -> list[Comparison]:
        """Compare each detector with the baseline or, if there is none, with every other one.

        A pair is compared on the rounds that both have finished. Rounds with the same test images
        are averaged into one observation.
        """
        rows_by_round = {
            name: {row["round"]: row for row in rows}
            for name, rows in self.group_by_detector(condition).items()
        }
        baseline, metrics, rounds = self.study.baseline, self.study.metrics, self.data.rounds
        pairs = list(combinations(rows_by_round, 2))
        if baseline in rows_by_round:
            pairs = [(name, baseline) for name in rows_by_round if name != baseline]
        ratio = fmean(len(round_.splits["test"]) / len(round_.splits["train"]) for round_ in rounds)
        comparisons = []
        for first, second in pairs:
            by_test_set = defaultdict(list)
            for number in sorted(rows_by_round[first].keys() & rows_by_round[second]):
                row_pair = rows_by_round[first][number], rows_by_round[second][number]
                by_test_set[rounds[number - 1].test_keys].append(row_pair)
            for metric in metrics if by_test_set else ():
                differences = [
                    fmean(left[metric] - right[metric] for left, right in row_pairs)
                    for row_pairs in by_test_set.values()
                ]
                interval = compute_paired_interval(differences, ratio, len(pairs) * len(metrics))
                comparisons.append(Comparison(metric, first, second, len(differences), interval))
        return comparisons

    def to_csv(self) -> str:
        """Format the rows. Class names and notes get a prefix, so no cell can be a formula."""
        keys = ["detector", "round", "condition", *METRIC_NAMES, "threshold", "images"]
        keys += ["images_per_second", "epochs", "train_seconds", "seed"]
        classes = list(dict.fromkeys(name for row in self.rows for name in row["per_class"]))
        class_keys = [(metric, name) for metric in ("AP", "AP50") for name in classes]
        writer = csv.writer(text := io.StringIO(), lineterminator="\n")
        writer.writerow([*keys, *(f"{metric}/{name}" for metric, name in class_keys), "note"])
        for row in self.rows:
            per_class = (row["per_class"].get(name, {}).get(metric) for metric, name in class_keys)
            note = row["note"] and f"Note: {row['note']}"
            writer.writerow([*map(row.get, keys), *per_class, note])
        return text.getvalue()


def read_rows(
    study: Study, jobs: Sequence[StudyJob], prediction_rows: Sequence[ResultRow] = ()
) -> list[ResultRow]:
    """Return the rows of all jobs and ``prediction_rows``, ordered by detector and then round."""
    names = [detector.name for detector in study.detectors]
    rows = [*(row for job in jobs for row in read_job_rows(job)), *prediction_rows]
    return sorted(rows, key=lambda row: names.index(row["detector"]))


def read_job_rows(job: StudyJob) -> list[ResultRow]:
    """Read one row for each condition that ``job`` has scored."""
    if not (job.summary_file.exists() and (summary := read_record(job.summary_file))):
        return []
    return [
        {**summary, "condition": condition, **read_record(task.scores_file)}
        for condition, task in job.scoring_tasks.items()
        if task.scores_file.exists()
    ]
