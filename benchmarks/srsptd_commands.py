"""Runs each SRSPTD command of the YOLOv9-GDV project's README for one round and one epoch.

The data is the published repository's layout, with its two defects, rebuilt from a few tiles of a
COCO copy of SRSPTD. The inputs are small. This shows that the commands run, and no more.
"""

import argparse
import re
import shutil
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

from shipped_studies import write_reduced_study, write_voc_sample

from mmgdv.cli import main as run_mmgdv
from mmgdv.datasets.labels import Sample
from mmgdv.datasets.reading import read_labels
from mmgdv.study.export import format_yolo_rows
from mmgdv.utils.package_data import PROJECT_DIRECTORY

ORPHAN_STEM, UNLABELLED_STEM = "NZ_Tauranga_702x02", "NZ_Tauranga_610x08"
TILES_PER_CLASS = 10


def write_repository(root: Path, samples: list[Sample]) -> None:
    """Write the three copies. The first two samples become the defects of the VOC copy."""
    voc, (orphan, unlabelled, *listed) = root / "SRSPTD(VOC)", samples
    for sample in listed:
        write_voc_sample(voc, sample, sample.image.stem)
    write_voc_sample(voc, orphan, ORPHAN_STEM)
    write_voc_sample(voc, unlabelled, UNLABELLED_STEM)
    (voc / "JPEGImages" / f"{ORPHAN_STEM}.jpg").unlink()
    (voc / "Annotations" / f"{UNLABELLED_STEM}.xml").unlink()
    (voc / "Annotations" / "classes.txt").write_text("DT\nTT\n")
    (lists := voc / "ImageSets" / "Main").mkdir(parents=True)
    splits = dict(train=listed[5:], val=listed[1:5], test=listed[:1], trainval=listed[1:])
    for name, split in splits.items():
        (lists / f"{name}.txt").write_text("\n".join(sample.image.stem for sample in split))
    fold = root / "SRSPTD(5-k corss_val)/2023-10-17_5-Fold_Cross-val/split_1"
    write_yolo_copy(root / "SRSPTD Dataset", samples[1:])
    write_yolo_copy(fold / "train", samples[5:])
    write_yolo_copy(fold / "val", samples[1:5])


def write_yolo_copy(directory: Path, samples: list[Sample]) -> None:
    for name in ("images", "labels"):
        (directory / name).mkdir(parents=True)
    for sample in samples:
        shutil.copyfile(sample.image, directory / "images" / sample.image.name)
        (directory / "labels" / f"{sample.image.stem}.txt").write_text(
            format_yolo_rows(sample, ["DT", "TT"])
        )


def shorten_command(command: str) -> list[str]:
    verb, name, *options = command.split()
    if verb == "benchmark":
        study = write_reduced_study(name, Path.cwd())
        return [verb, str(study), *options, "--rounds", "1", "--epochs", "1"]
    training_options = ["--epochs", "1", "--cfg-options", "input_size=64"]
    return [verb, name, *options, *(training_options if verb == "train" else [])]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="SRSPTD's tiles with COCO labels")
    samples = read_labels(parser.parse_args().data).samples
    samples = [s for s in samples if s.image.stem not in (ORPHAN_STEM, UNLABELLED_STEM)]
    selected = []
    for name in ("DT", "TT"):
        candidates = [sample for sample in samples if sample.boxes[0].name == name]
        selected += candidates[:: len(candidates) // TILES_PER_CLASS][:TILES_PER_CLASS]
    readme = (PROJECT_DIRECTORY / "yolov9_gdv" / "README.md").read_text("utf-8")
    commands = re.findall(r"mmgdv (\w+ (?:\w+ --data LSKF-YOLO|runs/srsptd)[^`\n]*)", readme)
    rows = []
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        write_repository(Path("LSKF-YOLO"), selected)
        for command in commands:
            start_time, status = time.monotonic(), run_mmgdv(shorten_command(command))
            rows.append((command, status, time.monotonic() - start_time))
    print("| Command | Exit status | Seconds |\n|---|---|---|")
    for command, status, seconds in rows:
        print(f"| `mmgdv {command}` | {status} | {seconds:.0f} |")
    return max(status for _, status, _ in rows)


if __name__ == "__main__":
    sys.exit(main())
