"""Measures how well mmgdv fills a GPU. Each table row is printed as soon as it is known.

``training`` gives the images per second of ``yolo11_s`` and of Ultralytics' YOLO11-S, on the same
images at the same input size. ``study`` gives the wall time of a study with one job on each GPU,
and with several. The images are generated, and no network is needed.
"""

import argparse
import csv
import sys
import tempfile
from pathlib import Path
from statistics import fmean

from measure import MMGDV, describe_machine, measure_command
from train_vs_ultralytics import Run, train_mmgdv, train_peer

from mmgdv.datasets.synthetic import write_synthetic_dataset

PARTS = ("training", "study")


def write_dataset(directory: Path, train_count: int, size: int) -> Path:
    write_synthetic_dataset(directory, dict(train=train_count, val=16, test=16), size, seed=0)
    return directory


def measure_training(args: argparse.Namespace, root: Path) -> None:
    """The input size of ``yolo11_s`` is that of the images."""
    data = write_dataset(root / "training-data", args.training_images, args.size)
    print("\n| Training | Images per second | Ratio to Ultralytics |\n|---|---|---|", flush=True)
    peer = train_peer(Run("yolo11s", args.minutes, 0), data, root / "peer", args.size, args.python)
    print(f"| Ultralytics | {peer['images_per_second']:.1f} | 1 |", flush=True)
    for batch_size in args.batch_sizes:
        config = root / f"batch_{batch_size}.py"
        value = batch_size if batch_size.isdigit() else repr(batch_size)
        loader = f"train_dataloader = dict(batch_size={value})"
        config.write_text(f"_base_ = 'mmgdv::baselines/yolo11_s.py'\n{loader}\n")
        run = Run(str(config), args.minutes, 0)
        speed = train_mmgdv(run, data, root / config.stem)["images_per_second"]
        ratio = speed / peer["images_per_second"]
        print(f"| `yolo11_s`, batch size {batch_size} | {speed:.1f} | {ratio:.2f} |", flush=True)


def measure_study(args: argparse.Namespace, root: Path) -> None:
    """The mean AP50 shows whether sharing a GPU changes the results."""
    data = write_dataset(root / "study-data", args.study_images, args.size)
    options = ("--data", data, "--detectors", args.detector, "--rounds", args.rounds)
    print("\n| Jobs per GPU | Seconds | Ratio to the first row | Mean AP50 | Retries |")
    print("|---|---|---|---|---|", flush=True)
    first_seconds = None
    for job_count in args.jobs_per_gpu:
        directory, log = root / f"study-{job_count}", root / f"study-{job_count}.log"
        command = (*MMGDV, "benchmark", "quick", *options, "--epochs", args.epochs)
        seconds = measure_command(
            *command, "--work-dir", directory, "--jobs-per-gpu", job_count, log=log
        ).seconds
        first_seconds = first_seconds or seconds
        with (directory / "results.csv").open(encoding="utf-8-sig") as file:
            score = fmean(float(row["AP50"]) for row in csv.DictReader(file))
        retry_count = log.read_text("utf-8").count("ran out of memory")
        cells = f"{seconds:.0f} | {seconds / first_seconds:.2f} | {score:.3f} | {retry_count}"
        print(f"| {job_count} | {cells} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("parts", nargs="*", choices=PARTS, help="default: both")
    add("--out", type=Path, help="a new directory for the runs and logs (default: a temporary one)")
    add("--size", type=int, default=320, help="the side of the images, a multiple of 32")
    add("--minutes", type=float, default=0.75, help="the length of each training")
    add("--training-images", type=int, default=1024)
    add("--batch-sizes", nargs="+", default=["auto"], help="of mmgdv; the peer has 64 on a GPU")
    add("--python", type=Path, default=Path(sys.executable), help="one that has Ultralytics")
    add("--jobs-per-gpu", type=int, nargs="+", default=[1, 5])
    add("--detector", default="yolov9_gdv_plus_s", help="the study's only detector")
    add("--rounds", type=int, default=10)
    add("--epochs", type=int, default=6, help="of each job")
    add("--study-images", type=int, default=128)
    args = parser.parse_args()

    root = args.out or Path(tempfile.mkdtemp(prefix="mmgdv-gpu-"))
    print(f"{describe_machine()}. The logs are in {root}.")
    for part in args.parts or PARTS:
        dict(training=measure_training, study=measure_study)[part](args, root.resolve())


if __name__ == "__main__":
    main()
