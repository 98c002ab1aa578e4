"""One type of detection for each coordinate frame.

A `PixelDetection` comes from a window, becomes a `MapDetection` when the blocks of its acquisition
are merged, and becomes a `Tower` when all acquisitions are merged.
"""

from dataclasses import dataclass

from mmgdv.vector.crs import Geometries

type Bounds = tuple[float, float, float, float]
"""The minimum x, minimum y, maximum x and maximum y of a box."""

TRUNCATION_MARGIN_PX = 4
"""A box within this many model pixels of an edge is considered truncated by that edge."""


@dataclass(frozen=True, kw_only=True)
class BaseDetection:
    """The properties of a detection that do not depend on the coordinate frame.

    Attributes:
        label: The index of its class in the model's metadata.
        is_truncated: Whether the object may extend beyond the edge of the visible imagery.
        scene_name: The name of the file that shows its center.
        thumbnail_uri: Its image for the review page, or "" if the score is below the threshold.
            After the search it is a hash, which `thumbnails.read_thumbnails` resolves.
    """

    score: float
    label: int
    is_truncated: bool
    scene_name: str
    thumbnail_uri: str


@dataclass(frozen=True, kw_only=True)
class PixelDetection(BaseDetection):
    """A detection in model pixels: the pixel grid of its acquisition's `ModelGrid`."""

    box_model_px: Bounds


@dataclass(frozen=True, kw_only=True)
class MapDetection(BaseDetection):
    """A detection in the CRS of its acquisition's `ModelGrid`."""

    box_map: Bounds


@dataclass(frozen=True)
class Tower:
    """A detection in the CRS of the result of ``detect``.

    Attributes:
        tower_id: Its rank by descending score, from 1.
        name: The name of its class.
        width_m: The west-east extent of the box, or None if the resolution is unknown.
        height_m: The south-north extent of the box, or None if the resolution is unknown.
        source: The name of its scene.
        point: The center of the box.
        box: The box, as a Shapely polygon.
        is_true_positive: Whether it matches a ground-truth object, or None without ground truth.
    """

    tower_id: int
    name: str
    score: float
    width_m: float | None
    height_m: float | None
    source: str
    point: tuple[float, float]
    box: Geometries
    is_true_positive: bool | None = None
