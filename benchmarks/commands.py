"""Times each command and its Python function, at a typical size and at ten times that.

Whole processes are timed, with start-up. The inputs are generated, and used for nothing else.
``detect`` starts with an empty cache, and remote sources are served on loopback. ``review`` is
timed until it prints its URL; ``review_latency.py`` times its page.
"""

import argparse
import os
import sqlite3
import sys
import tempfile
from collections.abc import Iterator
from contextlib import chdir, closing
from pathlib import Path
from typing import Any, NamedTuple

from measure import MMGDV, describe_machine, measure_command
from source_inputs import list_sources, serve_directory, write_sources
from synthetic_inputs import write_grid, write_scene

from mmgdv.datasets.synthetic import write_synthetic_dataset

TOOLS = Path(__file__).parents[1] / "tools"
PLUS, IMAGES, IMAGE_PX, SCENE_PX, TOWERS = "yolov9_gdv_plus_s", 100, 256, 3072, 2000
# Runs the command in its arguments, and stops it after its first line of output.
RUN_UNTIL_OUTPUT = """
import subprocess, sys
with subprocess.Popen(sys.argv[1:], stdout=subprocess.PIPE) as process:
    line = process.stdout.readline()
    process.kill()
sys.exit(not line)
"""


class Job(NamedTuple):
    command: str
    function: str
    size: str
    arguments: tuple[Any, ...]
    options: dict[str, Any]

    def build_commands(self) -> dict[str, tuple[object, ...]]:
        arguments = [*self.arguments]
        for name, value in self.options.items():
            flag = ("--no-" if value is False else "--") + name.replace("_", "-")
            arguments += [flag] if isinstance(value, bool) else [flag, value]
        options = {k: str(v) if isinstance(v, Path) else v for k, v in self.options.items()}
        call = f"mmgdv.{self.function}(*{list(map(str, self.arguments))}, **{options})"
        commands = {
            "command": (*MMGDV, *self.command.split(), *arguments),
            "Python": (sys.executable, "-c", f"import mmgdv; {call}"),
        }
        if self.command == "review":
            prefix = sys.executable, "-c", RUN_UNTIL_OUTPUT
            return {name: (*prefix, *command) for name, command in commands.items()}
        is_prediction_file = any(str(item).endswith(".json") for item in self.arguments)
        if (tool := TOOLS / f"{self.command}.py").exists() and not is_prediction_file:
            config = [self.arguments[0] / "config.py"] if self.command == "test" else []
            commands["tools"] = (sys.executable, tool, *config, *arguments)
        return commands


def generate_jobs(inputs: Path, size_factor: int, url: str) -> Iterator[Job]:
    """Yield each job at ``size_factor`` times the typical size, creating missing inputs."""
    directory, model = inputs / str(size_factor), inputs / "model"
    image_count = size_factor * IMAGES
    data, scene, label_file = directory / "data", directory / "scene.tif", directory / "marks.gpkg"
    towers, register = directory / "towers.gpkg", directory / "register.xlsx"
    aoi, predictions = directory / "aoi.gpkg", directory / "predictions.json"
    side = round(SCENE_PX * size_factor**0.5)
    if not directory.exists():
        write_synthetic_dataset(
            data,
            dict(train=image_count * 8 // 10, val=image_count // 10, test=image_count // 10),
            IMAGE_PX,
            size_factor,
        )
        write_scene(scene, label_file, side, seed=size_factor)
        write_grid(towers, register, size_factor * TOWERS, seed=size_factor)
    write_sources(scene)
    if not model.exists():
        training = ("--data", data, "--work-dir", model, "--epochs", 60, "--gsd", 1)
        measure_command(*MMGDV, "train", PLUS, *training, log=inputs / "log")
    config = PLUS if size_factor == 1 else "yolov9_gdv_s"
    weights = model if size_factor == 1 else directory / config
    if not weights.exists():
        untrained = ("--data", data, "--work-dir", weights, "--epochs", 0)
        measure_command(*MMGDV, "train", config, *untrained, log=inputs / "log")
    if not predictions.exists():
        testing = ("--data", data, "--split", "train", "--predictions", predictions)
        measure_command(*MMGDV, "test", model, *testing, log=inputs / "log")
    if not (reviewed := directory / "reviewed.gpkg").exists():
        measure_command(*MMGDV, "detect", model, scene, "--out", reviewed, log=inputs / "log")
        with closing(sqlite3.connect(reviewed)) as db, db:
            db.setconfig(sqlite3.SQLITE_DBCONFIG_ENABLE_TRIGGER, False)  # They need SpatiaLite.
            db.execute("UPDATE towers SET review_status = iif(fid % 5, 'accepted', 'rejected')")

    images, pixels = f"{image_count:,} images", f"{side:,} px"
    points = f"{size_factor * TOWERS:,} towers"
    out, run = dict(out="out.gpkg"), dict(data=data, work_dir="run", epochs=1)
    yield Job("data check", "check_data", images, (data,), dict(sheet="sheet.jpg"))
    sources, tiles = list_sources(directory, url), dict(labels=label_file, out="tiles", gsd=1)
    yield Job("data chip", "chip", pixels, (scene,), tiles)
    yield Job("data chip", "chip", f"{pixels}, reviewed", (scene,), dict(tiles, labels=reviewed))
    for kind in "a URL", "XYZ":
        yield Job("data chip", "chip", f"{pixels}, {kind}", (sources[kind],), tiles)
    yield Job("train", "train", images, (PLUS,), run)
    yield Job("train", "train", f"{images}, a dry run", (PLUS,), dict(run, dry_run=True))
    yield Job("test", "test", images, (model,), dict(data=data, split="all"))
    yield Job("test", "test", f"{images}, JSON", (predictions,), dict(data=data, split="train"))
    yield Job("benchmark", "benchmark", images, ("quick",), dict(run, detectors=PLUS))
    splits = dict(data=data, work_dir="run", export_splits="splits")
    yield Job("benchmark", "benchmark", f"{images}, only splits", ("quick",), splits)
    yield Job("info", "info", config, (config,), {})
    yield Job("export", "export", config, (weights,), dict(out="model.onnx"))
    yield Job("detect", "detect", pixels, (model, scene), out)
    for kind, source in sources.items():
        yield Job("detect", "detect", f"{pixels}, {kind}", (model, source), dict(out, aoi=aoi))
    corridor = dict(out, aoi=directory / "diagonal.gpkg", buffer=100)
    yield Job("detect", "detect", f"{pixels}, a corridor", (model, scene), corridor)
    yield Job("review", "review", pixels, (reviewed,), dict(browser=False))
    for suffix in (".kmz", ".xlsx", ".shp", ".fgb", ".osm"):
        yield Job("convert", "convert", f"{points}, {suffix}", (towers,), dict(out=f"out{suffix}"))
    yield Job("lines", "lines", points, (towers,), out)
    yield Job("compare", "compare", points, (towers, register), out)
    if size_factor == 1:
        yield Job("demo", "demo", "0.5 minutes", (), dict(minutes=0.5))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commands", nargs="*", metavar="COMMAND", help="default: all")
    parser.add_argument("--interfaces", nargs="+", default=["command", "Python", "tools"])
    parser.add_argument("--sizes", nargs="+", type=int, default=[1, 10], help="the size factors")
    parser.add_argument("--inputs", type=Path, default=Path("work_dirs/commands"), help="kept")
    args = parser.parse_args()
    inputs = args.inputs.absolute()
    inputs.mkdir(parents=True, exist_ok=True)
    with serve_directory(inputs) as server:
        os.environ.update(
            AWS_S3_ENDPOINT=server.url.removeprefix("http://"),
            AWS_HTTPS="NO",
            AWS_VIRTUAL_HOSTING="FALSE",
            AWS_NO_SIGN_REQUEST="YES",
        )
        jobs = [job for factor in args.sizes for job in generate_jobs(inputs, factor, server.url)]
        print_timings(jobs, args, inputs)


def print_timings(jobs: list[Job], args: argparse.Namespace, inputs: Path) -> None:
    print(f"{describe_machine()}\n\n| Command | Input | {' | '.join(args.interfaces)} |")
    print(f"|{'---|' * (2 + len(args.interfaces))}")
    for name in args.commands or dict.fromkeys(job.command for job in jobs):
        for job in (job for job in jobs if job.command == name):
            cells = dict.fromkeys(args.interfaces, "")
            for interface, command in job.build_commands().items():
                if interface in cells:
                    with tempfile.TemporaryDirectory() as temp_directory, chdir(temp_directory):
                        cold_cache = ("env", f"XDG_CACHE_HOME={temp_directory}")
                        prefix = cold_cache if name == "detect" else ()
                        cost = measure_command(*prefix, *command, log=inputs / "log")
                    cells[interface] = f"{cost.seconds:.1f} s, {cost.peak_mb:,} MB"
            print(f"| `{job.command}` | {job.size} | {' | '.join(cells.values())} |", flush=True)


if __name__ == "__main__":
    main()
