"""Measures a command's wall time and peak memory. Linux and macOS only."""

import json
import os
import platform
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

MMGDV = (sys.executable, "-m", "mmgdv")


class Cost(NamedTuple):
    seconds: float
    peak_mb: float


def measure_command(*command: object, log: Path) -> Cost:
    """Run ``command`` from a small process, since a child's peak includes its parent's memory."""
    log.parent.mkdir(parents=True, exist_ok=True)
    timer = (sys.executable, __file__, log, *map(str, command))
    if not (stdout := subprocess.run(timer, stdout=subprocess.PIPE).stdout):
        raise SystemExit(f"{command} failed; see {log}.")
    return Cost(*json.loads(stdout))


def _run_child(log: Path, command: list[str]) -> None:
    with log.open("wb") as output:
        start_time = time.monotonic()
        process = subprocess.Popen(command, stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
    unit = 1 if sys.platform == "darwin" else 1024
    if not status:
        print([round(time.monotonic() - start_time, 2), round(usage.ru_maxrss * unit / 2**20)])


def list_gpus() -> list[str]:
    query = ("nvidia-smi", "--query-gpu=name", "--format=csv,noheader")
    return subprocess.check_output(query, text=True).splitlines() if shutil.which(query[0]) else []


def describe_machine() -> str:
    cpu = f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}"
    return ", ".join([cpu, *list_gpus()])


if __name__ == "__main__":
    _run_child(Path(sys.argv[1]), sys.argv[2:])
