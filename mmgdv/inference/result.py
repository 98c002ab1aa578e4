"""The value that ``detect`` returns."""

from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

from mmgdv.checkpoint.metadata import InferenceMetadata
from mmgdv.inference.detections import Tower
from mmgdv.inference.merge_scenes import MergedScenes
from mmgdv.inference.scoring import TruthComparison, TruthRow
from mmgdv.utils.text import format_count, format_list
from mmgdv.vector.crs import PIXELS


@dataclass(frozen=True)
class DetectResult:
    """The result of `mmgdv.detect`.

    Attributes:
        towers: The detections that score at least ``threshold``, by descending score.
        crs: The CRS of their coordinates, or None for pixel coordinates.
        area_km2: The searched area, or None for pixel coordinates.
        truth: The scores against the ground truth at each threshold. Empty without ground truth.
        failures: The error message of each scene that could not be searched, or only in part, by
            scene name.
        out: The output file, if any.
        review: The review page beside ``out``.
        classes_not_searched: The omitted classes of each scene that has any, by scene name.
    """

    towers: list[Tower]
    crs: str | None
    threshold: float
    area_km2: float | None
    summary: str
    truth: list[TruthRow]
    failures: dict[str, str]
    out: Path | None
    review: Path | None
    classes_not_searched: dict[str, list[str]]


def get_review_path(out: Path) -> Path:
    return out.with_name(f"{out.name}.html")


def build_result(
    merged: MergedScenes,
    metadata: InferenceMetadata,
    comparison: TruthComparison | None,
    failures: dict[str, str],
    out: Path | None,
) -> DetectResult:
    towers = [tower for tower, _ in merged.candidates if tower.score >= metadata.scene_threshold]
    if comparison:
        pairs = zip(towers, comparison.is_true_positive[: len(towers)], strict=True)
        towers = [replace(tower, is_true_positive=is_match) for tower, is_match in pairs]
    return DetectResult(
        towers=towers,
        crs=None if merged.crs == PIXELS else merged.crs,
        threshold=metadata.scene_threshold,
        area_km2=merged.area_km2,
        summary=_format_summary(merged, metadata, len(towers)),
        truth=comparison.rows if comparison else [],
        failures=failures,
        out=out,
        review=out and get_review_path(out),
        classes_not_searched={
            name: list(scene.omitted_classes)
            for name, scene in merged.scenes.items()
            if scene.omitted_classes
        },
    )


def _format_summary(merged: MergedScenes, metadata: InferenceMetadata, tower_count: int) -> str:
    area = "in pixel coordinates" if merged.area_km2 is None else f"on {merged.area_km2:,.2f} km²"
    scenes_by_omission = defaultdict(list)
    for name, scene in merged.scenes.items():
        for class_name, reason in scene.omitted_classes.items():
            scenes_by_omission[class_name, reason].append(name)
    omissions = "".join(
        f" {class_name} was not searched for in {format_list(names, 3)}: {reason}."
        for (class_name, reason), names in scenes_by_omission.items()
    )
    return (
        f"{metadata.name} found {format_count(tower_count, 'object')} with a score of "
        f"{metadata.scene_threshold:.2f} or more in {format_count(len(merged.scenes), 'scene')}, "
        f"{area}.{omissions}"
    )
