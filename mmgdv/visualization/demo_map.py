"""The figure of the demo's scene, with its power lines and its changes against the register."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import shapely
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from rasterio.plot import plotting_extent

from mmgdv.utils.text import format_count
from mmgdv.vector.crs import Geometries
from mmgdv.vector.layers import Layer
from mmgdv.visualization.sample_grid import save_figure, use_plain_text

_INSET_RADIUS_M, _EAST_MARGIN_M = 45, 90
_MARKER_STYLES = dict(
    matched=("o", "white"),
    moved=("D", "gold"),
    new=("s", "cyan"),
    missing=("^", "orangered"),
    not_covered=("v", "dimgrey"),
)
_INSET_STATUSES = ("matched", "moved", "new", "missing")


def draw_demo_map(
    file: Path,
    scene_file: Path,
    boxes: Sequence[Geometries],
    lines: Layer,
    gaps: Layer,
    changes: Layer,
) -> None:
    """Save a map of the scene, with an enlarged inset of one tower of each status.

    All geometries are in the scene's CRS, whose unit is the metre.

    Args:
        boxes: The polygon of each detection.
        lines: The line strings from ``lines``.
        gaps: The points from ``lines`` where a tower is probably undetected.
        changes: The points from ``compare``, with the field ``status``.
    """
    with rasterio.open(scene_file) as raster:
        rgb, extent = raster.read().transpose(1, 2, 0), plotting_extent(raster)
    with use_plain_text():
        figure = Figure((10, 8.2), layout="constrained")
        grid = figure.add_gridspec(len(_INSET_STATUSES), len(_INSET_STATUSES) + 1)
        map_axes = figure.add_subplot(grid[:, :-1])
        map_axes.imshow(rgb, extent=extent)
        map_axes.set_title(
            f"{format_count(len(boxes), 'tower')} and {format_count(len(lines.shapes), 'line')} "
            "in a synthetic scene, compared with its register"
        )
        _draw_layers(map_axes, lines, gaps, changes)
        map_axes.set(xlim=(extent[0], extent[1] + _EAST_MARGIN_M), ylim=extent[2:])
        map_axes.set_axis_off()
        for row, status in enumerate(_INSET_STATUSES):
            points = changes.shapes[changes.fields["status"] == status]
            if len(points):
                inset_axes = figure.add_subplot(grid[row, -1])
                inset_axes.imshow(rgb, extent=extent)
                _draw_inset(inset_axes, points[0], boxes, status)
        save_figure(figure, file)


def _draw_layers(axes: Axes, lines: Layer, gaps: Layer, changes: Layer) -> None:
    def draw_points(points: Geometries, label: str, **style: Any) -> None:
        x, y = shapely.get_coordinates(points).T
        axes.scatter(x, y, label=f"{label}: {len(x)}", zorder=3, **style)

    polylines = [np.array(line.coords) for line in lines.shapes]
    axes.add_collection(LineCollection(polylines, colors="white", linewidths=1.2, label="line"))
    for status, (marker, color) in _MARKER_STYLES.items():
        points = changes.shapes[changes.fields["status"] == status]
        size = 70 if status == "matched" else 190
        style = dict(s=size, marker=marker, facecolors="none", edgecolors=color, linewidths=1.8)
        draw_points(points, status.replace("_", " "), **style)
    draw_points(gaps.shapes, "gap in a line", s=25, marker="x", color="black")
    axes.legend(loc="lower right", facecolor="darkgrey", framealpha=0.95, labelspacing=0.9)


def _draw_inset(axes: Axes, center: Geometries, boxes: Sequence[Geometries], status: str) -> None:
    for box in boxes:
        axes.plot(*box.exterior.xy, color=_MARKER_STYLES[status][1], linewidth=1)
    axes.set_xlim(center.x - _INSET_RADIUS_M, center.x + _INSET_RADIUS_M)
    axes.set_ylim(center.y - _INSET_RADIUS_M, center.y + _INSET_RADIUS_M)
    axes.set_title(status.capitalize())
    axes.set_axis_off()
