"""Self-contained HTML pages, with images embedded as data URIs."""

import base64
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from mmgdv.utils.fileio import write_text
from mmgdv.utils.image import Pixels

THUMBNAIL_PX = 150
_CROP_TO_BOX_RATIO, _MIN_CROP_PX = 2.5, 48
_JPEG_QUALITY = 85
_PAGE_START = """<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">"""

type BoxOutline = tuple[Sequence[float], tuple[int, int, int], int]
"""A box as x1, y1, x2, y2, its color in the image's channel order, and its line width."""


def write_html_page(file: Path, template_file: Path, **context: Any) -> None:
    """Render a Jinja template to ``file``, escaping every value in ``context``.

    The template must begin with ``page_start``, which disables scripts and network requests.
    """
    from jinja2 import Environment, StrictUndefined

    environment = Environment(autoescape=True, undefined=StrictUndefined)
    template = environment.from_string(template_file.read_text("utf-8"))
    write_text(file, template.render(page_start=_PAGE_START, **context))


def encode_data_uri(image_format: str, content: bytes) -> str:
    return f"data:image/{image_format};base64,{base64.b64encode(content).decode()}"


def encode_jpeg_data_uri(bgr: Pixels) -> str:
    _, content = cv2.imencode(".jpg", bgr, (cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY))
    return encode_data_uri("jpeg", content.tobytes())


def render_thumbnail(
    image: Pixels, box_xyxy: Sequence[float], outlines: Iterable[BoxOutline]
) -> Pixels:
    """Crop a square around ``box_xyxy``, resize it to `THUMBNAIL_PX`, and draw ``outlines``."""
    x1, y1, x2, y2 = box_xyxy
    image_size = image.shape[1::-1]
    side = min(max(_CROP_TO_BOX_RATIO * max(x2 - x1, y2 - y1), _MIN_CROP_PX), max(image_size))
    corner = np.array([x1 + x2 - side, y1 + y2 - side]) / 2
    scale = THUMBNAIL_PX / side
    offset = -scale * corner.clip(0, np.subtract(image_size, side).clip(min=0))
    matrix = np.column_stack([scale * np.eye(2), offset])
    thumbnail = cv2.warpAffine(image, matrix, (THUMBNAIL_PX, THUMBNAIL_PX))
    for box, color, line_width in outlines:
        start, end = (scale * np.reshape(box, (2, 2)) + offset).round().astype(int).tolist()
        cv2.rectangle(thumbnail, start, end, color, line_width)
    return thumbnail.astype(np.uint8, copy=False)
