"""Changes one part of the recommended model at a time, and scores each variant on val.

DATA is as for ``train_vs_ultralytics.py``. A run that has finished in ``--out`` is not repeated.
"""

import argparse
import json
import shutil
from pathlib import Path
from typing import Any

from measure import describe_machine
from torch import nn

import mmgdv
from mmgdv.models import DiverseBranchBlock, ResidualBackbone
from mmgdv.registry import MODELS

_UNSHARED = {"model.backbone.orientations": 1, "model.neck.orientations": 1}
VARIANTS: dict[str, dict[str, Any]] = {
    "unchanged": {},
    "with-gpa": {"model.neck.attention": dict(type="mmgdv.GPA", residual=True)},
    "unshared-filters": _UNSHARED,
    "unshared-filters-with-dbb": {**_UNSHARED, "model.backbone.type": "mmgdv.DBBBackbone"},
    "task-aligned-assigner": {"model.train_cfg.assigner.type": "mmgdv.TaskAlignedAssigner"},
    "no-hard-negatives": {"default_hooks.hard_negatives.milestones": ()},
}


@MODELS.register_module()
class DBBBackbone(ResidualBackbone):
    """Has a Diverse Branch Block as the first convolution of each residual block."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        for block in (block for stage in self.stages for block in stage[1:]):
            channels = block.first.conv.in_channels
            block.first = DiverseBranchBlock(channels, channels)
            block.first.act = nn.ReLU()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--epochs", type=int, default=12)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=Path("work_dirs/plus_ablation"))
    args = parser.parse_args()
    print(f"{describe_machine()}\n\n| Variant | AP50 | AP | AP_point |\n|{'---|' * 4}")
    for name, options in VARIANTS.items():
        directory = args.out / args.data.name / f"{name}-{args.epochs}epochs-seed{args.seed}"
        if not (summary := directory / "run.json").exists():
            shutil.rmtree(directory, ignore_errors=True)
            options = {**options, "calibration": False, "train_cfg.val_interval": args.epochs}
            settings = dict(epochs=args.epochs, seed=args.seed, cfg_options=options)
            mmgdv.train("yolov9_gdv_plus_s", args.data, directory, **settings)
        scores = json.loads(summary.read_bytes())["val"]
        cells = " | ".join(f"{scores[key]:.3f}" for key in ("AP50", "AP", "AP_point"))
        print(f"| {name} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
