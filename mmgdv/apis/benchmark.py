"""``mmgdv benchmark``."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mmgdv.config.loading import ConfigOptions, import_modules
from mmgdv.datasets.classes import ClassMap
from mmgdv.datasets.sources import DataPaths
from mmgdv.executors.dispatch import validate_jobs_per_gpu
from mmgdv.study.definition import load_study
from mmgdv.study.directory import StudyDirectory
from mmgdv.study.runner import StudyResult, run_study
from mmgdv.utils.fileio import StrPath


def benchmark(
    study: StrPath,
    data: DataPaths,
    work_dir: StrPath | None = None,
    *,
    detectors: Sequence[StrPath] | None = None,
    rounds: int | None = None,
    recipe: str | None = None,
    scene_pattern: str | None = None,
    test_data: StrPath | None = None,
    epochs: int | None = None,
    minutes: float | None = None,
    weights: StrPath | None = None,
    gsd: float | None = None,
    seed: int | None = None,
    skip_bad: bool = False,
    class_map: ClassMap | None = None,
    imports: Sequence[str] = (),
    cfg_options: ConfigOptions | None = None,
    slurm: Mapping[str, Any] | None = None,
    jobs_per_gpu: int = 1,
    dry_run: bool = False,
    export_splits: StrPath | None = None,
    overwrite: bool = False,
) -> StudyResult:
    """Train and test detectors on repeated random splits, and write a report that compares them.

    A repeated call runs only the jobs that are not done. A failed job raises no exception; it is
    listed in the result's ``failures``. The options from ``epochs`` to ``cfg_options`` are those
    of `train`, and apply to each job.

    Args:
        study: A study file, or the name of a built-in study such as ``quick``.
        data: A dataset directory or a label file, or a list of them.
        work_dir: The output directory, by default ``work_dirs/<study>``.
        detectors: Config names or files that replace the study's detectors.
        rounds: The number of random splits.
        recipe: ``default`` for mmgdv's training settings, or ``paper`` or ``epd`` for a paper's.
        scene_pattern: A regular expression whose first group is an image's scene.
        test_data: An additional dataset that is used only for testing.
        slurm: If not None, the jobs run as a Slurm array with these submitit options.
        jobs_per_gpu: The number of jobs that share each GPU, or the CPU if there is no GPU.
        dry_run: Whether to only list the pending jobs, with their estimated hours and cost.
        export_splits: If set, nothing is trained; each round's split is written to this new
            directory, as COCO files and as an Ultralytics data set.
        overwrite: Whether the report and the tables may replace files that no study wrote.
    """
    validate_jobs_per_gpu(jobs_per_gpu, slurm)
    import_modules(imports)
    definition = load_study(
        study,
        detectors,
        **dict(rounds=rounds, recipe=recipe, scene_pattern=scene_pattern, test_data=test_data),
        **dict(epochs=epochs, minutes=minutes, weights=weights, gsd=gsd, seed=seed),
        cfg_options=cfg_options,
    )
    directory = StudyDirectory(work_dir or Path("work_dirs", Path(study).stem))
    directory.validate_reuse(overwrite)
    return run_study(
        definition,
        data,
        directory,
        skip_bad=skip_bad,
        class_map=class_map,
        imports=imports,
        slurm_options=slurm,
        jobs_per_gpu=jobs_per_gpu,
        dry_run=dry_run,
        export_directory=None if export_splits is None else Path(export_splits),
    )
