"""The Slurm executor on the cluster that tools/local_slurm.sh starts."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from executor_support import (
    dispatch_jobs,
    make_jobs,
    run_with_loader_workers,
    wait_until,
    write_result,
)

from mmgdv.errors import ConfigError
from mmgdv.executors import slurm

pytestmark = pytest.mark.skipif(
    "MMGDV_TEST_SLURM" not in os.environ, reason="needs tools/local_slurm.sh"
)


def run_command(*command):
    return subprocess.check_output(command, text=True).splitlines()


@pytest.fixture
def job_name(tmp_path, monkeypatch):
    """The name of the test's Slurm jobs, which are cancelled afterwards."""
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(sys.path))
    monkeypatch.setattr(slurm, "_POLL_INTERVAL_SECONDS", 0.5)
    name = slurm.SlurmArray(tmp_path / "slurm", {}).name
    yield name
    run_command("scancel", "--name", name)


@pytest.fixture
def start_jobs(job_name):
    """Returns a function that calls `dispatch_jobs` in a thread, and returns its future."""
    with ThreadPoolExecutor() as pool:
        yield lambda *arguments: pool.submit(dispatch_jobs, *arguments)
        run_command("scancel", "--name", job_name)


def list_tasks(job_name, fields):
    return run_command("squeue", "--noheader", "--array", "--name", job_name, "--format", fields)


def test_1500_jobs_wait_with_their_options_and_a_reason(start_jobs, job_name, tmp_path, capsys):
    options = dict(partition="gpu,gpu2", exclude="cpu1,cpu1", begin="now+1hour")
    failures = start_jobs(write_result, make_jobs(tmp_path, 1500), options)
    messages = []
    wait_until(lambda: messages.append(capsys.readouterr().err) or "BeginTime" in "".join(messages))
    tasks = [line.replace("gres/", "gres:") for line in list_tasks(job_name, "%P %l %b %x")]
    assert (len(tasks), set(tasks)) == (1500, {"gpu,gpu2 4:00:00 gres:gpu:1 cpu1"})
    assert len(set(list_tasks(job_name, "%F"))) == 2
    run_command("scancel", "--name", job_name)
    assert len(failures.result()) == 1500


@pytest.mark.usefixtures("job_name")
@pytest.mark.parametrize("options", [{}, dict(time="2-00:00")])
def test_consecutive_arrays_run_in_a_partition_with_a_short_limit(tmp_path, monkeypatch, options):
    monkeypatch.setattr(slurm, "query_max_array_size", lambda: 2)
    assert (
        dispatch_jobs(write_result, make_jobs(tmp_path, 3), dict(options, partition="gpu2")) == {}
    )


def test_time_limit_signal_requeues_the_job_once(start_jobs, job_name, tmp_path):
    (job,) = make_jobs(tmp_path, 1)
    failures = start_jobs(run_with_loader_workers, [job], {})
    wait_until(job.get_file("ready").exists)
    run_command("scancel", "--signal=USR2", "--name", job_name)
    assert failures.result() == {}
    assert job.get_file("result").read_text() == "1"  # The number of restarts.
    assert not job.error_file.exists()
    (log_file,) = tmp_path.glob("slurm/*.err")
    assert log_file.read_text().count("Caught signal") == 1


@pytest.mark.usefixtures("job_name")
@pytest.mark.parametrize(
    ("options", "message"),
    [(dict(partiton="gpu"), "unrecognized option"), (dict(partition="x"), "invalid partition")],
)
def test_mistyped_option_is_reported_in_the_words_of_sbatch(tmp_path, options, message):
    with pytest.raises(ConfigError, match=message):
        dispatch_jobs(write_result, make_jobs(tmp_path, 2), options)
