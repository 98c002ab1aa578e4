"""Write a run, an export and a study of tiny models into a new directory, with their outputs."""

import json
import os
import shutil
import sys
from pathlib import Path

import cv2
import numpy as np

import mmgdv
from mmgdv.config.loading import load_config
from mmgdv.datasets.synthetic import generate_synthetic_scene, write_synthetic_dataset

PARTS = "backbone", "neck", "bbox_head.head_module"
NARROW_CONFIGS = dict(
    plus=("yolov9_gdv_plus_s", {
        "model.backbone.widths": (8, 16, 16, 16, 16),
        "model.neck.in_channels": (16, 16, 16),
        "model.neck.out_channels": 16,
        "model.bbox_head.head_module.in_channels": (16, 16),
    }),
    gdv=("yolov9_gdv_s", {
        **{f"model.{part}.widen_factor": 1 / 16 for part in PARTS},
        **{f"model.{part}.depth": 1 for part in PARTS[:2]},
        "model.backbone.dbb.layers": [4],
        "model.neck.dbb": None,
    }),
)  # fmt: skip


def main(directory):
    directory.mkdir(parents=True)
    os.chdir(directory)
    write_synthetic_dataset(Path("data"), dict(train=32, val=4, test=4), 64, seed=0)
    tower_positions = np.array([(60, 60), (190, 70), (120, 190)], float)
    image, _ = generate_synthetic_scene(256, tower_positions, np.random.default_rng(0))
    cv2.imwrite("scene.jpg", image)
    # The configs are dumped in full, so that the built-in ones may change.
    for name, (builtin_config, options) in NARROW_CONFIGS.items():
        load_config(builtin_config, options).dump(f"{name}.py")

    calibration = dict(calibration=dict(screener_steps=400))
    mmgdv.train("plus.py", "data", "run", epochs=200, gsd=1, cfg_options=calibration)
    mmgdv.export("run", "model.onnx")
    Path("study.py").write_text('detectors = ["plus.py", "gdv.py"]\nrounds, epochs = 1, 70\n')
    mmgdv.benchmark("study.py", "data", "study")

    expected = dict(boxes={})
    for file in Path().rglob("best.pth"):
        mmgdv.test(file, "data", predictions="predictions.json")
        expected["boxes"][file.as_posix()] = max(
            json.loads(Path("predictions.json").read_bytes()), key=lambda box: box["score"]
        )
    expected["towers"] = [
        tower.box.bounds for tower in mmgdv.detect("run", "scene.jpg", runtime="torch").towers
    ]
    Path("given.json").write_text(json.dumps(expected, indent=2))

    for log_directory in [path.parent for path in Path().rglob("vis_data")]:
        shutil.rmtree(log_directory)
    for unused_name in (
        "predictions.json",
        ".lock",
        "curves.png",
        "predictions.jpg",
        "output.txt",
        "report.html",
    ):
        for file in Path().rglob(unused_name):
            file.unlink()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
