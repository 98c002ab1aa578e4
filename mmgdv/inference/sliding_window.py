"""Sliding-window detection in one block."""

import warnings
from collections import Counter
from typing import Any, NamedTuple, Self

import cv2
import numpy as np
import shapely
from affine import Affine
from numpy.typing import NDArray
from rasterio import features
from rasterio.errors import NotGeoreferencedWarning

from mmgdv.checkpoint.metadata import SCREENER_CELL_PX
from mmgdv.deploy.backends.loader import SceneModel
from mmgdv.evaluation.boxes import Boxes
from mmgdv.inference.detections import TRUNCATION_MARGIN_PX, PixelDetection
from mmgdv.inference.planning import AcquisitionPlan, Block
from mmgdv.inference.tiling import expand_bounds, is_within_bounds
from mmgdv.raster.dataset_pool import DatasetPool
from mmgdv.raster.nodata import MaskedImage
from mmgdv.raster.rescale import Decoding
from mmgdv.raster.warped_reader import WarpedReader
from mmgdv.raster.windows import ModelWindow
from mmgdv.utils.image import STRIDE_PX, Pixels
from mmgdv.vector.crs import Geometries, Points
from mmgdv.visualization.review_images import render_detection_thumbnail

MIN_SCORE = 0.05
"""Detections are kept down to this score, so that ``--truth`` can evaluate lower thresholds."""
FOOTPRINT_PRECISION_PX = 4


class BlockFailure(NamedTuple):
    """A polygon, in model pixels, that was not searched in the file ``scene_name``."""

    scene_name: str
    area: Geometries
    message: str


class BlockResult(NamedTuple):
    """The result of one block, in model pixels.

    Attributes:
        nodata_area: The part of the block's core that has no imagery, or None.
        failures: The parts of the core that could not be read.
        overview_uri: The block's image for the overview.
    """

    detections_by_window: list[list[PixelDetection]]
    nodata_area: Geometries | None
    failures: list[BlockFailure]
    overview_uri: str

    def to_record(self) -> dict[str, Any]:
        """Return the result as JSON values, from which `from_record` restores it exactly."""
        return dict(
            windows=[list(map(vars, window)) for window in self.detections_by_window],
            nodata_area=shapely.to_wkb(self.nodata_area, hex=True),
            failures=[(name, area.wkb_hex, message) for name, area, message in self.failures],
            overview_uri=self.overview_uri,
        )

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        return cls(
            [[PixelDetection(**values) for values in window] for window in record["windows"]],
            shapely.from_wkb(record["nodata_area"]),
            [
                BlockFailure(name, shapely.from_wkb(wkb), message)
                for name, wkb, message in record["failures"]
            ],
            record["overview_uri"],
        )


class SlidingWindowDetector:
    """Runs a model on the blocks of one acquisition, from any number of threads.

    Args:
        keep_low_scores: Whether to keep all detections down to `MIN_SCORE`. Otherwise one below the
            threshold is kept only if it may complete the box of another detection.
    """

    def __init__(
        self, plan: AcquisitionPlan, model: SceneModel, pool: DatasetPool, keep_low_scores: bool
    ) -> None:
        decoding = plan.read_options.decoding
        assert isinstance(decoding, Decoding)
        self.reader = WarpedReader.from_grid(plan.grid, decoding, pool)
        self.plan, self.layout, self.model = plan, plan.layout, model
        self.keep_low_scores = keep_low_scores

    def estimate_cache_bytes(self) -> float:
        """Return the size of GDAL's block cache at which no tile or strip is decoded twice."""
        column_count = max(Counter(block.window.top for block in self.plan.blocks).values())
        return self.reader.estimate_cache_bytes(max(self.layout.block_size), column_count)

    def detect_block(self, block: Block) -> BlockResult:
        region, area = block.window, block.search_area
        # An object that is centered in the search area extends beyond it.
        read_area = area and area.buffer(self.layout.overlap_px / 2 + STRIDE_PX, quad_segs=4)
        image, read_failures = self.reader.read_area(region, read_area)
        windows = self.layout.select_windows(region, self._find_candidate_points(block, image))
        crops = [
            image.rgb[top - region.top :, left - region.left :][:height, :width]
            for left, top, width, height in windows
        ]
        predictions = self.model.backend(crops, min(MIN_SCORE, self.model.metadata.scene_threshold))
        detections_by_window = [
            self._convert_predictions(region, image, window, window_predictions)
            for window, window_predictions in zip(windows, predictions, strict=True)
        ]
        core = self.layout.get_core_polygon(region)
        nodata_area = self._compute_nodata_area(region, image.valid_mask)
        return BlockResult(
            list(filter(None, detections_by_window)),
            nodata_area if nodata_area and nodata_area.intersects(area or core) else None,
            [BlockFailure(name, part & core, str(error)) for name, part, error in read_failures],
            self.plan.overview.render_block(region, image.rgb),
        )

    def _find_candidate_points(self, block: Block, image: MaskedImage) -> Points:
        """Return the centers of the cells that may contain an object's center, in row order."""
        region = block.window
        is_candidate = np.ones(np.floor_divide(region.size[::-1], SCREENER_CELL_PX), bool)
        if image.valid_mask is not None:
            coverage = cv2.resize(
                image.valid_mask, is_candidate.shape[::-1], interpolation=cv2.INTER_AREA
            )
            is_candidate &= coverage > 0
        is_large = max(self.layout.scene_size) > self.layout.window_px
        if self.model.screener and is_large and is_candidate.any():
            is_candidate &= self.model.screener(image.rgb)
        points = (np.argwhere(is_candidate)[:, ::-1] + 0.5) * SCREENER_CELL_PX + region.bounds[:2]
        core_bounds = expand_bounds(self.layout.get_core_bounds(region), SCREENER_CELL_PX / 2)
        points = points[is_within_bounds(points, core_bounds)]
        if block.search_area is None:
            return points
        shapely.prepare(nearby_area := block.search_area.buffer(SCREENER_CELL_PX, quad_segs=4))
        return points[shapely.intersects_xy(nearby_area, points)]

    def _convert_predictions(
        self, block: ModelWindow, image: MaskedImage, window: ModelWindow, predictions: Boxes
    ) -> list[PixelDetection]:
        """Return the predictions that are centered on valid pixels in the window's core.

        Args:
            image: The pixels of ``block``.
            predictions: Shape (N, 6), with boxes relative to ``window``.
        """
        if not len(predictions):
            return []
        threshold = self.model.metadata.scene_threshold
        boxes = predictions[:, :4].clip(0, window.size * 2) + np.tile(window.bounds[:2], 2)
        boxes = boxes.clip(0, self.layout.scene_size * 2)
        centers, block_origin = (boxes[:, :2] + boxes[:, 2:]) / 2, block.bounds[:2]
        is_kept = self.layout.contains_box_centers(window, centers)
        is_kept &= (boxes[:, 2:] - boxes[:, :2] >= 1).all(1)
        if image.valid_mask is not None:
            offsets = (centers - block_origin).astype(int)
            columns, rows = offsets.clip(0, np.subtract(block.size, 1)).T
            is_kept &= image.valid_mask[rows, columns] > 0
        edge_distances = abs(boxes - self.layout.get_interior_edges(window))
        is_truncated = (edge_distances < TRUNCATION_MARGIN_PX).any(1)
        if not self.keep_low_scores:
            is_near_edge = self._is_near_edge(block, image, window, boxes)
            is_kept &= (predictions[:, 4] >= threshold) | is_near_edge
        detections, centers_raster_px = [], self.reader.model_to_raster(centers)
        for index in np.flatnonzero(is_kept):
            (score, label), thumbnail_uri = predictions[index, 4:].tolist(), ""
            if score >= threshold:
                box_in_block = (boxes[index] - np.tile(block_origin, 2)).tolist()
                thumbnail_uri = render_detection_thumbnail(image.rgb, box_in_block)
            detections.append(
                PixelDetection(
                    box_model_px=tuple(boxes[index].tolist()),
                    score=score,
                    label=int(label),
                    is_truncated=bool(is_truncated[index]),
                    scene_name=self.reader.raster.find_scene_name(centers_raster_px[index]),
                    thumbnail_uri=thumbnail_uri,
                )
            )
        return detections

    def _is_near_edge(
        self, block: ModelWindow, image: MaskedImage, window: ModelWindow, boxes: Boxes
    ) -> NDArray[np.bool_]:
        """Return whether each of the (N, 4) ``boxes`` may be merged with a truncated detection."""
        padded = expand_bounds(boxes, TRUNCATION_MARGIN_PX + FOOTPRINT_PRECISION_PX)
        core = self.layout.get_core_bounds(window).clip(0, self.layout.scene_size * 2)
        is_near = ~is_within_bounds(padded.reshape(-1, 2, 2), core).all(1)
        if image.valid_mask is not None:
            regions = (padded - np.tile(block.bounds[:2], 2)).astype(int).clip(min=0).tolist()
            is_near |= [not image.valid_mask[y1:y2, x1:x2].all() for x1, y1, x2, y2 in regions]
        return is_near

    def _compute_nodata_area(self, block: ModelWindow, mask: Pixels | None) -> Geometries | None:
        """Return the polygon of the invalid pixels in the block's core, if there are any."""
        if mask is None:
            return None
        step = FOOTPRINT_PRECISION_PX
        width, height = np.subtract(self.layout.scene_size, block[:2]).tolist()
        mask = np.ascontiguousarray(mask[: height - 1 : step, : width - 1 : step])
        if mask.all():
            return None
        # rasterio's own suppression of this warning is not thread-safe.
        warnings.filterwarnings(
            "ignore", category=NotGeoreferencedWarning, module="rasterio.features"
        )
        transform = Affine(step, 0, block.left, 0, step, block.top)
        outlines = features.shapes(mask, mask > 0, transform=transform) if mask.any() else ()
        valid_area = shapely.union_all([shapely.geometry.shape(outline) for outline, _ in outlines])
        return self.layout.get_core_polygon(block) - valid_area
