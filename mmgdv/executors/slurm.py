"""The Slurm executor, which submits the jobs as job arrays."""

import hashlib
import math
import shutil
import signal
import threading
import time
from collections.abc import Callable, Generator, Mapping, Sequence
from pathlib import Path
from typing import Any

import submitit

from mmgdv.errors import ConfigError
from mmgdv.executors.jobs import Job
from mmgdv.executors.slurm_options import convert_options
from mmgdv.executors.slurm_queries import (
    Partition,
    QueueEntry,
    SlurmCommandError,
    query_max_array_size,
    query_partitions,
    query_queue,
)
from mmgdv.utils.logging import logger
from mmgdv.utils.text import format_count

_DEFAULT_MINUTES = 24 * 60
_POLL_INTERVAL_SECONDS = 5
_RETRY_DELAYS_SECONDS = (5, 10, 15, 30, 60, 60, 60, 60)  # Five minutes cover a controller restart.


class _RequeuedTask[JobT: Job](submitit.helpers.Checkpointable):
    """A task that submitit queues again when it reaches its time limit."""

    def __init__(self, run_job: Callable[[JobT], None]) -> None:
        self.run_job = run_job

    def __call__(self, job: JobT) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)  # submitit ignores scancel's SIGTERM.
        _block_requeue_signal_in_children()
        job.error_file.unlink(missing_ok=True)  # An attempt may fail while it is being requeued.
        self.run_job(job)


def _block_requeue_signal_in_children() -> None:
    """Slurm sends SIGUSR2 to every process of a job, but only this one may handle it.

    A forked dataloader worker would requeue the job again, and a spawned one would be killed. Both
    inherit this thread's signal mask. Python runs a handler in the main thread whichever thread
    receives the signal, so an idle thread leaves it unblocked.
    """
    threading.Thread(target=threading.Event().wait, daemon=True).start()
    signal.pthread_sigmask(signal.SIG_BLOCK, [submitit.JobEnvironment._usr_sig()])


class SlurmArray:
    """Job arrays whose name is a hash of ``directory``, so that a later run can find them.

    Args:
        directory: The directory for submitit's files and Slurm's logs.
        options: Parameters of ``submitit.SlurmExecutor``, or long options of sbatch.
    """

    def __init__(self, directory: Path, options: Mapping[str, Any]) -> None:
        parameters = convert_options(options)
        if not shutil.which("sbatch"):
            raise ConfigError("--slurm requires sbatch, which is not on PATH. Omit --slurm.")
        self.name = f"mmgdv-{hashlib.sha256(bytes(directory.resolve())).hexdigest()[:8]}"
        self._cancel_hint = f"To cancel: scancel --name {self.name}"
        self._logged_reasons = {"None", "JobArrayTaskLimit"}  # These need no explanation.
        partitions = query_partitions(parameters.get("partition"))
        parameters = _get_default_resources(parameters, partitions) | parameters
        parameters.update(time=_select_time(parameters.get("time"), partitions), job_name=self.name)
        self.executor = submitit.SlurmExecutor(directory, max_num_timeout=100)
        self.executor.update_parameters(**parameters)

    def wait_for_previous_run(self) -> None:
        """Block until no job that an earlier command submitted is queued or running."""
        if self._is_active():
            logger.info(f"Waiting for the jobs of an earlier run. {self._cancel_hint}")
            while self._is_active():
                time.sleep(_POLL_INTERVAL_SECONDS)

    def run_jobs[JobT: Job](
        self, run_job: Callable[[JobT], None], jobs: Sequence[JobT]
    ) -> Generator[JobT]:
        """Submit the jobs, and yield each one when it has succeeded or failed."""
        array_ids = self._submit_arrays(_RequeuedTask(run_job), jobs)
        logger.info(
            f"Submitted {format_count(len(jobs), 'job')} as Slurm "
            f"{'arrays' if len(array_ids) > 1 else 'array'} {', '.join(array_ids)}. They continue "
            f"if this command is interrupted. {self._cancel_hint}"
        )
        pending, is_active = list(jobs), True
        while is_active:
            time.sleep(_POLL_INTERVAL_SECONDS)
            is_active = self._is_active()
            for job in pending.copy():
                if job.is_done or job.error_file.exists() or not is_active:
                    pending.remove(job)
                    yield job

    def _submit_arrays[JobT: Job](
        self, task: _RequeuedTask[JobT], jobs: Sequence[JobT]
    ) -> list[str]:
        """Return the arrays' ids. They run in sequence, so ``array_parallelism`` holds overall."""
        array_ids: list[str] = []
        max_size = query_max_array_size()
        for start in range(0, len(jobs), max_size):
            try:
                tasks = self.executor.map_array(task, jobs[start : start + max_size])
            except submitit.core.utils.FailedJobError as error:
                remedy = (
                    f"The first {start:,} were accepted; rerun the command to submit the others."
                    if start
                    else "Change the options of --slurm."
                )
                raise ConfigError(f"Slurm rejected the jobs: {error}\n{remedy}") from error
            array_ids.append(tasks[0].job_id.partition("_")[0])
            self.executor.update_parameters(dependency=f"afterany:{array_ids[-1]}")
        return array_ids

    def _is_active(self) -> bool:
        """Return whether a job is in the queue, and log each new reason for which one waits."""
        entries = self._query_queue_with_retries()
        for state, reason in entries:
            if state == "PENDING" and reason not in self._logged_reasons:
                self._logged_reasons.add(reason)
                logger.info(f"Jobs are pending in Slurm's queue. Reason: {reason}")
        return bool(entries)

    def _query_queue_with_retries(self) -> list[QueueEntry]:
        delays = iter(_RETRY_DELAYS_SECONDS)
        while True:
            try:
                return query_queue(self.name)
            except SlurmCommandError as error:
                if (delay := next(delays, None)) is None:
                    raise SlurmCommandError(
                        f"{error} It failed {len(_RETRY_DELAYS_SECONDS) + 1} times in a row. "
                        "Submitted jobs continue; rerun the same command to wait for them."
                    ) from error
                logger.warning(f"{error} Retrying in {delay} s.")
                time.sleep(delay)


def _get_default_resources(
    parameters: Mapping[str, Any], partitions: Sequence[Partition]
) -> dict[str, Any]:
    """Request one GPU and four cores per job if a selected partition has GPUs."""
    if not any(partition.has_gpus for partition in partitions):
        return {}
    keys = [*parameters, *parameters["additional_parameters"]]
    has_gpu_option = any(key.startswith(("gres", "gpus", "num_gpus")) for key in keys)
    return {
        **({} if "cpus_per_gpu" in keys else {"cpus_per_task": 4}),
        **({} if has_gpu_option else {"gres": "gpu:1"}),
    }


def _select_time(requested_minutes: int | None, partitions: Sequence[Partition]) -> int:
    """Return a time limit that the partitions allow. Slurm would never start a longer job."""
    limits = [partition.max_minutes or math.inf for partition in partitions] or [math.inf]
    if requested_minutes is None:
        return int(min(_DEFAULT_MINUTES, *limits))
    if requested_minutes > max(limits):
        logger.warning(
            f"`time` in --slurm is reduced from {requested_minutes:,} minutes to the partition's "
            f"limit of {max(limits):,}. A job that reaches it is requeued."
        )
    return int(min(requested_minutes, max(limits)))
