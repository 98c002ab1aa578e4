"""Draws accuracy against training time, from the runs of ``train_vs_ultralytics.py``."""

import argparse
import json
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.lines import Line2D

STYLES = {
    "yolov9_gdv_plus_s": ("mmgdv yolov9_gdv_plus_s", "#0072b2"),
    "plus_float32": ("the same in float32", "#56b4e9"),
    "yolov9_gdv_s": ("mmgdv yolov9_gdv_s", "#009e73"),
    "yolov9s": ("Ultralytics YOLOv9s", "#d55e00"),
    "yolo11s": ("Ultralytics YOLO11s", "#e69f00"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", type=Path, nargs="+", metavar="RUNS", help="one for each data set")
    parser.add_argument("--out", type=Path, required=True)
    args = parser.parse_args()
    figure = Figure((3 + 4.2 * len(args.sets), 3.8), layout="constrained")
    panels = figure.subplots(1, len(args.sets), squeeze=False, sharey=True)[0]
    plotted_models = set()
    for axes, directory in zip(panels, args.sets, strict=True):
        for file in sorted(directory.glob("*/result.json")):
            run = json.loads(file.read_bytes())
            plotted_models.add(model := Path(run["model"]).stem)
            minutes = [seconds / 60 for seconds, _ in run["val_AP"]]
            axes.plot(minutes, [ap for _, ap in run["val_AP"]], color=STYLES[model][1], lw=1.4)
            axes.plot(run["minutes"], run["AP"], "D", color=STYLES[model][1], mec="white", ms=7)
        axes.set(title=directory.name, xlabel="Minutes", xlim=(0, None), ylim=(0, 0.8))
        axes.grid(alpha=0.3)
    panels[0].set_ylabel("AP")
    handles = [
        Line2D([], [], color=c, label=n) for m, (n, c) in STYLES.items() if m in plotted_models
    ]
    handles.append(Line2D([], [], color="grey", label="on val, during a run"))
    handles.append(Line2D([], [], color="grey", marker="D", ls="", label="on test, at its end"))
    figure.legend(handles=handles, loc="outside right center", frameon=False)
    figure.savefig(args.out, dpi=110)


if __name__ == "__main__":
    main()
