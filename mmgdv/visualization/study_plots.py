"""The charts of a study's report, each returned as a PNG data URI."""

import io
import math
import warnings
from collections.abc import Mapping, Sequence
from statistics import fmean, stdev
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from mmgdv.utils.text import replace_surrogates
from mmgdv.visualization.html import encode_data_uri
from mmgdv.visualization.sample_grid import use_plain_text

_MAX_CLASSES = 6
_COLOR_COUNT = 10  # Further detectors reuse the colours, with another line style or marker.


def plot_precision_recall(
    recalls: np.ndarray, curves: Mapping[str, Sequence[Mapping[str, Sequence[float]]]]
) -> str:
    """Plot each detector's precision-recall curve, averaged over rounds, in one panel per class.

    Args:
        recalls: The recalls at which the curves are sampled, shape (R,).
        curves: The R precisions, indexed by detector name, round and class name.
    """
    all_classes = {name for rounds in curves.values() for by_class in rounds for name in by_class}
    classes = sorted(all_classes)[:_MAX_CLASSES]
    column_count = min(3, len(classes))
    row_count = math.ceil(len(classes) / column_count)
    with use_plain_text():
        figure = Figure((3.6 * column_count + 2.4, 3.6 * row_count + 0.4), layout="constrained")
        for panel_number, name in enumerate(classes, 1):
            axes = figure.add_subplot(row_count, column_count, panel_number)
            for index, rounds in enumerate(curves.values()):
                precisions = [by_class[name] for by_class in rounds if name in by_class]
                mean = np.mean(precisions, 0) if precisions else np.full_like(recalls, np.nan)
                line_style = "-" if index < _COLOR_COUNT else "--"
                axes.plot(recalls, mean, color=_get_color(index), linestyle=line_style)
            axes.set(title=replace_surrogates(name), xlabel="Recall", ylabel="Precision")
            axes.set(xlim=(0, 1.01), ylim=(0, 1.02))
            axes.grid(alpha=0.3)
        figure.legend(figure.axes[0].lines, curves, loc="outside right center", frameon=False)
        return _encode_figure(figure)


def plot_accuracy_vs_speed(points: Mapping[str, Sequence[tuple[float, float]]], metric: str) -> str:
    """Plot each detector's mean score against its mean speed, with one standard deviation.

    Args:
        points: The (images per second, score) of each round, by detector name.
        metric: The name of the score.
    """
    with use_plain_text():
        figure = Figure((6.4, 4), layout="constrained")
        axes = figure.add_subplot()
        handles: list[Any] = []
        for index, rounds in enumerate(points.values()):
            speeds, scores = zip(*rounds, strict=True)
            deviation = stdev(scores) if len(scores) > 1 else 0
            marker = "o" if index < _COLOR_COUNT else "s"
            style: dict[str, Any] = dict(color=_get_color(index), marker=marker, capsize=3)
            handles.append(axes.errorbar(fmean(speeds), fmean(scores), deviation, **style))
        axes.set(xlabel="Images per second", ylabel=metric, xlim=(0, axes.get_xlim()[1] * 1.05))
        axes.grid(alpha=0.3)
        figure.legend(handles, points, loc="outside right center", frameon=False)
        return _encode_figure(figure)


def _get_color(index: int) -> tuple[float, ...]:
    return colormaps["tab10"](index % _COLOR_COUNT)


def _encode_figure(figure: Figure) -> str:
    with warnings.catch_warnings(action="ignore"):  # A class name may have glyphs in no font.
        figure.savefig(buffer := io.BytesIO(), format="png", dpi=130)
    return encode_data_uri("png", buffer.getvalue())
