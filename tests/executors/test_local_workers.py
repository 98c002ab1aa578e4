"""Several jobs on each GPU, and retries after an out-of-memory error. The GPUs are mocked."""

import pytest
import torch
from executor_support import (
    FileJob,
    crash_process,
    dispatch_jobs,
    fail_with_own_name,
    kill_first_attempt,
    make_jobs,
    retain_memory,
    run_with_limited_memory,
)
from support import TINY_CONFIG

import mmgdv
from mmgdv.errors import ConfigError
from mmgdv.executors import local


@pytest.fixture
def set_gpus(monkeypatch):
    def set_visible_ids(*gpu_ids):
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(gpu_ids))
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", ",".join(gpu_ids))

    return set_visible_ids


@pytest.mark.parametrize(
    ("gpu_ids", "counts", "expected_ids", "thread_count"),
    [
        (("5", "7"), (1, 9), ["5", "7"], "6"),
        (("5", "7"), (3, 9), ["5", "7"] * 3, "2"),
        (("5", "7"), (3, 3), ["5", "7", "5"], "4"),
        ((), (3, 9), [None] * 3, "4"),
    ],
)
def test_workers_alternate_between_gpus_and_divide_the_cores(
    set_gpus, monkeypatch, gpu_ids, counts, expected_ids, thread_count
):
    set_gpus(*gpu_ids)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 12)
    environments = local._build_worker_environments(*counts)  # per GPU, and in total
    assert [
        variables.pop("CUDA_VISIBLE_DEVICES", None) for variables in environments
    ] == expected_ids
    expected = dict(OMP_NUM_THREADS=thread_count, LOCAL_WORLD_SIZE=str(len(expected_ids)))
    assert environments == [expected] * len(expected_ids)


def test_job_that_runs_out_of_memory_is_retried_with_fewer_workers(set_gpus, tmp_path, capsys):
    """Two jobs hold the GPU until a third overflows it, so three must run at the same time."""
    set_gpus("3")
    jobs = make_jobs(tmp_path, 8)
    assert dispatch_jobs(run_with_limited_memory, jobs, jobs_per_gpu=3) == {}
    attempts = [line for job in jobs for line in job.get_file("attempts").read_text().split()]
    assert attempts == ["3"] * 9
    assert not list(tmp_path.glob("*.error"))
    assert capsys.readouterr().err.count("reduced to 2 at a time") == 1


def test_failure_is_final_unless_memory_ran_out_on_a_shared_gpu(set_gpus, tmp_path):
    set_gpus("0")
    jobs = [FileJob("CUDA out of memory", tmp_path), FileJob("bad config", tmp_path)]
    failures = dispatch_jobs(fail_with_own_name, jobs, jobs_per_gpu=2)
    assert failures == {job.name: job.name for job in jobs}
    assert [job.get_file("attempts").read_text().count("\n") for job in jobs] == [2, 1]


def test_killed_worker_is_retried_if_it_shared_the_device(set_gpus, tmp_path):
    set_gpus()
    jobs = make_jobs(tmp_path, 2)
    jobs[1].get_file("killed").touch()
    assert dispatch_jobs(kill_first_attempt, jobs, jobs_per_gpu=2) == {}


def test_crash_is_not_retried_as_an_out_of_memory_error(set_gpus, tmp_path, capsys):
    set_gpus()
    failures = dispatch_jobs(crash_process, make_jobs(tmp_path, 2), jobs_per_gpu=2)
    assert ["EXIT(3)" in message for message in failures.values()] == [True, True]
    assert "ran out of memory" not in capsys.readouterr().err


def test_worker_is_kept_after_its_memory_grows(set_gpus, tmp_path, monkeypatch):
    set_gpus()
    monkeypatch.setenv("LOKY_MAX_MEMORY_LEAK_SIZE", "1e7")
    jobs = make_jobs(tmp_path, 3)
    assert dispatch_jobs(retain_memory, jobs) == {}
    assert len({job.get_file("result").read_text() for job in jobs}) == 1


def test_out_of_memory_message_of_training_is_recognized(towers, tmp_path, monkeypatch):
    def raise_out_of_memory(*_, **__):
        raise torch.OutOfMemoryError

    monkeypatch.setattr("mmengine.model.BaseModel.train_step", raise_out_of_memory)
    with pytest.raises(ConfigError) as raised:
        mmgdv.train(TINY_CONFIG, towers, tmp_path / "run", epochs=1)
    (job,) = make_jobs(tmp_path, 1)
    job.error_file.write_text(str(raised.value))
    assert local.is_out_of_memory(job)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (dict(jobs_per_gpu=0), "from 1 to 64; got 0"),
        (dict(jobs_per_gpu=65), "from 1 to 64; got 65"),
        (dict(jobs_per_gpu=2.5), "from 1 to 64; got 2.5"),
        (dict(jobs_per_gpu=2, slurm_options={}), "cannot be combined with --slurm"),
    ],
)
def test_invalid_jobs_per_gpu_is_rejected(tmp_path, options, message):
    with pytest.raises(ConfigError, match=message):
        dispatch_jobs(fail_with_own_name, make_jobs(tmp_path, 1), **options)
