"""Write a study whose detectors name and inherit a built-in config, into a new directory.

Release 0.1.0 wrote ``shipped-config-study`` with it.
"""

import os
import shutil
import sys
from pathlib import Path

import mmgdv
from mmgdv.datasets.synthetic import write_synthetic_dataset

STUDY = """\
detectors = ["yolov9_gdv_plus_s", "inheriting.py"]
rounds, epochs = 1, 2
cfg_options = {
    "model.backbone.widths": (8, 16, 16, 16, 16),
    "model.neck.in_channels": (16, 16, 16),
    "model.neck.out_channels": 16,
    "model.bbox_head.head_module.in_channels": (16, 16),
    "train_dataloader.num_workers": 0,
    "val_dataloader.num_workers": 0,
    "test_dataloader.num_workers": 0,
}
"""
INHERITING_CONFIG = '_base_ = "mmgdv::yolov9_gdv/yolov9_gdv_plus_s.py"\nreference_lr = 0.003\n'
UNUSED_FILES = ".lock", "config.py", "curves.png", "predictions.jpg", "output.txt", "report.html"


def write_study(directory):
    directory.mkdir(parents=True)
    os.chdir(directory)
    write_synthetic_dataset(Path("data"), dict(train=12), 64, seed=0)
    labels = Path("data/train.json")
    labels.write_text(labels.read_text().replace('"info": {', '"info": {"gsd_m": 1, '))
    Path("study.py").write_text(STUDY)
    Path("inheriting.py").write_text(INHERITING_CONFIG)
    assert not mmgdv.benchmark("study.py", "data", "study").failures
    for log_directory in [path.parent for path in Path().rglob("vis_data")]:
        shutil.rmtree(log_directory)
    for file in [file for name in UNUSED_FILES for file in Path().rglob(name)]:
        file.unlink()


if __name__ == "__main__":
    write_study(Path(sys.argv[1]))
