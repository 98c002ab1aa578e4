"""A distributed job in which one rank fails. No launcher ends the other rank.

The ranks are forked from the test's process, which saves their imports.
"""

import multiprocessing
import os
import socket
import sys
import time
from datetime import timedelta
from functools import cache

import pytest
import torch
from mmengine.hooks import Hook
from support import TINY_CONFIG

import mmgdv.apis.train  # noqa: F401 - Each rank would otherwise import it.
from mmgdv.cli import main

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="needs fork"),
    pytest.mark.filterwarnings("ignore:.*use of fork"),
]


@pytest.fixture
def run_ranks(towers, tmp_path, monkeypatch, capfd):
    """Returns a function that trains on two ranks, and first calls ``before_step(rank)``.

    That function returns the ranks' exit codes, their error messages, and the seconds from the
    first step to the last exit.
    """
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    variables = dict(WORLD_SIZE=2, MASTER_ADDR="127.0.0.1", MASTER_PORT=port)
    for name, value in dict(variables, GLOO_SOCKET_IFNAME="lo").items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    # Under NCCL, it blocks while another rank is in a collective.
    monkeypatch.setattr(torch.distributed, "destroy_process_group", lambda: time.sleep(600))
    first_step_file = tmp_path / "first_step"

    def run_rank(rank, before_step, options):
        @cache  # Every hook inherits the method.
        def start_first_step():
            first_step_file.touch()
            before_step(rank)

        Hook.before_train_iter = lambda *_, **__: start_first_step()
        os.environ["RANK"] = str(rank)
        torch.set_num_threads(1)  # OpenMP's threads do not survive a fork.
        paths = [TINY_CONFIG, "--data", towers, "--work-dir", tmp_path / "run"]
        sys.exit(main(["train", *map(str, paths), "--epochs", "1", *options]))

    def run_job(before_step, *options):
        context = multiprocessing.get_context("fork")
        ranks = [context.Process(target=run_rank, args=(n, before_step, options)) for n in (0, 1)]
        for process in ranks:
            process.start()
        for process in ranks:
            process.join(120)
            process.kill()
        lines = capfd.readouterr().err.splitlines()
        errors = sorted((line for line in lines if line.startswith("mmgdv: error")), key=len)
        seconds = time.time() - first_step_file.stat().st_mtime
        return [process.exitcode for process in ranks], errors, seconds

    return run_job


@pytest.mark.parametrize(("failing_rank", "is_peer_blocked"), [(1, False), (0, True)])
def test_exception_ends_every_rank_with_that_error(run_ranks, failing_rank, is_peer_blocked):
    """Under gloo, the peer's collective fails. Under NCCL it blocks, which the sleep imitates."""

    def before_step(rank):
        if rank == failing_rank:
            raise ValueError("bad batch")
        time.sleep(600 * is_peer_blocked)

    exit_codes, (own_error, peer_error), seconds = run_ranks(before_step)
    assert exit_codes == [1, 1]
    assert "ValueError: bad batch" in own_error
    assert peer_error == own_error.replace("error: ", f"error: Rank {failing_rank} failed: ", 1)
    assert seconds < 30


def test_configured_timeout_ends_a_job_whose_rank_hangs(run_ranks, monkeypatch):
    """The timeout is shortened after the start, which takes long on a loaded machine."""

    def before_step(rank):
        backend = torch.distributed.group.WORLD._get_backend(torch.device("cpu"))
        assert backend.options._timeout.total_seconds() == 123
        torch.distributed.set_timeout(timedelta(seconds=0.5))
        time.sleep(600 * rank)

    monkeypatch.setattr("mmgdv.engine.rank_failure._GRACE_SECONDS", 0.1)
    exit_codes, errors, _ = run_ranks(before_step, "--cfg-options", "env_cfg.dist_cfg.timeout=123")
    assert exit_codes == [1, 1]
    assert ["Timed out" in error for error in errors] == [True, True]
