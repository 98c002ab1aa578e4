"""``mmgdv detect``."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mmgdv.checkpoint.metadata import InferenceMetadata
from mmgdv.checkpoint.work_dir import resolve_checkpoint_path
from mmgdv.errors import CheckpointError, ConfigError
from mmgdv.evaluation.metrics import MIN_CONVERGED_AP50
from mmgdv.inference.inputs import resolve_scene_files
from mmgdv.inference.jobs import DetectOptions
from mmgdv.inference.model_fingerprint import compute_model_fingerprint
from mmgdv.inference.pipeline import run_detection
from mmgdv.inference.result import DetectResult, get_review_path
from mmgdv.raster.acquisitions import group_acquisitions
from mmgdv.raster.areas import read_aoi
from mmgdv.raster.files import get_local_files
from mmgdv.raster.read_options import GSD_TOLERANCE, validate_lengths
from mmgdv.utils.fileio import StrPath, reject_existing, validate_output_paths
from mmgdv.utils.image import Pixels
from mmgdv.vector.corrections import read_corrected_objects
from mmgdv.vector.crs import PIXELS, parse_crs_option
from mmgdv.vector.layers import Layer
from mmgdv.vector.readers import get_source_path
from mmgdv.vector.sidecar import get_footprint_path, validate_footprint_path
from mmgdv.vector.writers import validate_output_format


def detect(
    model: StrPath,
    inputs: StrPath | Sequence[StrPath] | Pixels,
    out: StrPath | None = None,
    *,
    score: float | None = None,
    aoi: StrPath | None = None,
    buffer: float | None = None,
    truth: StrPath | None = None,
    bands: Sequence[int] | None = None,
    crs: str | None = None,
    gsd: float | None = None,
    model_gsd: float | None = None,
    classes: str | Sequence[str] | None = None,
    screener: bool = True,
    runtime: str = "auto",
    overwrite: bool = False,
    slurm: Mapping[str, Any] | None = None,
    imports: Sequence[str] = (),
) -> DetectResult:
    """Detect the towers in rasters, and write them as GIS layers with an HTML review page.

    After an interruption, the same call searches only the unfinished blocks. A scene that fails,
    wholly or in part, is listed in the result's ``failures``. An error is raised only if nothing
    could be searched.

    Args:
        model: ``towers_v1``, a checkpoint, or an ONNX file from `export`.
        inputs: Raster files, directories, zips, URLs, STAC documents or XYZ templates, or one
            uint8 RGB array of shape (height, width, 3).
        out: The output file, whose suffix selects the format. With None, nothing is written.
        score: The minimum score to report, in (0, 1]. The default is the model's scene threshold.
        aoi: A polygon layer that restricts the search to an area of interest.
        buffer: Extends ``aoi`` by this many metres. It may then also hold lines or points.
        truth: A ground-truth layer, against which recall and false positives are measured.
        bands: The red, green and blue bands, numbered from 1. By default they are inferred.
        crs: The CRS of the rasters, which overrides any that they record.
        gsd: The resolution of images that have no georeference, in metres per pixel.
        model_gsd: The training resolution of a model that records none, in metres per pixel.
        classes: The classes to report. The default is all of the model's classes.
        screener: Whether to skip the areas that the model's screener classifies as background.
        runtime: ``int8`` or ``float`` for OpenVINO, ``torch``, or ``auto`` for the fastest.
        overwrite: Whether to replace ``out`` and its companion files if they exist.
        slurm: submitit's options, possibly none, for running the search as a Slurm job array.
        imports: Modules that register custom blocks.
    """
    if score is not None and not 0 < score <= 1:
        raise ConfigError(f"--score must be in (0, 1]; got {score}.")
    validate_lengths(gsd=gsd, model_gsd=model_gsd)
    model_file = resolve_checkpoint_path(model).absolute()
    out = None if out is None else Path(out)
    aoi_layer = read_aoi(aoi, buffer)
    truth_layer = None if truth is None else read_corrected_objects(truth)
    layer_files = [get_source_path(layer) for layer in (aoi, truth) if layer is not None]
    if out:
        _validate_outputs(out, [model_file, *layer_files], overwrite)
    options = DetectOptions(
        model_file=model_file,
        model_fingerprint=compute_model_fingerprint(model_file, imports),
        runtime=runtime,
        imports=tuple(imports),
        use_screener=screener,
        score_threshold=score,
        bands=tuple(bands or ()),
        crs=crs and parse_crs_option(crs),
        image_gsd_m=gsd,
        model_gsd_m=model_gsd,
        classes=classes,
        keep_low_scores=truth is not None,
        prefer_gpu=slurm is not None,
    )
    metadata = options.load_model().metadata
    _validate_model(metadata, options)
    with resolve_scene_files(inputs, aoi_layer, metadata.gsd_m) as scene_files:
        if out:
            _validate_outputs(out, get_local_files(scene_files.values()), overwrite)
        files = group_acquisitions(scene_files, options.crs)
        scene_crs = next((item.crs for item in files.acquisitions if item.crs != PIXELS), PIXELS)
        if files.acquisitions:
            _validate_crs(scene_crs, out, aoi_layer, truth_layer)
            if buffer and scene_crs == PIXELS:
                raise ConfigError("--buffer is in metres, so it needs georeferenced imagery.")
        return run_detection(files, options, aoi_layer, truth_layer, out, slurm)


def _validate_crs(scene_crs: str, out: Path | None, *layers: Layer | None) -> None:
    """Fail before the search if the output format or a layer is incompatible with the scenes."""
    if out:
        validate_output_format(out, scene_crs)
    for layer in filter(None, layers):
        layer.resolve_crs(scene_crs)


def _validate_outputs(out: Path, input_files: list[Path], overwrite: bool) -> None:
    output_files = [out, get_review_path(out)]
    if validate_output_format(out) != "GPKG":
        validate_footprint_path(out)
        output_files.append(get_footprint_path(out))
    validate_output_paths(input_files, *output_files)
    reject_existing(*output_files, overwrite=overwrite)


def _validate_model(metadata: InferenceMetadata, options: DetectOptions) -> None:
    ap50, model_gsd_m = metadata.val_AP50, options.model_gsd_m
    if options.score_threshold is None and ap50 is not None and ap50 < MIN_CONVERGED_AP50:
        raise CheckpointError(
            f"{options.model_file} has not converged: its AP50 on val is {ap50:.3f}, below "
            f"{MIN_CONVERGED_AP50}, so most detections would be false positives. Train for longer "
            "or on more images, or pass --score to use it anyway."
        )
    if model_gsd_m and not math.isclose(model_gsd_m, metadata.gsd_m or 0, rel_tol=GSD_TOLERANCE):
        raise ConfigError(
            f"--model-gsd is only for a model that records no resolution; {options.model_file} "
            f"records {metadata.gsd_m:g} m, not {model_gsd_m:g} m. Omit the option."
        )
