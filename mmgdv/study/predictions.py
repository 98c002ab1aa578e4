"""Scoring of the detectors that a study has as files of predictions. They need no job."""

from collections.abc import Sequence
from dataclasses import fields, replace
from pathlib import Path

from mmgdv.datasets.labels import LabelSet, Sample
from mmgdv.errors import ConfigError, DataError
from mmgdv.evaluation.metrics import THRESHOLD_METRIC_NAMES, Evaluation, evaluate_samples
from mmgdv.evaluation.results_reader import read_coco_results
from mmgdv.study.definition import PredictionsSpec, Study
from mmgdv.study.export import ExportedIds
from mmgdv.study.records import JobSummary, build_scores_record
from mmgdv.study.results import ResultRow
from mmgdv.study.splits import Round, StudyData
from mmgdv.utils.text import format_count, format_list


def score_predictions(study: Study, data: StudyData) -> list[ResultRow]:
    """Return a row for each such detector, round and condition. Unknown values are None."""
    detectors = [spec for spec in study.detectors if isinstance(spec, PredictionsSpec)]
    for detector in detectors:
        _validate_files(detector, data.rounds)
    scorer = _RoundScorer(data)
    return [
        row
        for detector in detectors
        for round_ in data.rounds
        for row in scorer.score_round(detector, round_)
    ]


def _validate_files(detector: PredictionsSpec, rounds: Sequence[Round]) -> None:
    """Require a separate, existing file for each round and condition."""
    conditions = list(rounds[0].scoring_labels)
    files = [
        (round_.number, file)
        for round_ in rounds
        for file in [
            *(detector.get_file(round_.number, condition) for condition in conditions),
            *filter(None, [detector.get_val_file(round_.number)]),
        ]
    ]
    if len({file for _, file in files}) < len(files):
        raise ConfigError(
            f"Detector {detector.name!r} needs a separate file for each of "
            f"{format_count(len(rounds), 'round')}, for each condition ({format_list(conditions)}) "
            "and for any `val_predictions`. Put {round} in each path and, for several conditions, "
            "{condition} in `predictions`."
        )
    if missing := [(number, file) for number, file in files if not file.is_file()]:
        numbers = list(dict.fromkeys(number for number, _ in missing))
        raise DataError(
            f"Detector {detector.name!r} lacks the predictions of round {format_list(numbers)}: "
            f"{missing[0][1]} does not exist. Write each round's file, with [] if it has no "
            "detection, or pass a smaller --rounds. --export-splits writes each round's data."
        )


class _RoundScorer:
    """Scores files whose ids are those of `export_rounds`."""

    def __init__(self, data: StudyData) -> None:
        self.ids, self.data = ExportedIds(data), data

    def score_round(self, detector: PredictionsSpec, round_: Round) -> list[ResultRow]:
        threshold = None
        if val_file := detector.get_val_file(round_.number):
            labels = replace(self.data.pool, samples=round_.get_training_samples("val"))
            threshold = self._score_file(val_file, labels, round_, None).scores.threshold
        summary = dict.fromkeys(
            JobSummary.STORED_KEYS.get(f.name, f.name) for f in fields(JobSummary)
        )
        summary.update(detector=detector.name, round=round_.number)
        rows = []
        for condition, labels in round_.scoring_labels.items():
            file = detector.get_file(round_.number, condition)
            scores = build_scores_record(labels, self._score_file(file, labels, round_, threshold))
            if not val_file:  # A threshold that is selected on the scored images would be unfair.
                for record in (scores, *scores["per_class"].values()):
                    record.update(dict.fromkeys(THRESHOLD_METRIC_NAMES))
                scores["threshold"] = None
            rows.append({**summary, "condition": condition, **scores})
        return rows

    def _score_file(
        self, file: Path, labels: LabelSet, round_: Round, threshold: float | None
    ) -> Evaluation:
        scored_images = {sample.image for sample in labels.samples}

        def rename_others(samples: Sequence[Sample]) -> list[Sample]:
            return [self.ids.rename_sample(s) for s in samples if s.image not in scored_images]

        other_splits = {
            f"{name} of round {round_.number}": rename_others(samples)
            for name, samples in round_.splits.items()
        }
        if self.data.test_only:
            other_splits["test_only"] = rename_others(self.data.test_only.samples)
        exported_ids: dict[str, int | str] = {name: n for n, name in enumerate(labels.classes, 1)}
        exported = replace(
            labels,
            samples=list(map(self.ids.rename_sample, labels.samples)),
            category_ids={file: exported_ids, **self.data.pool.category_ids},
        )
        results = read_coco_results(file, exported, other_splits)
        return evaluate_samples(labels, results.detections, threshold)
