"""Grids of sample images with their boxes, and the Matplotlib helpers that figures share."""

import math
import warnings
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple

import cv2
from matplotlib import colormaps, font_manager, rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from mmgdv.datasets.images import read_image
from mmgdv.datasets.labels import LabelSet, Sample
from mmgdv.errors import OutputError
from mmgdv.utils.fileio import open_atomic
from mmgdv.utils.overwrite import SAMPLE_GRID_TAG
from mmgdv.utils.text import replace_surrogates

_CJK_FONTS = ("Noto Sans CJK SC", "Microsoft YaHei", "PingFang SC", "WenQuanYi Micro Hei")
_MAX_CAPTIONS = 12
_MAX_GROUND_TRUTH_PANELS = 12

Color = tuple[float, ...]


class BoxOverlay(NamedTuple):
    """A box in image pixels. ``label`` is the class index, which selects the colour."""

    xyxy: Sequence[float]
    label: int
    caption: str = ""


class Panel(NamedTuple):
    sample: Sample
    title: str
    overlays: list[BoxOverlay]


def get_class_color(label: int) -> Color:
    order = (1, 9, 3, 6, 0, 8, 4, 2, 5, 7)  # highest contrast with farmland first
    return colormaps["tab10"](order[label % 10])[:3]


def use_plain_text() -> AbstractContextManager[None]:
    """Return a Matplotlib context that draws text literally, with fallback fonts for CJK."""
    installed = set(font_manager.get_font_names())
    fonts = ["DejaVu Sans", *(font for font in _CJK_FONTS if font in installed)]
    return rc_context({"text.parse_math": False, "font.family": fonts, "font.size": 9})


def make_ground_truth_overlays(sample: Sample, classes: Sequence[str]) -> list[BoxOverlay]:
    return [BoxOverlay(box.xyxy, classes.index(box.name)) for box in sample.boxes]


def select_sample_indices(samples: Sequence[Sample], max_count: int) -> list[int]:
    """Return up to ``max_count`` evenly spaced indices, of samples with boxes if there are any."""
    indices = [n for n, sample in enumerate(samples) if sample.boxes] or list(range(len(samples)))
    return (
        indices
        if len(indices) <= max_count
        else [indices[n * len(indices) // max_count] for n in range(max_count)]
    )


def save_figure(figure: Figure, file: Path, tag: str = "mmgdv") -> None:
    """Save atomically, with ``tag`` in the metadata so that a later run recognises the file."""
    image_format = file.suffix.lower().lstrip(".")
    if image_format not in ("jpg", "jpeg", "png", "pdf", "svg"):
        raise OutputError(f"The name of a figure must end in .jpg, .png, .pdf or .svg; got {file}.")
    with open_atomic(file) as stream, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        options: dict[str, Any] = dict(metadata={"Creator": tag})
        if image_format in ("jpg", "jpeg"):
            options = dict(pil_kwargs={"comment": tag})
        figure.savefig(stream, format=image_format, dpi=110, **options)


def draw_ground_truth(labels: LabelSet, file: Path) -> None:
    """Save a grid of evenly spaced images of a data set, with their ground-truth boxes."""
    indices = select_sample_indices(labels.samples, _MAX_GROUND_TRUTH_PANELS)
    panels = [
        Panel(sample, sample.image.name, make_ground_truth_overlays(sample, labels.classes))
        for sample in (labels.samples[index] for index in indices)
    ]
    title = f"{labels.path.name}: images and their labels"
    draw_sample_grid(panels, labels.classes, title, file, SAMPLE_GRID_TAG)


def draw_sample_grid(
    panels: Sequence[Panel], classes: Sequence[str], title: str, file: Path, tag: str
) -> None:
    columns = min(4, len(panels))
    rows = math.ceil(len(panels) / columns)
    height = 3.2 * rows + 0.8
    with use_plain_text():
        figure = Figure((max(3 * columns, 6), height))
        figure.subplots_adjust(0.01, 0.4 / height, 0.99, 1 - 0.65 / height, 0.03, 0.1)
        figure.suptitle(replace_surrogates(title), y=1 - 0.1 / height, fontsize=11)
        for position, panel in enumerate(panels, 1):
            _draw_panel(figure.add_subplot(rows, columns, position), panel)
        class_indices = sorted({overlay.label for panel in panels for overlay in panel.overlays})
        handles = [Rectangle((0, 0), 1, 1, color=get_class_color(label)) for label in class_indices]
        names = [classes[label] for label in class_indices]
        figure.legend(handles, names, loc="lower center", ncols=8, frameon=False)
        save_figure(figure, file, tag)


def _draw_panel(axes: Axes, panel: Panel) -> None:
    pixels = read_image(panel.sample.image, panel.sample.upright, panel.sample.decoding)
    height, width, _ = pixels.shape
    scale_factor = min(1, 512 / max(height, width))
    size = math.ceil(width * scale_factor), math.ceil(height * scale_factor)
    thumbnail = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
    axes.imshow(thumbnail[..., ::-1], extent=(0, width, height, 0))
    axes.set_axis_off()
    title = replace_surrogates(panel.title)
    axes.set_title(title if len(title) <= 44 else f"{title[:20]}…{title[-23:]}", size=8, y=1, pad=3)
    for (x1, y1, x2, y2), label, caption in panel.overlays:
        color = get_class_color(label)
        axes.add_artist(Rectangle((x1, y1), x2 - x1, y2 - y1, fill=False, ec=color, lw=1.3))
        if caption and len(panel.overlays) <= _MAX_CAPTIONS:
            alignment = "bottom" if y1 > 0.06 * height else "top"
            caption_box = dict(fc=color, ec="none", pad=0.8)
            axes.text(
                x1, y1, caption, va=alignment, size=7, color="black", bbox=caption_box, clip_on=True
            )
