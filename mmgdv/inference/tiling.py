"""The division of a scene into blocks, and of a block into the detector's input windows.

A scene is read in large blocks. The detector runs on small windows around the candidate
points of a block, or on the whole block if that is less work. Adjacent regions overlap. The core of
a region excludes half of the overlap on each side, and a region reports the objects whose centers
lie in its core. All coordinates are in model pixels.
"""

import math
from typing import NamedTuple, Self

import numpy as np
import shapely
from numpy.typing import NDArray

from mmgdv.checkpoint.metadata import SCREENER_CELL_PX, InferenceMetadata
from mmgdv.raster.windows import ModelWindow, count_windows, get_window_step
from mmgdv.utils.image import STRIDE_PX
from mmgdv.vector.crs import Geometries, Points

BLOCK_PX = 1280
# The limits on a block's side, relative to `BLOCK_PX`. A smaller block would replace the windows of
# a small scene and save little time, and the network's memory grows with a block's area.
_MIN_BLOCK_RATIO, _MAX_BLOCK_RATIO = 0.4, 1.2
# A model with a wide overlap may have larger blocks, in which about an eighth of the pixels repeat.
_BLOCK_TO_OVERLAP_RATIO, _MAX_WIDE_BLOCK_RATIO = 18, 2
_COMPILATION_COST_PX = 3e6  # The network processes this many pixels in the time of one compilation.
_MIN_WINDOW_PX = 192
_WINDOW_TO_OVERLAP_RATIO = 1.85
# The maximum difference between two windows' estimates of one object's center.
_CENTER_TOLERANCE_PX = 1.5 * SCREENER_CELL_PX
# A block is processed whole if its windows would cover more than this fraction of its area.
_MAX_WINDOW_AREA_FRACTION = 0.9


class TileLayout(NamedTuple):
    """The sizes of a scene's blocks and windows.

    Attributes:
        scene_size: The scene's width and height, which is also the order in ``block_size``.
        accepts_blocks: Whether the detector accepts a whole block as its input.
    """

    scene_size: tuple[int, int]
    block_size: tuple[int, int]
    window_px: int
    overlap_px: int
    accepts_blocks: bool

    @classmethod
    def from_metadata(
        cls, scene_size: tuple[int, int], metadata: InferenceMetadata, search_area: Geometries
    ) -> Self:
        """Choose the layout for a model. A scene that fits its training size is a single window.

        Large blocks repeat fewer pixels in their overlaps, and small ones extend less far beyond a
        corridor or a small scene. The size with the fewest pixels in total is used. Each size needs
        a compilation, so multiples of the training size are preferred, which scenes often share.
        """
        input_px, overlap_px = metadata.input_size, metadata.overlap_px
        if max(scene_size) <= input_px:
            return cls(scene_size, (input_px, input_px), input_px, overlap_px, False)
        window_px = input_px
        if metadata.dynamic_input_size:
            compact_px = STRIDE_PX * math.ceil(_WINDOW_TO_OVERLAP_RATIO * overlap_px / STRIDE_PX)
            window_px = min(max(_MIN_WINDOW_PX, compact_px), input_px)
        min_px = input_px * math.ceil(_MIN_BLOCK_RATIO * BLOCK_PX / input_px)
        max_px = max(min_px, round(_MAX_BLOCK_RATIO * BLOCK_PX))
        common_sizes = [(px, px) for px in range(min_px, max_px + 1, input_px)]
        if not metadata.dynamic_input_size:  # A block is only read whole, which costs little.
            return cls(scene_size, common_sizes[-1], window_px, overlap_px, False)
        outline = shapely.get_coordinates(search_area.segmentize(input_px))

        def count_pixels(size: tuple[int, int]) -> float:
            # About half of each block on the outline is inside the area.
            steps_px = [get_window_step(px, overlap_px) for px in size]
            outline_count = len(np.unique((outline // steps_px).view(complex)))
            block_count = search_area.area / math.prod(steps_px) + outline_count / 2 + 1
            grid_count = math.prod(
                count_windows(scene_size[i], size[i], overlap_px) for i in (0, 1)
            )
            # One block is added, because the other cores are idle during the last one.
            pixel_count = (min(block_count, grid_count) + 1) * math.prod(size)
            return pixel_count + (size not in common_sizes) * _COMPILATION_COST_PX

        wide_px = min(_BLOCK_TO_OVERLAP_RATIO * overlap_px, _MAX_WIDE_BLOCK_RATIO * BLOCK_PX)
        sides_px = range(min_px, max(max_px, wide_px) + 1, STRIDE_PX)
        widths, heights = (_shrink_sides(sides_px, px, overlap_px) for px in scene_size)
        sizes = dict.fromkeys([*common_sizes, *zip(widths, heights, strict=True)])
        block_size = min(sizes, key=count_pixels)
        return cls(scene_size, block_size, window_px, overlap_px, True)

    def get_interior_edges(self, region: ModelWindow) -> Points:
        """Return the bounds of ``region``, with infinity for each side on the scene's boundary."""
        is_boundary = [region.left <= 0, region.top <= 0, *(region.bounds[2:] >= self.scene_size)]
        return np.where(is_boundary, (-np.inf, -np.inf, np.inf, np.inf), region.bounds)

    def get_core_bounds(self, region: ModelWindow) -> Points:
        return expand_bounds(self.get_interior_edges(region), -self.overlap_px / 2)

    def get_core_polygon(self, region: ModelWindow) -> Geometries:
        return shapely.box(*self.get_core_bounds(region).clip(0, self.scene_size * 2))

    def contains_box_centers(self, region: ModelWindow, centers: Points) -> NDArray[np.bool_]:
        """Return whether each of ``centers``, shape (N, 2), is in or near the region's core."""
        tolerance_px = min(_CENTER_TOLERANCE_PX, self.overlap_px / 3)
        return is_within_bounds(centers, expand_bounds(self.get_core_bounds(region), tolerance_px))

    def select_windows(self, block: ModelWindow, points: Points) -> list[ModelWindow]:
        """Greedily cover ``points``, shape (N, 2), with the cores of windows inside ``block``.

        The windows are aligned to the network's largest stride, so that an object gets almost the
        same score as in the whole block. If the whole block is less work, it is the only window.
        """
        block_end = np.minimum(block.bounds[2:], self.scene_size)
        max_offsets = (block_end - self.window_px - block[:2]).clip(min=0)
        first_center = block.bounds[:2] + self.window_px / 2
        grid = [
            start + np.arange(0, max_offset + STRIDE_PX, STRIDE_PX)
            for start, max_offset in zip(first_center, max_offsets, strict=True)
        ]
        max_window_count = math.inf
        if self.accepts_blocks:
            max_window_count = _MAX_WINDOW_AREA_FRACTION * math.prod(block.size) / self.window_px**2
        radius = (self.window_px - self.overlap_px) / 2
        if len(points) * SCREENER_CELL_PX**2 > max_window_count * (2 * radius) ** 2:
            return [block]
        uncovered = points.clip(first_center - radius, [axis[-1] + radius for axis in grid])
        windows = []
        while len(uncovered):
            center = _choose_window_center(uncovered, grid, radius)
            windows.append(ModelWindow.from_corner(center - self.window_px / 2, self.window_px))
            uncovered = uncovered[(abs(uncovered - center) > radius).any(1)]
            if len(windows) > max_window_count:
                return [block]
        return windows


def _shrink_sides(sides_px: range, length_px: int, overlap_px: int) -> list[int]:
    """Return for each side the shortest one that covers ``length_px`` with as many blocks."""
    counts = [count_windows(length_px, side_px, overlap_px) for side_px in sides_px]
    return [sides_px[counts.index(count)] for count in counts]


def expand_bounds(bounds: Points, margin: float) -> Points:
    return bounds + margin * np.array([-1, -1, 1, 1])


def is_within_bounds(points: Points, bounds: Points) -> NDArray[np.bool_]:
    return ((points >= bounds[:2]) & (points < bounds[2:])).all(-1)


def _choose_window_center(points: Points, grid: list[Points], radius: float) -> Points:
    """Return the grid position whose core contains ``points[0]`` and the most other points.

    Args:
        grid: The permitted x coordinates and y coordinates of a window's center.
        radius: Half the side of a window's core.
    """
    nearby = points[(abs(points - points[0]) <= 2 * radius).all(1)]
    xs, ys = (
        axis[abs(axis - value) <= radius] for axis, value in zip(grid, nearby[0], strict=True)
    )
    dx, dy = (
        abs(axis[:, None] - values) / radius
        for axis, values in zip((xs, ys), nearby.T, strict=True)
    )
    # The small quadratic term breaks ties in favor of windows that are centered on their points.
    coverage = ((dx <= 1) * (1 - dx**2 / 100)) @ ((dy <= 1) * (1 - dy**2 / 100)).T
    x_index, y_index = np.unravel_index(coverage.argmax(), coverage.shape)
    return np.array([xs[x_index], ys[y_index]])
