"""Inference of a tile's source scene from the file names that tiling tools generate."""

import re
from collections.abc import Sequence

from mmgdv.datasets.labels import Sample

_FIRST_RELEASE_PATTERNS = (
    re.compile(r"(.*[A-Za-z].*_\d+)\d\dx\d\d"),  # SRSPTD: USA_AZ_Tucson_10, cell 22, 05
    re.compile(r"(.+)_\d{1,5}_\d{1,5}"),  # <scene>_<column>_<row>
    re.compile(r"(.+)\.rf\.[0-9a-f]{32}"),  # Roboflow's augmented copies of one image
)
_TILE_PATTERNS = (
    *_FIRST_RELEASE_PATTERNS,
    re.compile(r"(.+)__[\d.]+__\d+___\d+"),  # DOTA: <scene>__<scale>__<left>___<top>
    re.compile(r"(.+?)(?:[_-](?:[xyrc]|row|col)_?\d+){2}"),  # <scene>_x<left>_y<top>
    re.compile(r"(.+)_\d{6,7}_\d{7}"),  # <scene>_<easting>_<northing>
    re.compile(r"(.*[A-Za-z].*)(?<!19\d\d|20\d\d)-\d{1,5}-\d{1,5}"),  # but not a date
)
_ROBOFLOW_SUFFIX = re.compile(r"_[A-Za-z]{3,4}\.rf\.[0-9a-f]{32}$")
_SAHI_PATTERN = re.compile(r"(.+)_(\d+)_(\d+)_(\d+)_(\d+)")  # left, top, then a corner or size
_MIN_SAHI_SIDE_PX = 64


def infer_scene(sample: Sample) -> str | None:
    """Return ``sample.scene``, or else the scene in the image's name, or None if it has none."""
    stem = sample.image.stem
    original_stem = _ROBOFLOW_SUFFIX.sub("", stem)
    return (
        sample.scene
        or _match_sahi_scene(original_stem)
        or _match_scene(original_stem, _TILE_PATTERNS)
        or _match_scene(stem, _TILE_PATTERNS)
    )


def get_first_release_scene(sample: Sample) -> str | None:
    """Return the scene by the name patterns that decided the splits of release 0.1.0's studies."""
    return sample.scene or _match_scene(sample.image.stem, _FIRST_RELEASE_PATTERNS)


def _match_scene(stem: str, patterns: Sequence[re.Pattern[str]]) -> str | None:
    return next((match[1] for pattern in patterns if (match := pattern.fullmatch(stem))), None)


def _match_sahi_scene(stem: str) -> str | None:
    """Match only the corners or size of a square, since a scene's name may end in numbers too."""
    if not (match := _SAHI_PATTERN.fullmatch(stem)):
        return None
    left, top, right, bottom = map(int, match.groups()[1:])
    is_square = right - left == bottom - top >= _MIN_SAHI_SIDE_PX
    return match[1] if is_square or right == bottom >= _MIN_SAHI_SIDE_PX else None
