"""The steps of ``detect``: plan the blocks, search them, merge, score and write."""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import shapely

from mmgdv.checkpoint.metadata import InferenceMetadata
from mmgdv.deploy.backends.loader import is_large_workload
from mmgdv.errors import RasterError, VectorError
from mmgdv.inference.class_filter import find_omitted_classes, select_classes
from mmgdv.inference.jobs import DetectOptions
from mmgdv.inference.journal import open_progress_directory
from mmgdv.inference.merge_blocks import AcquisitionResult, merge_blocks
from mmgdv.inference.merge_scenes import merge_scenes
from mmgdv.inference.outputs import write_outputs
from mmgdv.inference.planning import SurveyPlanner
from mmgdv.inference.result import DetectResult, build_result
from mmgdv.inference.scheduling import search_blocks
from mmgdv.inference.scoring import compare_with_truth
from mmgdv.raster.acquisitions import GroupedFiles
from mmgdv.raster.dataset_pool import DatasetPool
from mmgdv.vector.crs import LONLAT, PIXELS, compute_area_km2, reproject_outline
from mmgdv.vector.layers import Layer


def run_detection(
    files: GroupedFiles,
    options: DetectOptions,
    aoi: Layer | None,
    truth: Layer | None,
    out: Path | None,
    slurm: Mapping[str, Any] | None,
) -> DetectResult:
    """Search ``files``. `mmgdv.detect` describes and validates the other arguments."""
    metadata = options.load_model().metadata
    with open_progress_directory(out) as directory:
        results, failures = _search_files(files, options, metadata, aoi, directory, slurm)
        if not any(result.footprint.area for result in results):
            if failures:
                raise RasterError("\n".join(dict.fromkeys(failures.values())))
            if aoi:
                raise VectorError(f"{aoi.name} touches no imagery. Check its CRS, or omit --aoi.")
        merged = merge_scenes(results, metadata.classes)
        comparison = compare_with_truth(merged, truth, metadata.scene_threshold) if truth else None
        result = build_result(merged, metadata, comparison, failures, out)
        if out:
            false_negatives = comparison.false_negatives if comparison else None
            write_outputs(out, result, merged, false_negatives, directory)
    if not failures:
        shutil.rmtree(directory, ignore_errors=True)
    return result


def _search_files(
    files: GroupedFiles,
    options: DetectOptions,
    metadata: InferenceMetadata,
    aoi: Layer | None,
    directory: Path,
    slurm: Mapping[str, Any] | None,
) -> tuple[list[AcquisitionResult], dict[str, str]]:
    """Return the result of each acquisition, and the error messages by scene name."""
    read_options, fingerprint = options.build_read_options(metadata), options.compute_fingerprint()
    with closing(DatasetPool()) as pool:
        planner = SurveyPlanner(metadata, read_options, fingerprint, aoi, directory, pool)
        plans, failures = planner.plan_acquisitions(files.acquisitions)
        if is_large_workload(sum(plan.search_area.area for plan in plans)):
            options = replace(options, prefer_gpu=True)
        block_results = search_blocks(plans, options, directory, pool, slurm)
    classes, results = select_classes(metadata, options.classes), []
    for plan in plans:
        omitted_classes = find_omitted_classes(metadata, classes, plan.grid.source_gsd_m)
        results.append(merge_blocks(plan, block_results, metadata.classes, omitted_classes))
    open_errors = {name: str(error) for name, error in files.errors.items()}
    return results, open_errors | failures | dict(_describe_unsearched_areas(results))


def _describe_unsearched_areas(results: Sequence[AcquisitionResult]) -> Iterator[tuple[str, str]]:
    """Yield the name of each scene with unreadable blocks, and a message that locates them."""
    for result in results:
        for name, area, message in result.failures:
            if area.area and result.grid.crs != PIXELS:
                lonlat = reproject_outline(area, result.grid.crs, LONLAT)
                point = shapely.point_on_surface(lonlat)
                message += (
                    f" {compute_area_km2(lonlat):.3g} km² of {name} is not covered, including "
                    f"latitude {point.y:.5f}, longitude {point.x:.5f}."
                )
            yield name, message
