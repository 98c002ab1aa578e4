"""``mmgdv demo``: the complete workflow on synthetic images."""

import time
from itertools import count
from pathlib import Path
from typing import NamedTuple

from mmgdv.apis.compare import compare
from mmgdv.apis.detect import detect
from mmgdv.apis.lines import lines
from mmgdv.apis.test import TestResult, test
from mmgdv.apis.train import train
from mmgdv.datasets.synthetic import write_synthetic_dataset
from mmgdv.datasets.synthetic_scene import write_demo_scene
from mmgdv.errors import OutputError
from mmgdv.evaluation.thresholds import DEFAULT_SCENE_THRESHOLD
from mmgdv.utils.fileio import StrPath
from mmgdv.utils.logging import logger
from mmgdv.visualization.demo_map import draw_demo_map

CONFIG_NAME = "yolov9_gdv_plus_s"
IMAGE_COUNTS = {"train": 400, "val": 40, "test": 60}
IMAGE_SIZE_PX = 128
DEFAULT_MINUTES = 2.0


class _DemoPaths(NamedTuple):
    """The demo's outputs. The defaults are relative to its output directory."""

    dataset: Path = Path("synthetic-towers")
    work_dir: Path = Path("run")
    metrics: Path = Path("metrics.json")
    predictions: Path = Path("predictions.jpg")
    scene: Path = Path("scene.tif")
    truth: Path = Path("truth.gpkg")
    register: Path = Path("register.csv")
    towers: Path = Path("towers.gpkg")
    review: Path = Path("towers.gpkg.html")
    lines: Path = Path("lines.gpkg")
    changes: Path = Path("changes.gpkg")
    map: Path = Path("map.jpg")


def demo(out: StrPath | None = None, *, minutes: float = DEFAULT_MINUTES) -> TestResult:
    """Train and test the recommended model on synthetic towers, then map a synthetic scene.

    Args:
        out: The output directory. It receives ``metrics.json``, ``map.jpg``, the layers of towers,
            lines and changes, and all their inputs. The default is ``mmgdv-demo``, with a numeric
            suffix if that exists.
        minutes: The time budget for generating the images and training.

    Returns:
        The scores on the synthetic test images.
    """
    start_time = time.monotonic()
    directory = _find_unused_directory() if out is None else Path(out)
    paths = _DemoPaths(*(directory / path for path in _DemoPaths()))
    if existing := [path.name for path in paths if path.exists()]:
        raise OutputError(f"{directory} already holds {', '.join(existing)}. Choose another --out.")
    logger.info("Generating synthetic towers. Scores on them show only that mmgdv works.")
    write_synthetic_dataset(paths.dataset, IMAGE_COUNTS, IMAGE_SIZE_PX, seed=0)
    write_demo_scene(paths.scene, paths.truth, paths.register, seed=1)
    run = train(
        CONFIG_NAME, paths.dataset, paths.work_dir, minutes=minutes, gsd=1.0, started=start_time
    )
    result = test(run.checkpoint, paths.dataset, json=paths.metrics, picture=paths.predictions)
    # After a very short training, `detect` rejects the model unless it is given a score.
    _process_scene(run.checkpoint, None if run.converged else DEFAULT_SCENE_THRESHOLD, paths)
    logger.info(f"The scores on the test images are in {paths.metrics}:")
    return result


def _process_scene(checkpoint: Path, score: float | None, paths: _DemoPaths) -> None:
    """Run ``detect``, ``lines`` and ``compare`` on the scene, and draw and log their results."""
    detection = detect(checkpoint, paths.scene, paths.towers, score=score, truth=paths.truth)
    tracing = lines(paths.towers, paths.lines)
    comparison = compare(paths.towers, paths.register, paths.changes)
    boxes = [tower.box for tower in detection.towers]
    draw_demo_map(paths.map, paths.scene, boxes, tracing.lines, tracing.gaps, comparison.changes)
    row = next(row for row in detection.truth if row.threshold == detection.threshold)
    logger.info(
        f"{detection.summary} False negatives: {row.missed}. False positives: {row.false_alarms}."
    )
    logger.info(tracing.summary)
    status_counts = ", ".join(f"{total} {status}" for status, total in comparison.counts.items())
    logger.info(f"Compared with the register: {status_counts}.")
    logger.info(
        f"See {paths.map} and {paths.review}, or open the scene and the .gpkg files in QGIS."
    )


def _find_unused_directory() -> Path:
    names = (f"mmgdv-demo-{number}" if number > 1 else "mmgdv-demo" for number in count(1))
    return next(Path(name) for name in names if not Path(name).exists())
