"""Runs each built-in study with all its detectors, at a tiny size, on generated data.

The data has the layouts of EPD, SRSPTD and GFTD. This shows that the studies run, and no more.
"""

import json
import shutil
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import mmgdv
from mmgdv.datasets.labels import Sample
from mmgdv.datasets.reading import read_labels
from mmgdv.datasets.synthetic import write_synthetic_dataset
from mmgdv.study.definition import load_study
from mmgdv.utils.package_data import list_builtin_studies


def write_voc_sample(directory: Path, sample: Sample, stem: str) -> None:
    for name in ("JPEGImages", "Annotations"):
        (directory / name).mkdir(parents=True, exist_ok=True)
    shutil.copyfile(sample.image, directory / "JPEGImages" / f"{stem}{sample.image.suffix}")
    corners = "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>"
    boxes = "".join(
        f"<object><name>{box.name}</name><bndbox>{corners.format(*box.xyxy)}</bndbox></object>"
        for box in sample.boxes
    )
    (directory / "Annotations" / f"{stem}.xml").write_text(f"<annotation>{boxes}</annotation>")


def write_layouts(root: Path) -> None:
    write_synthetic_dataset(root / "source", dict(train=24), 64, seed=0)
    samples = read_labels(root / "source").samples
    for directory, names, subset in (
        ("EPD/EPD-S Dataset", ["pylon"], samples[:10]),
        ("EPD/EPD-C Dataset", ["pylon"], samples[10:14]),
        ("LSKF-YOLO/SRSPTD(VOC)", ["DT", "TT"], samples[:10]),
    ):
        for index, sample in enumerate(subset):
            boxes = [box._replace(name=names[index % len(names)]) for box in sample.boxes]
            write_voc_sample(root / directory, replace(sample, boxes=boxes), sample.image.stem)
    (root / "GFTD").mkdir()
    for sample in samples[14:]:
        shapes = [
            dict(label="tower", shape_type="rectangle", points=[box.xyxy[:2], box.xyxy[2:]])
            for box in sample.boxes
        ]
        copy = Path(shutil.copy(sample.image, root / "GFTD"))
        copy.with_suffix(".json").write_text(json.dumps(dict(shapes=shapes, imagePath=copy.name)))


def write_reduced_study(name: str, directory: Path) -> Path:
    """Write the study with small inputs and few proposals; the networks are unchanged."""
    entries = []
    for detector in load_study(name).detectors:
        options = {**detector.cfg_options, "input_size": 288 if "ssd" in detector.name else 64}
        if "rcnn" in detector.name:
            options["model.test_cfg.rpn.max_per_img"] = 10
        entries.append(dict(name=detector.name, config=detector.config, cfg_options=options))
    file = directory / f"{name}.py"
    file.write_text(f"_base_ = {str(list_builtin_studies()[name])!r}\ndetectors = {entries}\n")
    return file


def main() -> int:
    runs = [(name, "EPD" if "epd" in name else "LSKF-YOLO") for name in list_builtin_studies()]
    failure_count = 0
    print("| Study | Data | Rows | Failed jobs | Seconds |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as temp_directory:
        root = Path(temp_directory)
        write_layouts(root)
        for name, data in [*runs, ("gdv_comparison", "GFTD")]:
            start_time, study = time.monotonic(), write_reduced_study(name, root)
            tiny = dict(rounds=1, epochs=1, weights="none")
            result = mmgdv.benchmark(study, root / data, root / "study", **tiny)
            shutil.rmtree(root / "study")
            failure_count += len(result.failures)
            counts = (
                f"{len(result.rows)} | {len(result.failures)} | {time.monotonic() - start_time:.0f}"
            )
            print(f"| `{name}` | {data} | {counts} |", flush=True)
    return int(failure_count > 0)


if __name__ == "__main__":
    sys.exit(main())
