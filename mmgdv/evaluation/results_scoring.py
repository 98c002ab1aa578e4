"""Scoring of one file of COCO results on a split of a data set."""

from pathlib import Path

from mmgdv.datasets.labels import LabelSet, get_predefined_splits
from mmgdv.datasets.splitting.evaluation_samples import select_evaluation_samples
from mmgdv.datasets.validation import validate_selection
from mmgdv.evaluation.metrics import Evaluation, evaluate_samples
from mmgdv.evaluation.results_reader import read_coco_results
from mmgdv.utils.text import format_count


def score_results_file(
    file: Path, labels: LabelSet, split: str | None, threshold: float | None, skip_bad: bool
) -> tuple[Evaluation, str]:
    """Reduce ``labels`` to ``split``; return the evaluation, and sentences that describe it."""
    samples, description = select_evaluation_samples(labels, {}, split)
    scored_images = {sample.image for sample in samples}
    other_splits = {
        name: [sample for sample in split_samples if sample.image not in scored_images]
        for name, split_samples in get_predefined_splits(labels).items()
    }
    validate_selection(labels, samples, skip_bad)
    sources = dict.fromkeys(sample.source for sample in labels.samples)
    labels.category_ids = {key: ids for key, ids in labels.category_ids.items() if key in sources}
    detections, class_scheme = read_coco_results(file, labels, other_splits)
    if class_scheme and len(labels.classes) > 1:
        description += f" It is assumed that {class_scheme}."
    if empty_count := detections.count([]):
        description += f" {file.name} has no detection in {format_count(empty_count, 'image')}."
    if threshold is None:
        description += (
            " The threshold is the best one for these images, so precision and F1 are optimistic;"
            " set it with --threshold."
        )
    return evaluate_samples(labels, detections, threshold), description
