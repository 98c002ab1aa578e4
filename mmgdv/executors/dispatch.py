"""Selection of an executor, retry of failed jobs, and progress reporting."""

import time
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from mmgdv.errors import ConfigError
from mmgdv.executors.jobs import Executor, Job, read_failure_message
from mmgdv.utils.logging import logger
from mmgdv.utils.progress import estimate_remaining_time

MAX_JOBS_PER_GPU = 64


def run_jobs[JobT: Job](
    run_job: Callable[[JobT], None],
    jobs: Sequence[JobT],
    *,
    use_workers: bool,
    slurm_options: Mapping[str, Any] | None,
    slurm_directory: Path,
    describe_start: Callable[[int], str],
    describe_result: Callable[[JobT], str] = lambda _: "done",
    jobs_per_gpu: int = 1,
) -> dict[str, str]:
    """Run each job that is not done, including those that failed in an earlier call.

    Args:
        run_job: A picklable function that writes a job's result or its ``error_file``.
        use_workers: Whether to use one worker process per device instead of this process.
        slurm_options: If not None, the jobs run as a Slurm array with these submitit options.
        slurm_directory: The directory for submitit's files and Slurm's logs.
        describe_start: Returns the first log message, given the number of pending jobs.
        describe_result: Returns the text to log for a job that has succeeded.
        jobs_per_gpu: The number of workers that share each GPU, or the CPU if there is none.

    Returns:
        The failure message of each job that is still not done, by job name.
    """
    validate_jobs_per_gpu(jobs_per_gpu, slurm_options)
    executor = _select_executor(use_workers, jobs_per_gpu, slurm_options, slurm_directory)
    pending = [job for job in jobs if not job.is_done]
    logger.info(describe_start(len(pending)))
    if not pending:
        return {}
    for job in pending:
        job.error_file.unlink(missing_ok=True)
    start_time = time.monotonic()
    with closing(executor(run_job, pending)) as ended_jobs:
        for ended_count, job in enumerate(ended_jobs, 1):
            if len(jobs) == 1:
                continue
            result = describe_result(job) if job.is_done else f"failed. {read_failure_message(job)}"
            remaining = estimate_remaining_time(start_time, ended_count / len(pending))
            logger.info(
                f"{ended_count:,}/{len(pending):,}, about {remaining} left. {job.name}: {result}"
            )
    return {job.name: read_failure_message(job) for job in pending if not job.is_done}


def validate_jobs_per_gpu(jobs_per_gpu: int, slurm_options: Mapping[str, Any] | None) -> None:
    if not (isinstance(jobs_per_gpu, int) and 1 <= jobs_per_gpu <= MAX_JOBS_PER_GPU):
        raise ConfigError(
            f"--jobs-per-gpu must be an integer from 1 to {MAX_JOBS_PER_GPU}; got {jobs_per_gpu!r}."
        )
    if jobs_per_gpu > 1 and slurm_options is not None:
        raise ConfigError(
            "--jobs-per-gpu cannot be combined with --slurm, because Slurm allocates the GPUs. "
            "Omit --slurm and run this command inside one allocation."
        )


def run_in_process[JobT: Job](
    run_job: Callable[[JobT], None], jobs: Sequence[JobT]
) -> Generator[JobT]:
    """Run the jobs sequentially in this process."""
    for job in jobs:
        run_job(job)
        yield job


def _select_executor(
    use_workers: bool,
    jobs_per_gpu: int,
    slurm_options: Mapping[str, Any] | None,
    slurm_directory: Path,
) -> Executor[Any]:
    """Import only the selected executor, because submitit and loky add to the start-up time."""
    if slurm_options is not None:
        from mmgdv.executors.slurm import SlurmArray

        array = SlurmArray(slurm_directory, slurm_options)
        array.wait_for_previous_run()  # Its jobs must not be counted as pending and resubmitted.
        return array.run_jobs
    if use_workers:
        from mmgdv.executors.local import run_in_workers

        if jobs_per_gpu > 1:
            return partial(run_in_workers, jobs_per_gpu=jobs_per_gpu)
        return run_in_workers
    return run_in_process
