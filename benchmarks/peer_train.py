"""Trains a tuned Ultralytics model and writes its predictions. Runs in the peer's environment.

``train_vs_ultralytics.py`` calls it, with a data directory of ``images`` and three COCO files.
"""

import argparse
import json
import os
import shutil
import time
from pathlib import Path
from typing import Any

import matplotlib
import torch

SNAPSHOT_COUNT = 6  # Evenly spaced in time, for the accuracy curve.
SETTINGS = dict(
    batch=8,
    nbs=8,
    optimizer="AdamW",
    lr0=0.002,
    momentum=0.9,
    warmup_bias_lr=0,
    flipud=0.5,
    close_mosaic=3,
    cache="ram",
    val=False,
    plots=False,
)
# On a GPU, a larger batch costs no more time per step, and saving each epoch would stall it.
GPU_SETTINGS = dict(batch=64, nbs=64, save=False)


def write_yolo(data: Path, out: Path) -> Path:
    """Write the data set in YOLO format, and return the path of its YAML file."""
    for split in ("train", "val"):
        coco = json.loads((data / f"{split}.json").read_bytes())
        classes = {category["id"]: n for n, category in enumerate(coco["categories"])}
        images, labels = out / "images" / split, out / "labels" / split
        images.mkdir(parents=True)
        labels.mkdir(parents=True)
        for image in coco["images"]:
            shutil.copyfile(data / "images" / image["file_name"], images / image["file_name"])
            width, height = image["width"], image["height"]
            with (labels / image["file_name"]).with_suffix(".txt").open("w") as file:
                for box in coco["annotations"]:
                    if box["image_id"] == image["id"]:
                        x, y, w, h = box["bbox"]
                        row = (x + w / 2) / width, (y + h / 2) / height, w / width, h / height
                        print(classes[box["category_id"]], *row, file=file)
    names = [category["name"] for category in coco["categories"]]
    description = dict(path=str(out), train="images/train", val="images/val", names=names)
    (out / "data.yaml").write_text(json.dumps(description))
    return out / "data.yaml"


def write_predictions(model: Any, data: Path, split: str, size: int, out: Path) -> None:
    coco = json.loads((data / f"{split}.json").read_bytes())
    predictions = []
    for image in coco["images"]:
        path = data / "images" / image["file_name"]
        boxes = model.predict(path, imgsz=size, conf=0.001, verbose=False)[0].boxes
        for x1, y1, x2, y2, score, label in boxes.data.tolist():
            category = coco["categories"][int(label)]["id"]
            box = [x1, y1, x2 - x1, y2 - y1]
            predictions.append(
                dict(image_id=image["id"], category_id=category, bbox=box, score=score)
            )
    out.write_text(json.dumps(predictions))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--minutes", type=float, required=True)
    parser.add_argument("--size", type=int, required=True)
    parser.add_argument("--model", default="yolov9s")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--settings", type=json.loads, default={}, help="to try others, as JSON")
    args = parser.parse_args()
    out = args.out.resolve()

    (out / "settings").mkdir(parents=True)
    os.environ.update(
        CI="true", YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_CONFIG_DIR=f"{out}/settings"
    )
    from ultralytics import YOLO, settings
    from ultralytics.utils import USER_CONFIG_DIR

    settings.update(sync=False)
    font = Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf")
    shutil.copyfile(font, USER_CONFIG_DIR / "Arial.ttf")

    thread_count = torch.get_num_threads()
    start_times: list[float] = []
    step_end_times: list[float] = []
    snapshots: list[tuple[float, Path]] = []

    def save_snapshot(trainer: Any) -> None:
        seconds = step_end_times[-1] - start_times[0]
        is_due = len(snapshots) + 1 <= min(
            SNAPSHOT_COUNT * seconds / (60 * args.minutes), SNAPSHOT_COUNT - 1
        )
        if (is_due or trainer.stop) and not trainer.args.save:
            trainer.save_model()
        if is_due:
            snapshots.append(
                (seconds, shutil.copyfile(trainer.last, out / f"stage-{len(snapshots)}.pt"))
            )

    model = YOLO(f"{args.model}.yaml")
    for event in ("on_train_start", "on_predict_start"):  # It would leave one core idle.
        model.add_callback(event, lambda _: torch.set_num_threads(thread_count))
    model.add_callback("on_train_start", lambda _: start_times.append(time.monotonic()))
    model.add_callback("on_train_batch_end", lambda _: step_end_times.append(time.monotonic()))
    model.add_callback("on_fit_epoch_end", save_snapshot)
    model.train(
        data=write_yolo(args.data, out / "data"),
        time=args.minutes / 60,
        imgsz=args.size,
        seed=args.seed,
        project=out,
        name="run",
        **SETTINGS | (GPU_SETTINGS if torch.cuda.is_available() else {}) | args.settings,
    )
    loader = model.trainer.train_loader
    images = round(len(step_end_times) * len(loader.dataset) / len(loader))
    (out / "speed.json").write_text(
        json.dumps(dict(images=images, seconds=step_end_times[-1] - start_times[0]))
    )

    write_predictions(model, args.data, "test", args.size, out / "predictions.json")
    for seconds, weights in [*snapshots, (step_end_times[-1] - start_times[0], model.trainer.last)]:
        write_predictions(
            YOLO(weights), args.data, "val", args.size, out / f"val-{seconds:.0f}.json"
        )


if __name__ == "__main__":
    main()
