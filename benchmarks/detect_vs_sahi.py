"""Times ``mmgdv detect`` and Ultralytics with SAHI, one after the other.

OURS is a model of mmgdv, and PEER a run directory from ``train_vs_ultralytics.py``. Each SCENE is a
GeoTIFF with its boxes beside it in ``<name>.truth.geojson``. Whole commands are timed, and scored
at IoU 0.5.
"""

import argparse
import os
import tempfile
from pathlib import Path
from statistics import median

from measure import MMGDV, describe_machine, list_gpus, measure_command
from scene_scores import get_truth_path, score_boxes
from train_vs_ultralytics import BENCHMARK_DIRECTORY, install_peer


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ours", type=Path, metavar="OURS")
    parser.add_argument("peer", type=Path, metavar="PEER")
    parser.add_argument("scenes", type=Path, nargs="+", metavar="SCENE")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--peer-env", type=Path, default=BENCHMARK_DIRECTORY.parent / ".venv-peer")
    args = parser.parse_args()
    peer = (
        install_peer(args.peer_env),
        BENCHMARK_DIRECTORY / "peer_detect.py",
        args.peer,
    )
    with tempfile.TemporaryDirectory() as temp_directory:
        out, log = Path(temp_directory, "out.gpkg"), args.peer / "detect.log"
        os.environ["XDG_CACHE_HOME"] = temp_directory
        if not list_gpus() and not any(peer[2].glob("run/weights/*openvino_model")):
            print(f"The peer's export took {measure_command(*peer, log=log).seconds} s.")
        print(describe_machine())
        print(f"\n| Scene | Command | Seconds | Peak MB | Recall | F1 |\n|{'---|' * 6}")
        for index, scene in enumerate(args.scenes):
            mmgdv_command = (*MMGDV, "detect", args.ours, scene, "--out", out, "--overwrite")
            commands = {"mmgdv": mmgdv_command, "peer": (*peer, "--scene", scene, "--out", out)}
            schedule = [("mmgdv, first run", mmgdv_command)] if index == 0 else []
            schedule += [*commands.items()] * args.repeats
            rows: dict[str, list[tuple[float, ...]]] = {}
            for name, command in schedule:
                out.unlink(missing_ok=True)
                cost = measure_command(*command, log=log)
                scores = score_boxes(out, get_truth_path(scene))
                rows.setdefault(name, []).append((*cost, scores["recall"], scores["F1"]))
            for name, runs in rows.items():
                cells = " | ".join(f"{median(column):g}" for column in zip(*runs, strict=True))
                print(f"| {scene.name} | {name} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
