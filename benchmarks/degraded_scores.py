"""Scores runs on a data set's images as they are, in haze, and with pixels twice as large.

DATA is as for ``train_vs_ultralytics.py``.
"""

import argparse
import json
import tempfile
from pathlib import Path

import cv2

import mmgdv
from mmgdv.datasets.corruptions import Degradation
from mmgdv.datasets.images import read_image

CONDITIONS = {
    "Clean": Degradation(),
    "Hazy": Degradation(haze=0.7, depth=1),  # The transmission is 0.5.
    "Pixels twice as large": Degradation(coarser=2),
}


def compute_degraded_ap(run: Path, data: Path, split: str) -> list[float]:
    coco, scores = json.loads((data / f"{split}.json").read_bytes()), []
    for degrade in CONDITIONS.values():
        with tempfile.TemporaryDirectory() as temp_directory:
            images = [{**image, "file_name": f"{image['id']}.png"} for image in coco["images"]]
            for image, copy in zip(coco["images"], images, strict=True):
                pixels = degrade(read_image(data / "images" / image["file_name"]))
                cv2.imwrite(Path(temp_directory, copy["file_name"]), pixels)
            Path(temp_directory, "labels.json").write_text(json.dumps({**coco, "images": images}))
            scores.append(mmgdv.test(run, temp_directory, split="all").AP)
    return scores


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("runs", type=Path, nargs="+", metavar="RUN")
    args = parser.parse_args()
    print(f"| AP on test | {' | '.join(CONDITIONS)} |\n|{'---|' * (1 + len(CONDITIONS))}")
    for run in args.runs:
        cells = " | ".join(f"{ap:.3f}" for ap in compute_degraded_ap(run, args.data, "test"))
        print(f"| {run.name} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
