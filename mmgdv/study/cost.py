"""Cost estimates of the pending jobs for ``--dry-run``. Nothing is written or downloaded."""

from collections.abc import Sequence
from copy import deepcopy
from itertools import groupby
from typing import NamedTuple

import numpy as np

from mmgdv.checkpoint.initial_weights import resolve_initial_weights
from mmgdv.deploy.model_info import describe_config
from mmgdv.engine.run_plan import build_run_plan
from mmgdv.engine.time_estimate import estimate_training_time
from mmgdv.study.jobs import StudyJob
from mmgdv.visualization.text_table import EMPTY_CELL, TextTable


class _JobEstimate(NamedTuple):
    """The cost of one job. ``pflop`` is 0 if the job is limited by time."""

    duration: str
    input_size: int
    hours: float
    pflop: float
    disk_gb: float


def build_cost_table(jobs: Sequence[StudyJob]) -> TextTable:
    """Return one row for each detector's pending rounds, and a row of totals."""
    rows, totals = [], np.zeros(3)
    for name in dict.fromkeys(job.detector for job in jobs):
        detector_jobs = [job for job in jobs if job.detector == name]
        pending_rounds = [job.round_number for job in detector_jobs if not job.is_done]
        training_count = sum(not job.summary_file.exists() for job in detector_jobs)
        duration, input_size, *job_costs = _estimate_job(detector_jobs[0], training_count > 0)
        costs = training_count * np.array(job_costs)
        totals += costs
        rounds = _format_ranges(pending_rounds)
        rows.append([name, rounds, duration, str(input_size), *map(_format_cost, costs)])
    pending_count = sum(not job.is_done for job in jobs)
    rows.append([f"All {pending_count} jobs", "", "", "", *map(_format_cost, totals)])
    headings = ["Detector", "Rounds to run", "Each", "Input px", "Hours", "PFLOP", "Disk GB"]
    note = (
        "Hours are for training one job at a time on this machine, from a few timed steps. "
        "PFLOP counts three forward passes of the deployed model per image and epoch."
    )
    return TextTable("Jobs", headings, rows, note)


def _estimate_job(job: StudyJob, measure_time: bool) -> _JobEstimate:
    config, labels = job.options.load_config(), deepcopy(job.training_labels)
    overrides = job.options.build_overrides()
    resolve_initial_weights(config, overrides)  # They determine which layers are frozen.
    plan = build_run_plan(config, labels, overrides)
    input_size, loop = plan.config.input_size, plan.config.train_cfg
    model_info = describe_config(config, len(plan.config.classes), input_size)
    disk_gb = 4 * model_info.params / 1e9  # float32
    if minutes := loop.get("minutes"):
        return _JobEstimate(f"{minutes:g} min", input_size, minutes / 60, 0, disk_gb)
    pflop = 3 * model_info.gflops / 1e6 * len(plan.splits["train"]) * loop.max_epochs
    hours = estimate_training_time(plan).total_seconds / 3600 if measure_time else 0
    return _JobEstimate(f"{loop.max_epochs} epochs", input_size, hours, pflop, disk_gb)


def _format_cost(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}" if value else EMPTY_CELL


def _format_ranges(numbers: list[int]) -> str:
    """Format ascending integers such as ``[1, 2, 3, 7]`` as ``1-3, 7``."""
    groups = groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])
    runs = ([number for _, number in group] for _, group in groups)
    return ", ".join("-".join(map(str, sorted({run[0], run[-1]}))) for run in runs) or EMPTY_CELL
