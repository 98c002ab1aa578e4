"""The HTML page on which an analyst reviews the detections."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mmgdv.vector.crs import LONLAT, PIXELS, transform_points
from mmgdv.visualization.html import write_html_page

# These limits keep the page under 20 MB, which is small enough for email.
_OVERVIEW_BYTES, _THUMBNAIL_BYTES, _FAILURE_BYTES = 6_000_000, 9_000_000, 500_000
_MAX_MARKERS, MAX_THUMBNAILS = 30_000, 3_000
_MARKUP_BYTES = 200  # of one figure or list item


class ReviewScene(NamedTuple):
    """A scene's overview image, the image's bounds in the scene's CRS, and notes for a caption."""

    overview_uri: str
    overview_bounds: Sequence[float]
    notes: Sequence[str]


class ReviewDetection(NamedTuple):
    """A detection on the review page.

    Attributes:
        point: Its center, in the CRS that is passed to `write_review_page`.
        overview_name: The key of the overview that shows it, which may cover many scenes.
        scene_box: Its box, in the CRS of that overview's ``overview_bounds``.
    """

    tower_id: int
    class_name: str
    score: float
    scene_name: str
    overview_name: str
    point: tuple[float, float]
    scene_box: Sequence[float]
    thumbnail_uri: str


def write_review_page(
    file: Path,
    scenes: Mapping[str, ReviewScene],
    detections: Sequence[ReviewDetection],
    crs: str,
    *,
    title: str,
    summary: str,
    failure_messages: Sequence[str],
    truth_table: Sequence[Sequence[str]],
) -> None:
    """Write the page, with as many overviews and lowest-scoring detections as fit its size.

    Args:
        detections: Sorted by descending score. Only the last `MAX_THUMBNAILS` need a thumbnail.
        truth_table: A header and rows of scores, or nothing without ground truth.
    """
    displayed = _select_within_budget(detections[-MAX_THUMBNAILS:][::-1], _THUMBNAIL_BYTES)
    displayed_ids = {detection.tower_id for detection in displayed}
    overviews = dict(_select_within_budget(scenes.items(), _OVERVIEW_BYTES))
    points = np.reshape([detection.point for detection in displayed], (-1, 2))
    if crs == PIXELS:
        coordinates = [f"pixel {x:.0f}, {y:.0f}" for x, y in points]
    else:
        coordinates = [f"{y:.6f}, {x:.6f}" for x, y in transform_points(points, crs, LONLAT)]
    markers = defaultdict(list)
    for detection in detections[:: max(1, math.ceil(len(detections) / _MAX_MARKERS))]:
        start, end = np.reshape(scenes[detection.overview_name].overview_bounds, (2, 2))
        center = np.reshape(detection.scene_box, (2, 2)).mean(0)
        x_percent, y_percent = 100 * (center - start) / (end - start)
        top_percent = y_percent if crs == PIXELS else 100 - y_percent
        markers[detection.overview_name].append(
            (
                detection,
                detection.tower_id in displayed_ids,
                round(x_percent, 2),
                round(top_percent, 2),
            )
        )
    write_html_page(
        file,
        Path(__file__).with_name("review.html"),
        title=title,
        summary=summary,
        failure_count=len(failure_messages),
        failure_messages=_select_within_budget(failure_messages, _FAILURE_BYTES),
        truth_table=truth_table,
        overview_count=len(scenes),
        scenes=overviews,
        markers=markers,
        detection_count=len(detections),
        thumbnails=list(zip(displayed, coordinates, strict=True)),
    )


def _select_within_budget[T](items: Iterable[T], byte_count: int) -> list[T]:
    """Return the first ``items`` whose text and markup fit in about ``byte_count`` bytes."""
    selected = []
    for item in items:
        if (byte_count := byte_count - len(str(item).encode()) - _MARKUP_BYTES) < 0:
            break
        selected.append(item)
    return selected
