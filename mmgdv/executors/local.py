"""The local executor: worker processes that are each restricted to one GPU, or share the CPU."""

import gc
import os
import re
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait

import loky

from mmgdv.executors.jobs import Job, read_failure_message
from mmgdv.utils.fileio import write_text
from mmgdv.utils.logging import logger

# Matches the messages of PyTorch, cuBLAS, cuDNN and `mmgdv.train`, and loky's list of exit codes
# if it has the OOM killer's signal or is empty.
_OUT_OF_MEMORY_PATTERN = re.compile(
    r"out of memory|MemoryError|ALLOC(ATION)?_FAILED|not fit in memory|workers are \{(SIGKILL|\})"
)
# loky would restart a worker, with a warning, after a job that needs more memory than its first.
_DISABLED_LEAK_CHECK = dict(LOKY_MAX_MEMORY_LEAK_SIZE="1e15")


def run_in_workers[JobT: Job](
    run_job: Callable[[JobT], None], jobs: Sequence[JobT], jobs_per_gpu: int = 1
) -> Generator[JobT]:
    """Run each job in the next idle worker. A worker that crashes fails only its current job.

    A job that runs out of memory on a shared device is retried, and the device loses a worker.
    """
    workers = [_Worker(env) for env in _build_worker_environments(jobs_per_gpu, len(jobs))]
    pending, idle_workers = deque(jobs), deque(workers)
    running: dict[Future[None], tuple[_Worker, JobT, bool]] = {}
    thread_pool = ThreadPoolExecutor(len(workers))

    def count_other_workers(worker: _Worker) -> int:
        return sum(other.gpu_id == worker.gpu_id for other in workers if other is not worker)

    def remove_worker(worker: _Worker) -> None:
        worker.stop_process()  # An idle process would keep its GPU memory.
        workers.remove(worker)

    try:
        while pending or running:
            while idle_workers and pending:
                worker, job = idle_workers.popleft(), pending.popleft()
                future = thread_pool.submit(worker.submit_and_wait, run_job, job)
                running[future] = worker, job, count_other_workers(worker) > 0
            while idle_workers:
                remove_worker(idle_workers.pop())
            future = wait(running, return_when=FIRST_COMPLETED).done.pop()
            future.result()
            worker, job, was_shared = running.pop(future)
            if not (was_shared and is_out_of_memory(job)):
                idle_workers.append(worker)
                yield job
                continue
            job.error_file.unlink()
            pending.appendleft(job)
            other_count = count_other_workers(worker)
            logger.warning(
                f"{job.name} ran out of memory. Retrying it, with the jobs on its device reduced "
                f"to {other_count or 1} at a time."
            )
            if other_count:
                remove_worker(worker)
            else:
                idle_workers.append(worker)
    finally:
        thread_pool.shutdown(wait=False, cancel_futures=True)
        for worker in workers:
            worker.stop_process()


def is_out_of_memory(job: Job) -> bool:
    return not job.is_done and bool(_OUT_OF_MEMORY_PATTERN.search(read_failure_message(job)))


class _Worker:
    """A process with its own environment variables, which is restarted after a failed job."""

    def __init__(self, environment: dict[str, str]) -> None:
        self.environment, self.gpu_id = environment, environment.get("CUDA_VISIBLE_DEVICES")
        self.process: loky.ProcessPoolExecutor | None = None

    def submit_and_wait[JobT: Job](self, run_job: Callable[[JobT], None], job: JobT) -> None:
        is_reused = self.process is not None
        environment = self.environment | _DISABLED_LEAK_CHECK
        process = self.process = self.process or loky.ProcessPoolExecutor(
            1, initializer=_start_parent_watchdog, initargs=(os.getpid(),), env=environment
        )
        try:
            if is_reused:
                process.submit(_freeze_imported_objects).result()
            process.submit(run_job, job).result()
        except (Exception, SystemExit) as error:
            cause = " ".join(str(error).partition("Detailed tracebacks")[0].split())
            write_text(
                job.error_file,
                f"The worker process exited unexpectedly. {type(error).__name__}: {cause}",
            )
        if job.error_file.exists():  # A CUDA error leaves the process's context unusable.
            self.stop_process()

    def stop_process(self) -> None:
        process, self.process = self.process, None
        if process:
            process.shutdown(kill_workers=True)


def _build_worker_environments(jobs_per_gpu: int, job_count: int) -> list[dict[str, str]]:
    """Return each worker's environment variables: one GPU and an equal number of threads."""
    import torch

    gpu_count = torch.cuda.device_count()
    visible_ids = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(gpu_count))))
    gpus = [dict(CUDA_VISIBLE_DEVICES=gpu_id) for gpu_id in visible_ids.split(",")[:gpu_count]]
    devices = ((gpus or [{}]) * jobs_per_gpu)[:job_count]
    thread_count = max(1, torch.get_num_threads() // len(devices))
    common = dict(OMP_NUM_THREADS=str(thread_count), LOCAL_WORLD_SIZE=str(len(devices)))
    return [common | device for device in devices]


def _freeze_imported_objects() -> None:
    """Exclude the objects that outlive a worker's first job from later garbage collections.

    Nearly all of them belong to imported modules. Traversing them takes about 0.5 s per job.
    """
    if not gc.get_freeze_count():
        gc.collect()
        gc.freeze()


def _start_parent_watchdog(parent_pid: int) -> None:
    """Exit when the parent does. An orphaned worker would keep its job's directory locked."""

    def poll_parent() -> None:
        while os.getppid() == parent_pid:
            time.sleep(0.1)
        os._exit(1)

    threading.Thread(target=poll_parent, daemon=True).start()
