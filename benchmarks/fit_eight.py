"""Shows that each comparison detector learns, by fitting eight real tiles.

    python benchmarks/fit_eight.py DATA [DETECTOR ...] [--epochs N]

DATA is a directory of ``images`` with a COCO ``train.json``. A detector trains on eight of its
tiles with its default recipe, without augmentation. `mmgdv.test` then reloads the checkpoint and
scores the same tiles. Below an AP50 of 0.9, training restarts with twice the epochs. A detector
whose ImageNet weights cannot be downloaded trains from scratch, and its row says so.
"""

import argparse
import json
import shutil
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import mmgdv
from mmgdv.checkpoint.converters import imagenet
from mmgdv.config.loading import load_config
from mmgdv.utils.package_data import BASELINE_NAMES

TARGET_AP50, MAX_EPOCHS = 0.9, 1000


def write_tiles(data: Path, directory: Path) -> None:
    """Write eight evenly spaced tiles with objects, as both train and val."""
    coco = json.loads((data / "train.json").read_bytes())
    labelled = {box["image_id"] for box in coco["annotations"]}
    images = [image for image in coco["images"] if image["id"] in labelled]
    images = images[:: len(images) // 8][:8]
    boxes = [box for box in coco["annotations"] if box["image_id"] in {i["id"] for i in images}]
    (directory / "images").mkdir(parents=True)
    for split in ("train", "val"):
        copies = [{**image, "file_name": f"{split}_{image['file_name']}"} for image in images]
        for image, copy in zip(images, copies, strict=True):
            shutil.copy(
                data / "images" / image["file_name"], directory / "images" / copy["file_name"]
            )
        content = {**coco, "images": copies, "annotations": boxes}
        (directory / f"{split}.json").write_text(json.dumps(content))


def find_initial_weights(name: str) -> str:
    source = imagenet.strip_pretrained_init(load_config(name).model.backbone)
    try:
        return source if source and imagenet.download_weights(source) else "none"
    except mmgdv.MMGDVError:
        return "none"


def overfit_detector(name: str, tiles: Path, epochs: int, weights: str) -> float:
    steps = load_config(name).train_dataloader.dataset.late_pipeline
    pipeline = [step for step in steps if "Random" not in step["type"]]
    options = {
        "train_dataloader.dataset.pipeline": pipeline,
        "train_dataloader.dataset.late_pipeline": None,
        "train_cfg.val_interval": epochs,
        "default_hooks.checkpoint.every_seconds": 3600,
    }
    with TemporaryDirectory() as run:
        result = mmgdv.train(name, tiles, run, epochs=epochs, weights=weights, cfg_options=options)
        return mmgdv.test(result.checkpoint, tiles, split="train").AP50


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("detectors", nargs="*", default=BASELINE_NAMES)
    parser.add_argument("--epochs", type=int, default=60, help="of the first attempt")
    args = parser.parse_args()
    scores = []
    print("| Detector | Initial weights | Epochs | AP50 | Seconds |\n|---|---|---|---|---|")
    with TemporaryDirectory() as tiles:
        write_tiles(args.data, Path(tiles, "eight"))
        for name in args.detectors:
            weights, epochs, score = find_initial_weights(name), args.epochs, 0.0
            while score < TARGET_AP50 and epochs <= MAX_EPOCHS:
                start_time = time.monotonic()
                score = overfit_detector(name, Path(tiles, "eight"), epochs, weights)
                seconds = time.monotonic() - start_time
                print(
                    f"| `{name}` | {weights} | {epochs} | {score:.3f} | {seconds:.0f} |", flush=True
                )
                epochs *= 2
            scores.append(score)
    return int(min(scores) < TARGET_AP50)


if __name__ == "__main__":
    sys.exit(main())
