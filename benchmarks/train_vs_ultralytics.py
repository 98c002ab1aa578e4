"""Trains detectors of mmgdv and tuned ones of Ultralytics for a set time, one after the other.

DATA holds ``images`` and the COCO files ``train.json``, ``val.json`` and ``test.json``. Both sides
start from random weights, and pycocotools scores both on ``test``. The peer is installed in an
environment of its own, with the same PyTorch. A run that has finished in ``--out`` is not repeated.
"""

import argparse
import contextlib
import io
import json
import shutil
import subprocess
import venv
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from measure import MMGDV, describe_machine, measure_command
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

BENCHMARK_DIRECTORY = Path(__file__).parent
PEER = "ultralytics==8.4.277"
PEER_MODELS = ("yolo11s", "yolov9s")
INFERENCE_REQUIREMENTS = ("sahi==0.17.0", "openvino", "nncf", "onnx", "geopandas", "rasterio")
TRAINING_REQUIREMENTS = ("matplotlib",)  # peer_train.py takes a font from it, not from the network.
# glibc then reuses freed feature maps, as mmgdv has it do. The peer's steps gain a fifth.
MALLOC_ENVIRONMENT = ("env", "MALLOC_MMAP_MAX_=0", f"MALLOC_TRIM_THRESHOLD_={2**32}")
RUNS = ("yolo11s:20", "yolov9s:20", "yolov9_gdv_plus_s:5", "yolov9_gdv_plus_s:20", "yolov9_gdv_s:5")


class Run(NamedTuple):
    model: str
    minutes: float
    seed: int

    @classmethod
    def parse(cls, text: str) -> Run:
        model, minutes, *seed = text.split(":")
        return cls(model, float(minutes), int(seed[0]) if seed else 0)

    @property
    def directory_name(self) -> str:
        return f"{Path(self.model).stem}-{self.minutes:g}min-seed{self.seed}"


def install_peer(environment: Path) -> Path:
    """Install the peer with the PyTorch version that mmgdv has, and return its interpreter."""
    python = environment / "bin" / "python"
    if not python.exists():
        venv.create(environment, symlinks=True, with_pip=True)
    pip = (python, "-m", "pip", "--quiet")
    if subprocess.run([*pip, "show", "ultralytics"], capture_output=True).returncode:
        matching_versions = [
            f"{name}=={version(name).partition('+')[0]}" for name in ("torch", "torchvision")
        ]
        subprocess.run(
            [
                *pip,
                "install",
                PEER,
                *INFERENCE_REQUIREMENTS,
                *TRAINING_REQUIREMENTS,
                *matching_versions,
            ],
            check=True,
        )
    return python


def score_predictions(truth_file: Path, predictions: Path) -> dict[str, float]:
    if not json.loads(predictions.read_bytes()):
        return dict(AP=0.0, AP50=0.0)
    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO(truth_file)
        truth.dataset.setdefault("info", {})
        evaluation = COCOeval(truth, truth.loadRes(str(predictions)), "bbox")
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    return dict(AP=round(float(evaluation.stats[0]), 3), AP50=round(float(evaluation.stats[1]), 3))


def train_mmgdv(run: Run, data: Path, directory: Path) -> dict[str, Any]:
    options = (
        "--data",
        data,
        "--work-dir",
        directory,
        "--minutes",
        run.minutes,
        "--seed",
        run.seed,
    )
    cost = measure_command(*MMGDV, "train", run.model, *options, log=Path(f"{directory}.log"))
    found = ("--predictions", directory / "predictions.json")
    measure_command(*MMGDV, "test", directory / "best.pth", *found, log=directory / "test.log")
    summary = json.loads((directory / "run.json").read_bytes())
    curve = [(point["seconds"], point["AP"]) for point in summary["history"]["val"]]
    return dict(images_per_second=summary["images_per_second"], **cost._asdict(), val_AP=curve)


def train_peer(run: Run, data: Path, directory: Path, size: int, python: Path) -> dict[str, Any]:
    options = ("--model", run.model, "--minutes", run.minutes, "--seed", run.seed, "--size", size)
    command = (
        *MALLOC_ENVIRONMENT,
        python,
        BENCHMARK_DIRECTORY / "peer_train.py",
        data,
        directory,
        *options,
    )
    cost = measure_command(*command, log=Path(f"{directory}.log"))
    throughput = json.loads((directory / "speed.json").read_bytes())
    curve = sorted(
        (int(found.stem.removeprefix("val-")), score_predictions(data / "val.json", found)["AP"])
        for found in directory.glob("val-*.json")
    )
    speed = throughput["images"] / throughput["seconds"]
    return dict(images_per_second=speed, **cost._asdict(), val_AP=curve)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument(
        "runs",
        type=Run.parse,
        nargs="*",
        default=list(map(Run.parse, RUNS)),
        metavar="MODEL:MINUTES[:SEED]",
        help=f"a config of mmgdv, or the peer's {' or '.join(PEER_MODELS)}",
    )
    parser.add_argument("--out", type=Path, default=Path("work_dirs/train_vs_ultralytics"))
    parser.add_argument("--peer-size", type=int, default=320, help="the peer's input")
    parser.add_argument("--peer-env", type=Path, default=BENCHMARK_DIRECTORY.parent / ".venv-peer")
    args = parser.parse_args()

    print(f"{describe_machine()}\n\n| Run | AP50 | AP | Images per second | Seconds | Peak MB |")
    print(f"|{'---|' * 6}")
    for run in args.runs:
        directory = args.out / args.data.name / run.directory_name
        if not (result := directory / "result.json").exists():
            shutil.rmtree(directory, ignore_errors=True)
            if run.model in PEER_MODELS:
                row = train_peer(
                    run, args.data, directory, args.peer_size, install_peer(args.peer_env)
                )
            else:
                row = train_mmgdv(run, args.data, directory)
            scores = score_predictions(args.data / "test.json", directory / "predictions.json")
            result.write_text(json.dumps({**run._asdict(), **scores, **row}))
        cells = "{AP50:.3f} | {AP:.3f} | {images_per_second:.1f} | {seconds:.0f} | {peak_mb}"
        print(
            f"| {run.directory_name} | {cells.format(**json.loads(result.read_bytes()))} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
