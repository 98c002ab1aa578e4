"""Figures of a training run: its curves, and predictions on sample images."""

import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mmgdv.datasets.labels import Sample
from mmgdv.evaluation.metrics import Evaluation
from mmgdv.utils.overwrite import PREDICTIONS_FIGURE_TAG
from mmgdv.utils.text import replace_surrogates
from mmgdv.visualization import sample_grid

Rows = Sequence[Mapping[str, float]]


def plot_training_curves(
    losses: Rows,
    validations: Rows,
    best_evaluation: Evaluation,
    classes: Sequence[str],
    title: str,
    file: Path,
) -> None:
    """Plot the losses and validation APs by epoch, and the best checkpoint's PR curves.

    Args:
        losses: One row per epoch, with the key ``epoch`` and one key per loss.
        validations: One row per validation, with the keys ``epoch``, ``AP50`` and ``AP``.
    """
    with sample_grid.use_plain_text():
        figure = Figure((12, 4))
        figure.subplots_adjust(0.05, 0.12, 0.985, 0.84, 0.2)
        figure.suptitle(replace_surrogates(title), fontsize=11)
        loss_axes, ap_axes, pr_axes = figure.subplots(1, 3)
        _plot_by_epoch(loss_axes, losses, _list_loss_names(losses))
        loss_axes.set(title="Training loss", ylim=(0, None))
        _plot_by_epoch(ap_axes, validations, ["AP50", "AP"])
        ap_axes.set(title="AP on val", ylim=(0, 1.02))
        _plot_precision_recall(pr_axes, best_evaluation, classes)
        for axes in figure.axes:
            axes.grid(alpha=0.3)
        sample_grid.save_figure(figure, file)


def plot_predictions(
    samples: Sequence[Sample],
    evaluation: Evaluation,
    classes: Sequence[str],
    title: str,
    file: Path,
) -> None:
    """Plot up to six ``samples``, each with its ground truth beside its detections."""
    threshold = evaluation.scores.threshold
    panels = []
    for index in sample_grid.select_sample_indices(samples, 6):
        sample = samples[index]
        boxes = (box for box in evaluation.detections[index] if box.score >= threshold)
        detections = [
            sample_grid.BoxOverlay(box.xyxy, box.label, f"{box.score:.2f}") for box in boxes
        ]
        ground_truth = sample_grid.make_ground_truth_overlays(sample, classes)
        panels.append(sample_grid.Panel(sample, f"Ground truth: {sample.image.name}", ground_truth))
        panels.append(sample_grid.Panel(sample, f"Predicted, score ≥ {threshold:.2f}", detections))
    sample_grid.draw_sample_grid(panels, classes, title, file, PREDICTIONS_FIGURE_TAG)


def _list_loss_names(losses: Rows) -> list[str]:
    """Return the loss keys, except those of DETR's intermediate decoder layers (``d0.`` etc.)."""
    names = dict.fromkeys(name for row in losses for name in row)
    return [name for name in names if "loss_" in name and not re.match(r"d\d+\.", name)]


def _plot_by_epoch(axes: Axes, rows: Rows, keys: Sequence[str]) -> None:
    marker = "." if len(rows) <= 30 else ""
    for key in keys:
        axes.plot(
            [row["epoch"] for row in rows], [row.get(key, math.nan) for row in rows], marker=marker
        )
    axes.set(xlabel="Epoch", xlim=(0, None))
    axes.legend(axes.lines, keys, frameon=False)


def _plot_precision_recall(axes: Axes, evaluation: Evaluation, classes: Sequence[str]) -> None:
    names = []
    for name, curve in evaluation.curves.items():
        recall, precision = [0, *curve.recall], [*curve.envelope[:1], *curve.envelope] or [0]
        axes.step(recall, precision, color=sample_grid.get_class_color(classes.index(name)))
        names.append(f"{name}: AP50 {evaluation.scores.per_class[name].AP50:.3f}")
    axes.set(title="Best checkpoint on val, IoU 0.5", xlabel="Recall", ylabel="Precision")
    axes.set(xlim=(0, 1.02), ylim=(0, 1.02))
    axes.legend(axes.lines[:12], names[:12], frameon=False, loc="lower left")
