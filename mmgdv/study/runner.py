"""The steps of a study: draw the splits, plan the jobs, run the pending ones, write the report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mmgdv.datasets.classes import ClassMap
from mmgdv.datasets.output_validation import validate_outputs_outside_data
from mmgdv.datasets.sources import DataPaths
from mmgdv.executors.dispatch import run_jobs
from mmgdv.study.definition import Study
from mmgdv.study.directory import StudyDirectory
from mmgdv.study.export import export_rounds
from mmgdv.study.findings import summarize_findings
from mmgdv.study.jobs import StudyJob
from mmgdv.study.planning import plan_jobs
from mmgdv.study.predictions import score_predictions
from mmgdv.study.report import write_report
from mmgdv.study.results import CollectedResults, ResultRow, read_job_rows, read_rows
from mmgdv.study.splits import prepare_data
from mmgdv.study.tables import build_condition_tables
from mmgdv.study.worker import run_job
from mmgdv.utils.logging import logger
from mmgdv.utils.text import format_count
from mmgdv.visualization.text_table import TextTable


@dataclass(frozen=True)
class StudyResult:
    """The result of `mmgdv.benchmark`.

    Attributes:
        table: The first condition's scores or, after a dry run, the pending jobs and their cost.
        report: The path of ``report.html``, or None after a dry run or an export.
        rows: One dict of scores for each detector, round and condition.
        findings: One sentence for each metric, which lists the significant differences.
        failures: The failure message of each unfinished job, by job name.
        exported: The directory of each data set that ``export_splits`` wrote.
    """

    table: TextTable | None
    report: Path | None = None
    rows: list[ResultRow] = field(default_factory=list)
    findings: list[str] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)
    exported: list[Path] = field(default_factory=list)


def run_study(
    study: Study,
    data_paths: DataPaths,
    directory: StudyDirectory,
    *,
    skip_bad: bool,
    class_map: ClassMap | None,
    imports: Sequence[str],
    slurm_options: Mapping[str, Any] | None,
    jobs_per_gpu: int,
    dry_run: bool,
    export_directory: Path | None,
) -> StudyResult:
    """Run or resume ``study`` in ``directory``. `mmgdv.benchmark` describes the options."""
    history = directory.read_history()
    data = prepare_data(study, data_paths, skip_bad, class_map, not history.from_first_release)
    for labels in filter(None, (data.pool, data.test_only)):
        output = export_directory or (None if dry_run else directory.path)
        validate_outputs_outside_data(labels, [output])
    for note in (*data.pool.notes, *data.notes):
        logger.info(note)
    if export_directory:
        return StudyResult(None, exported=export_rounds(data, export_directory))
    prediction_rows = score_predictions(study, data)  # Its errors come before hours of training.
    jobs = plan_jobs(study, data, directory.jobs, imports, history)
    if dry_run:
        from mmgdv.study.cost import build_cost_table  # Deferred, because it builds models.

        return StudyResult(build_cost_table(jobs))

    with directory.open_for_writing(study.name):
        failures = _run_pending_jobs(jobs, directory, slurm_options, jobs_per_gpu, study.metrics[0])
        results = CollectedResults(study, data, read_rows(study, jobs, prediction_rows), failures)
        write_report(results, directory)
    table = next(iter(build_condition_tables(results, results.conditions[0])), None)
    return StudyResult(table, directory.report, results.rows, summarize_findings(results), failures)


def _run_pending_jobs(
    jobs: list[StudyJob],
    directory: StudyDirectory,
    slurm_options: Mapping[str, Any] | None,
    jobs_per_gpu: int,
    metric: str,
) -> dict[str, str]:
    def describe_start(pending_count: int) -> str:
        pending = format_count(pending_count, "job")
        return f"{pending} of {len(jobs):,} to run; each writes its output under {directory.jobs}."

    if stale := set(directory.jobs.glob("*/round-*")) - {job.directory for job in jobs}:
        logger.info(
            f"Keeping {format_count(len(stale), 'job')} with other settings or data, which the "
            "report omits."
        )
    if jobs_per_gpu > 1 and any(job.options.minutes for job in jobs):
        logger.warning(
            "With --jobs-per-gpu, jobs get unequal amounts of training in the same minutes. Set "
            "--epochs for a fair comparison."
        )
    return run_jobs(
        run_job,
        jobs,
        use_workers=True,
        jobs_per_gpu=jobs_per_gpu,
        slurm_options=slurm_options,
        slurm_directory=directory.slurm,
        describe_start=describe_start,
        describe_result=lambda job: f"{metric} {read_job_rows(job)[0][metric]:.3f}",
    )
