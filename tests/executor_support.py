"""Jobs for testing the executors. Their processes import this module, which needs no PyTorch."""

import multiprocessing
import os
import signal
import time
from dataclasses import dataclass
from pathlib import Path

from mmgdv.executors.dispatch import run_jobs
from mmgdv.utils.fileio import write_text

_retained_blocks = []


@dataclass(frozen=True)
class FileJob:
    name: str
    directory: Path

    @property
    def error_file(self):
        return self.get_file("error")

    @property
    def is_done(self):
        return self.get_file("result").exists()

    def get_file(self, suffix):
        return self.directory / f"{self.name}.{suffix}"


def make_jobs(directory, count):
    return [FileJob(f"job{index}", directory) for index in range(count)]


def dispatch_jobs(run_job, jobs, slurm_options=None, **options):
    """Run the jobs in workers or on Slurm, and return the failure messages by job name."""
    return run_jobs(
        run_job,
        jobs,
        use_workers=True,
        slurm_options=slurm_options,
        slurm_directory=jobs[0].directory / "slurm",
        describe_start=str,
        **options,
    )


def wait_until(predicate, timeout_seconds=200):
    deadline = time.monotonic() + timeout_seconds
    while not predicate():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def write_result(job):
    write_text(job.get_file("result"), os.environ.get("SLURM_RESTART_COUNT", "0"))


def run_with_limited_memory(job):
    """Imitate a GPU with room for two jobs. A job that finds it full runs out of memory."""
    with job.get_file("attempts").open("a") as attempts:
        print(os.environ["CUDA_VISIBLE_DEVICES"], file=attempts)
    for slot in job.directory / "slot0", job.directory / "slot1":
        try:
            slot.mkdir()
        except FileExistsError:
            continue
        wait_until((job.directory / "overflow").exists)
        slot.rmdir()
        return write_result(job)
    (job.directory / "overflow").touch()
    return write_text(job.error_file, "OutOfMemoryError('CUDA out of memory.')")


def fail_with_own_name(job):
    with job.get_file("attempts").open("a") as attempts:
        print("attempt", file=attempts)
    write_text(job.error_file, job.name)


def retain_memory(job):
    """Record the process id. The second job keeps memory, and outlasts loky's check interval."""
    if job.name == "job1":
        _retained_blocks.append(b"x" * 50_000_000)
        time.sleep(1.1)
    write_text(job.get_file("result"), str(os.getpid()))


def kill_first_attempt(job):
    """Imitate the kernel's OOM killer."""
    if not job.get_file("killed").exists():
        job.get_file("killed").touch()
        os.kill(os.getpid(), signal.SIGKILL)
    write_result(job)


def crash_process(job):
    os._exit(3)


def run_with_loader_workers(job):
    """On the first attempt, wait beside a forked and a spawned child, and fail if one exits."""
    if "SLURM_RESTART_COUNT" in os.environ:
        return write_result(job)
    contexts = {method: multiprocessing.get_context(method) for method in ("fork", "spawn")}
    workers = [
        context.Process(target=_idle_in_worker, args=[job.get_file(method)], daemon=True)
        for method, context in contexts.items()
    ]
    for worker in workers:
        worker.start()
    wait_until(lambda: all(job.get_file(method).exists() for method in contexts))
    write_text(job.get_file("ready"), " ".join(str(worker.pid) for worker in workers))
    wait_until(lambda: not all(worker.is_alive() for worker in workers))
    return write_text(job.error_file, "A loader worker exited.")


def _idle_in_worker(heartbeat_file):
    for _ in range(10_000):
        with heartbeat_file.open("a") as file:
            file.write(".")
        time.sleep(0.02)
