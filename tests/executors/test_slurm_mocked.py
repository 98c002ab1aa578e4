"""The Slurm executor, with shell scripts in place of Slurm's commands."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from executor_support import (
    dispatch_jobs,
    make_jobs,
    run_with_loader_workers,
    wait_until,
    write_result,
)
from hypothesis import given
from hypothesis import strategies as st
from support import write_file

from mmgdv.cli import main
from mmgdv.errors import ConfigError
from mmgdv.executors import slurm
from mmgdv.executors.slurm_options import parse_minutes

PARTITIONS = """cpu* (null) infinite
gpu gpu:a100:4(S:0-1) 2-00:00:00
gpu2 (null) 4:00:00
gpu2 gpu:v100:2 4:00:00
short (null) 30:00"""


class MockCluster:
    """Its sbatch copies each batch script to ``batch-ID``. Job ids start at 1."""

    def __init__(self, directory):
        self.directory, self.delays = directory, []
        self.set_command("sinfo", f"echo '{PARTITIONS}'")
        self.set_command("scontrol", "echo 'MaxArraySize            = 1001'")
        self.set_command("squeue", "")
        self.set_command("srun", "")
        self.set_command("sbatch", 'cp "$1" batch-$call; echo "Submitted batch job $call"')

    def set_command(self, name, script):
        """In ``script``, ``$call`` counts the calls of the command from 1."""
        header = f'cd {self.directory}; echo "$*" >>{name}.log; call=$(($(wc -l <{name}.log)))'
        write_file(self.directory / name, f"#!/bin/sh\n{header}\n{script}\n").chmod(0o755)

    def read_script(self, job_id=1):
        return (self.directory / f"batch-{job_id}").read_text()

    def read_directives(self, job_id=1):
        return dict(re.findall(r"^#SBATCH --([\w-]+)=?(.*)", self.read_script(job_id), re.M))


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    mock = MockCluster(tmp_path / "bin")
    monkeypatch.setenv("PATH", str(mock.directory), prepend=os.pathsep)
    monkeypatch.delenv("SBATCH_PARTITION", raising=False)
    monkeypatch.setattr(slurm, "time", SimpleNamespace(sleep=mock.delays.append))
    return mock


def submit_jobs(directory, options, count=2):
    return dispatch_jobs(write_result, make_jobs(directory, count), options)


def test_command_line_options_reach_sbatch_as_typed(cluster, marker, tmp_path):
    from scene_support import UTM_TRANSFORM, write_raster
    from support import make_noise_image

    scene = write_raster(tmp_path / "a.tif", make_noise_image(0), UTM_TRANSFORM)
    options = ["partition=gpu,gpu2", "exclude=a,n[01-04,07]", "constraint=[x|y]", "account=007"]
    options += ["comment=two words", "mail-type=END,FAIL", "reservation=r1", "exclusive=true"]
    options += ["time=1:30:00", "setup=module load cuda", "srun_args=--cpu-bind=map_cpu:0,1 -v"]
    main(
        ["detect", str(marker.file), str(scene), "--out", f"{tmp_path}/a.gpkg", "--slurm", *options]
    )
    expected = dict(partition="gpu,gpu2", exclude="'a,n[01-04,07]'", constraint="'[x|y]'")
    expected |= dict(account="007", comment="'two words'", reservation="r1", exclusive="")
    expected |= {"mail-type": "END,FAIL", "time": "90", "gres": "gpu:1", "cpus-per-task": "4"}
    assert expected.items() <= cluster.read_directives().items()
    assert re.search(
        r"\nmodule load cuda\n.* --cpu-bind=map_cpu:0,1 -v ", cluster.read_script(), re.S
    )


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, dict(time="1440", gres=None)),
        (dict(partition="gpu"), dict(time="1440", gres="gpu:1")),
        (dict(partition=["gpu", "gpu2"]), dict(partition="gpu,gpu2", time="240", gres="gpu:1")),
        (dict(partition="gpu", gpus="2", time=2000), dict(time="2000", gres=None, gpus="2")),
        (dict(partition="short"), dict(time="30")),
        (dict(partition="short", time=600), dict(time="30")),
        (dict(exclusive=False, additional_parameters={"nice": 5}), dict(exclusive=None, nice="5")),
    ],
)
def test_resources_and_time_follow_the_partitions(cluster, tmp_path, options, expected):
    submit_jobs(tmp_path, options)
    directives = cluster.read_directives()
    assert {key: directives.get(key) for key in expected} == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (dict(time="2h"), "`time` in --slurm must be minutes, .*got '2h'"),
        (dict(time=0), "`time` in --slurm must be minutes"),
        (dict(array_parallelism="0"), "must be a positive integer"),
        (dict(use_srun="no"), "must be true or false"),
        (dict(comment="a\ntouch b"), "must be one line of text"),
        (dict(partition=""), "must be one line of text"),
        (dict(srun_args="'a"), "cannot be parsed"),
        (dict(additional_parameters="nice=5"), "pass each option as KEY=VALUE"),
        (dict(output="log.txt"), "mmgdv sets it"),
        ({"a b": "c"}, "takes KEY=VALUE pairs"),
    ],
)
def test_invalid_option_is_rejected_before_submission(cluster, tmp_path, options, message):
    with pytest.raises(ConfigError, match=message):
        submit_jobs(tmp_path, options)
    assert not list(cluster.directory.glob("batch-*"))


@given(st.integers(0, 400), st.integers(0, 23), st.integers(0, 59))
def test_each_time_format_of_slurm_is_parsed(days, hours, minutes):
    total = 1440 * days + 60 * hours + minutes
    texts = [f"{total}", f"{total}:00", f"{24 * days + hours}:{minutes:02}:00"]
    texts += [f"{days}-{hours}:{minutes}", f"{days}-{hours:02}:{minutes:02}:00"]
    assert set(map(parse_minutes, texts)) == {total}
    assert parse_minutes(f"{days}-{hours}") == total - minutes
    assert parse_minutes(f"{total}:01") == total + 1


@pytest.mark.parametrize(
    "config", ["MaxArraySize = 4", "MaxArraySize = 99\nSchedulerParameters = a,max_array_tasks=4"]
)
def test_jobs_are_split_into_consecutive_arrays(cluster, tmp_path, capsys, config):
    cluster.set_command("scontrol", f"echo '{config}'")
    submit_jobs(tmp_path, dict(array_parallelism="3", dependency="afterok:77"), count=10)
    directives = [cluster.read_directives(job_id) for job_id in (1, 2, 3)]
    assert [(entry["array"], entry["dependency"]) for entry in directives] == [
        ("0-3%3", "afterok:77"),
        ("0-3%3", "afterany:1"),
        ("0-1%2", "afterany:2"),
    ]
    assert "Submitted 10 jobs as Slurm arrays 1, 2, 3" in capsys.readouterr().err


def test_rejected_second_array_reports_the_accepted_jobs(cluster, tmp_path):
    cluster.set_command("scontrol", "echo 'MaxArraySize = 2'")
    cluster.set_command("sbatch", "[ $call = 1 ] && echo job 1 || { echo QOSLimit >&2; exit 1; }")
    with pytest.raises(ConfigError, match="QOSLimit\nThe first 2 were accepted"):
        submit_jobs(tmp_path, {}, count=4)


def test_each_pending_reason_is_logged_once(cluster, tmp_path, capsys):
    lines = "RUNNING None\nPENDING QOSMaxWallDurationPerJobLimit\nPENDING ReqNodeNotAvail, Reserved"
    cluster.set_command("squeue", f"case $call in 2|3|4) echo '{lines}';; esac")
    submit_jobs(tmp_path, {})
    reasons = re.findall("Reason: (.*)", capsys.readouterr().err)
    assert reasons == ["QOSMaxWallDurationPerJobLimit", "ReqNodeNotAvail, Reserved"]


def test_failing_squeue_is_retried_for_five_minutes(cluster, tmp_path):
    cluster.set_command("squeue", "echo Unable to contact slurm controller >&2; exit 1")
    with pytest.raises(ConfigError, match=r"Unable to contact slurm controller.*9 times in a row"):
        submit_jobs(tmp_path, {})
    assert sum(cluster.delays) == 300


def test_intermittent_squeue_failures_do_not_accumulate(cluster, tmp_path):
    script = "[ $((call % 8)) = 0 ] || exit 1; [ $call != 16 ] || echo RUNNING None"
    cluster.set_command("squeue", script)
    assert "terminated" in submit_jobs(tmp_path, {})["job0"]
    assert len((cluster.directory / "squeue.log").read_text().splitlines()) == 24


def test_signal_to_every_process_requeues_the_job_once(cluster, tmp_path):
    (job,) = make_jobs(tmp_path, 1)
    dispatch_jobs(run_with_loader_workers, [job], {})
    variables = dict(SUBMITIT_EXECUTOR="slurm", SLURM_JOB_ID="1")
    variables["PYTHONPATH"] = os.pathsep.join(sys.path)
    command = [sys.executable, "-m", "submitit.core._submit", tmp_path / "slurm"]
    with subprocess.Popen(command, env=os.environ | variables) as process:
        wait_until(job.get_file("ready").exists)
        for pid in job.get_file("ready").read_text().split():
            os.kill(int(pid), signal.SIGUSR2)
        heartbeats = [job.get_file(method) for method in ("fork", "spawn")]
        sizes = {file: file.stat().st_size for file in heartbeats}
        wait_until(
            lambda: (
                process.poll() is not None
                or all(file.stat().st_size > size + 2 for file, size in sizes.items())
            )
        )
        process.send_signal(signal.SIGUSR2)
    assert Path(cluster.directory, "scontrol.log").read_text() == "show config\nrequeue 1\n"
    assert not job.error_file.exists()
