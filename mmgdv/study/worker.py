"""Execution of one job: training, unless it has finished, and scoring of each pending condition.

The engine is imported inside the functions. The process that plans a study imports this module to
pass `run_job` to an executor, and does not need to load MMDetection.
"""

import platform
import time
import traceback
from contextlib import redirect_stderr, redirect_stdout
from typing import Any

import torch
from mmengine.config import Config

from mmgdv.checkpoint.format import Checkpoint, read_checkpoint
from mmgdv.checkpoint.metadata import ModelInfo
from mmgdv.checkpoint.work_dir import WorkDir
from mmgdv.config.loading import import_modules
from mmgdv.datasets.labels import LabelSet
from mmgdv.errors import ConfigError, DataError, MMGDVError
from mmgdv.study.fingerprints import compute_config_fingerprint
from mmgdv.study.jobs import StudyJob
from mmgdv.study.records import JobSummary, build_scores_record, read_record
from mmgdv.utils.fileio import compute_file_digest, write_json, write_text
from mmgdv.utils.text import format_count
from mmgdv.utils.versioning import to_record

# The rounds of a detector normally resolve to the same architecture, which is measured once.
_model_info_cache: dict[tuple[str, str, int], ModelInfo] = {}


def run_job(job: StudyJob) -> None:
    """Write the job's results to its directory, or the cause of a failure to its error file."""
    job.directory.mkdir(parents=True, exist_ok=True)
    with (
        (job.directory / "output.txt").open("a", 1, "utf-8", "backslashreplace") as output,
        redirect_stdout(output),
        redirect_stderr(output),
    ):
        try:
            _train_and_score(job)
        except Exception as error:
            traceback.print_exc()
            write_text(job.error_file, str(error) if isinstance(error, MMGDVError) else repr(error))


def _train_and_score(job: StudyJob) -> None:
    from mmgdv.engine.train import run_training

    start_time, work_dir = time.monotonic(), WorkDir(job.directory)
    import_modules(job.options.imports)
    config = job.options.load_config()
    _verify_inputs_unchanged(job, config)
    if not work_dir.summary.exists():
        run_training(
            config,
            job.training_labels,
            job.directory,
            job.options.build_overrides(job.seed),
            resume=True,
            cfg_options=job.options.cfg_options,
            start_time=start_time,
        )
    checkpoint = read_checkpoint(work_dir.best)
    if not job.summary_file.exists():
        summary = _summarize_job(job, checkpoint, read_record(work_dir.summary))
        write_json(job.summary_file, to_record(summary))
    work_dir.last.unlink(missing_ok=True)  # It is four times the size of best.pth.
    for scores_file, labels in job.scoring_tasks.values():
        if not scores_file.exists():
            write_json(scores_file, _score_checkpoint(checkpoint, labels), indent=None)


def _verify_inputs_unchanged(job: StudyJob, config: Config) -> None:
    """Compare the inputs with their hashes, because a job may start days after it was planned."""
    if compute_config_fingerprint(config, job.options).value != job.config_fingerprint:
        raise ConfigError(
            f"{job.options.config}, its initial weights or an imported module has changed since "
            "the study started. Run the study again."
        )
    label_sets = (job.training_labels, *(task.labels for task in job.scoring_tasks.values()))
    digests = {sample.image: sample.digest for labels in label_sets for sample in labels.samples}
    for image, digest in digests.items():
        if not (image.is_file() and compute_file_digest(image) == digest):
            raise DataError(f"{image} has changed since the study started. Run the study again.")


def _summarize_job(job: StudyJob, checkpoint: Checkpoint, run_record: dict[str, Any]) -> JobSummary:
    from mmgdv.deploy.model_info import describe_checkpoint

    metadata, resolved_config = checkpoint.metadata, checkpoint.parse_config()
    input_size = metadata.input_size or 0
    cache_key = job.config_fingerprint, repr(resolved_config.model), input_size
    if cache_key not in _model_info_cache:
        _model_info_cache[cache_key] = describe_checkpoint(checkpoint, resolved_config, input_size)
    model_info = _model_info_cache[cache_key]
    return JobSummary(
        detector=job.detector,
        round=job.round_number,
        config=metadata.name,
        note=model_info.note,
        mmgdv_version=metadata.mmgdv_version,
        seed=metadata.seed,
        initial_weights=resolved_config.get("load_from"),
        input_size=input_size,
        epochs=run_record["epochs"],
        train_seconds=run_record["history"]["val"][-1]["seconds"],
        params=model_info.params,
        params_deployed=model_info.params_deployed,
        gflops=model_info.gflops,
        file_bytes=checkpoint.file.stat().st_size,
    )


def _score_checkpoint(checkpoint: Checkpoint, labels: LabelSet) -> dict[str, Any]:
    """Return the content of a scores file."""
    from mmgdv.engine.evaluate import evaluate_checkpoint

    return build_scores_record(labels, *evaluate_checkpoint(checkpoint, labels), _describe_device())


def _describe_device() -> str:
    if torch.cuda.is_available():
        return torch.cuda.get_device_name()
    return f"{platform.machine()} CPU, {format_count(torch.get_num_threads(), 'thread')}"
