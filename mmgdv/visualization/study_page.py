"""The self-contained HTML report of a study."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from mmgdv.datasets.images import read_image
from mmgdv.datasets.labels import Sample
from mmgdv.evaluation.error_analysis import FALSE_NEGATIVE, FALSE_POSITIVE, DetectionError
from mmgdv.utils.text import replace_surrogates
from mmgdv.version import __version__
from mmgdv.visualization.html import encode_jpeg_data_uri, render_thumbnail, write_html_page
from mmgdv.visualization.text_table import TextTable

_MAX_THUMBNAILS = 4
_GROUND_TRUTH_BGR = (255, 255, 255)
# The caption and the BGR colour of each kind of error.
_ERROR_STYLES = {
    FALSE_NEGATIVE: ("false negative", (0, 215, 255)),
    FALSE_POSITIVE: ("false positive", (60, 60, 255)),
}


class ErrorThumbnail(NamedTuple):
    data_uri: str
    file_name: str
    class_name: str
    score: float


class StudyFigures(NamedTuple):
    """The data URIs of the two charts, and each detector's result of `render_worst_errors`."""

    precision_recall: str | None
    accuracy_vs_speed: str | None
    errors: Mapping[str, Mapping[str, Sequence[ErrorThumbnail]]]


def write_study_page(
    file: Path,
    *,
    title: str,
    findings: Sequence[str],
    notes: Sequence[str],
    failures: Mapping[str, str],
    condition_tables: Mapping[str, Sequence[TextTable]],
    overview_tables: Sequence[TextTable],
    figures: StudyFigures | None,
) -> None:
    """Write the report. It shows the first condition, and collapses the others' tables."""
    write_html_page(
        file,
        Path(__file__).with_suffix(".html"),
        title=title,
        findings=findings,
        notes=notes,
        failures=failures,
        condition_tables=condition_tables,
        overview_tables=overview_tables,
        figures=figures,
        version=__version__,
    )


def render_worst_errors(
    errors: Iterable[DetectionError], samples: Mapping[str, Sample]
) -> dict[str, list[ErrorThumbnail]]:
    """Render the worst errors of each kind, at most one per image, and return them by caption.

    Args:
        samples: The scored images, by `Sample.key`.
    """
    worst_by_image: dict[str, dict[str, DetectionError]] = {kind: {} for kind in _ERROR_STYLES}
    for error in sorted(errors, key=lambda error: error.sort_key):
        worst_by_image[error.kind].setdefault(error.image_key, error)
    return {
        caption: [
            _render_error(error, samples[error.image_key], color)
            for error in list(worst_by_image[kind].values())[:_MAX_THUMBNAILS]
        ]
        for kind, (caption, color) in _ERROR_STYLES.items()
    }


def _render_error(
    error: DetectionError, sample: Sample, color: tuple[int, int, int]
) -> ErrorThumbnail:
    image = read_image(sample.image, sample.upright, sample.decoding)
    image = sample.degradation(image) if sample.degradation else image
    outlines = [(box.xyxy, _GROUND_TRUTH_BGR, 1) for box in sample.boxes]
    thumbnail = render_thumbnail(image, error.xyxy, [*outlines, (error.xyxy, color, 2)])
    file_name = replace_surrogates(sample.image.name)
    return ErrorThumbnail(encode_jpeg_data_uri(thumbnail), file_name, error.class_name, error.score)
