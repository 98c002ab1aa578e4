"""The layers and the review page that ``detect`` writes. File formats are in `vector.writers`."""

from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from mmgdv.inference.decisions import merge_decisions
from mmgdv.inference.detections import Tower
from mmgdv.inference.merge_scenes import MergedScenes
from mmgdv.inference.result import DetectResult, get_review_path
from mmgdv.inference.scoring import format_truth_table
from mmgdv.inference.thumbnails import read_thumbnails
from mmgdv.raster.scene_records import SceneRecord, build_scene_table, read_scene_records
from mmgdv.utils.text import replace_surrogates
from mmgdv.vector.crs import PIXELS, reproject_outline
from mmgdv.vector.editing import is_geopackage, lock_for_editing
from mmgdv.vector.layers import Layer
from mmgdv.vector.review_status import STATUS_FIELD
from mmgdv.vector.writers import write_layers
from mmgdv.visualization.review_page import (
    MAX_THUMBNAILS,
    ReviewDetection,
    ReviewScene,
    write_review_page,
)

_LOCK_TIMEOUT_S = 60


def write_outputs(
    out: Path,
    result: DetectResult,
    merged: MergedScenes,
    false_negatives: Layer | None,
    progress_directory: Path,
) -> None:
    """Write the layers to ``out``, keeping its review decisions, and the review page beside it."""
    towers, boxes = _build_tower_layers(result.towers, merged.crs, false_negatives is not None)
    with lock_for_editing(out, _LOCK_TIMEOUT_S) if is_geopackage(out) else nullcontext():
        towers, boxes = merge_decisions(out, towers, boxes)
        layers = [towers, boxes, _build_footprint_layer(merged)]
        if any(acquisition.failures for acquisition in merged.acquisitions):
            layers.append(_build_not_covered_layer(merged))
        if false_negatives is not None:
            layers.append(false_negatives)
        write_layers(out, [*layers, _build_scene_table(out, merged, towers)])
    _write_review(out, result, merged, progress_directory)


def _build_tower_layers(towers: Sequence[Tower], crs: str, has_truth: bool) -> list[Layer]:
    def get_column(attribute: str, dtype: type) -> NDArray[Any]:
        return np.array([getattr(tower, attribute) for tower in towers], dtype)

    fields = {
        "tower_id": get_column("tower_id", np.int32),
        "class": get_column("name", object),
        "score": get_column("score", float).round(4),
        "width_m": get_column("width_m", float).round(2),
        "height_m": get_column("height_m", float).round(2),
        "source": get_column("source", object),
    }
    points = get_column("point", float).reshape(-1, 2)
    if crs == PIXELS:
        fields.update(pixel_x=points[:, 0].round(2), pixel_y=points[:, 1].round(2))
    if has_truth:
        fields["is_true_positive"] = get_column("is_true_positive", bool)
    statuses = {STATUS_FIELD: np.full(len(towers), None)}
    return [
        Layer("towers", shapely.points(points), fields | statuses, crs, "Point"),
        Layer("boxes", get_column("box", object), fields, crs, "Polygon"),
    ]


def _build_footprint_layer(merged: MergedScenes) -> Layer:
    omitted_classes = [",".join(scene.omitted_classes) for scene in merged.scenes.values()]
    acquisition_names = [scene.grid.acquisition.name for scene in merged.scenes.values()]
    fields = dict(
        source=np.array(list(merged.scenes), object),
        acquisition=np.array(acquisition_names, object),
        classes_not_searched=np.array(omitted_classes, object),
    )
    layer = Layer("footprint", merged.footprints, fields, merged.crs, "MultiPolygon")
    return layer.select_rows(shapely.area(merged.footprints) > 0)


def _build_not_covered_layer(merged: MergedScenes) -> Layer:
    rows = [
        (reproject_outline(area, result.grid.crs, merged.crs), name, replace_surrogates(message))
        for result in merged.acquisitions
        for name, area, message in result.failures
    ]
    shapes, names, messages = np.array(rows, object).T.copy()
    fields = dict(source=names, cause=messages)
    layer = Layer("not_covered", shapes, fields, merged.crs, "MultiPolygon")
    return layer.select_rows(shapely.area(shapes) > 0)


def _build_scene_table(out: Path, merged: MergedScenes, towers: Layer) -> Layer:
    """Record the searched scenes, and the scenes of an earlier run on which decisions remain."""
    records = [
        SceneRecord(header.name, str(header.file), merged.classes, result.plan.read_options)
        for result in merged.acquisitions
        for header, _ in sorted(result.grid.acquisition.mosaic.parts, key=lambda p: p.header.name)
    ]
    if is_geopackage(out) and (names := set(towers.fields["source"]) - set(merged.scenes)):
        records += [record for record in read_scene_records(out) if record.name in names]
    return build_scene_table(records, out)


def _write_review(
    out: Path, result: DetectResult, merged: MergedScenes, progress_directory: Path
) -> None:
    scenes = {
        item.plan.label: ReviewScene(item.overview_uri, item.overview_bounds, item.plan.notes)
        for item in merged.acquisitions
        if item.overview_uri
    }
    candidates = merged.candidates[: len(result.towers)]
    hash_uris = {detection.thumbnail_uri for _, detection in candidates[-MAX_THUMBNAILS:]}
    thumbnails = read_thumbnails(progress_directory, hash_uris)
    detections = [
        ReviewDetection(
            tower_id=tower.tower_id,
            class_name=tower.name,
            score=tower.score,
            scene_name=tower.source,
            overview_name=merged.scenes[tower.source].plan.label,
            point=tower.point,
            scene_box=detection.box_map,
            thumbnail_uri=thumbnails.get(detection.thumbnail_uri, ""),
        )
        for tower, detection in candidates
    ]
    write_review_page(
        get_review_path(out),
        scenes,
        detections,
        merged.crs,
        title=replace_surrogates(out.name),
        summary=result.summary,
        failure_messages=list(dict.fromkeys(result.failures.values())),
        truth_table=format_truth_table(result.truth, result.threshold),
    )
