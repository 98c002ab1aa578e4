"""Measures how much a review of 400 decisions improves a model on a region that it has not seen.

DATA holds ``images`` and COCO files of SRSPTD in which each image has ``scene`` and ``gsd_m``.
Each stage reads the earlier stages' results from WORK:

- ``initial`` trains the recommended model without the Tucson scenes.
- ``review`` searches some Tucson scenes, and decides the app's queue from their true labels.
- ``fine-tune`` runs ``data chip`` and ``train``.
- ``score`` searches the other Tucson scenes with the models before and after.
"""

import argparse
import json
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate, islice
from pathlib import Path

import numpy as np
import shapely
from review_scenes import read_tiles, write_scenes

import mmgdv
from mmgdv.evaluation.matching import LOCATION_RADIUS_M, find_location_pairs
from mmgdv.review_app.session import ReviewSession
from mmgdv.review_app.tower_table import Edit, TowerState
from mmgdv.vector.layers import Layer
from mmgdv.vector.readers import read_layer
from mmgdv.vector.review_status import ACCEPTED, REJECTED, UNREVIEWED

REGION = "USA_AZ_Tucson"
REVIEW_SCORE = 0.3  # as in the analyst's guide
VIEW_RADIUS_M = 30  # The simulated analyst notices a missed tower this close to a candidate.


def train_initial_model(args: argparse.Namespace) -> None:
    (directory := args.work / "without-tucson").mkdir(parents=True, exist_ok=True)
    if not (directory / "images").exists():
        (directory / "images").symlink_to(args.data.absolute() / "images")
    for split in ("train", "val"):
        coco = json.loads((args.data / f"{split}.json").read_bytes())
        coco["images"] = [image for image in coco["images"] if REGION not in image["scene"]]
        ids = {image["id"] for image in coco["images"]}
        coco["annotations"] = [box for box in coco["annotations"] if box["image_id"] in ids]
        (directory / f"{split}.json").write_text(json.dumps(coco))
    mmgdv.train("yolov9_gdv_plus_s", directory, args.work / "initial", minutes=args.initial_minutes)


def simulate_review(args: argparse.Namespace) -> None:
    """Review as many ``train`` scenes, in name order, as the decisions can finish."""
    scenes = read_tiles(args.data, "train", "val", "test")
    write_scenes({name: scenes[name] for name in sorted(scenes) if REGION in name}, args.work)
    names = sorted(name for name in read_tiles(args.data, "train") if REGION in name)
    files = [args.work / "scenes" / f"{name}.tif" for name in names]
    counts = Counter(t.source for t in mmgdv.detect(args.model, files, score=REVIEW_SCORE).towers)
    totals = accumulate(counts[file.name] for file in files)
    files = files[: 1 + sum(total < args.decisions for total in totals)]
    result = mmgdv.detect(args.model, files, args.work / "towers.gpkg", score=REVIEW_SCORE)
    truth, kinds = read_layer(args.work / "truth.gpkg"), Counter[str]()
    with mmgdv.review(result.out, browser=False, block=False) as server:
        for edit in islice(decide_queue(server._session, truth), args.decisions):
            server._session.apply_edits([edit])
            kinds[edit.after.stored_status if edit.id else "added"] += 1
    (args.work / "reviewed.json").write_text(json.dumps([file.name for file in files]))
    print(f"{len(result.towers)} detections in {len(files)} scenes. Decisions: {dict(kinds)}.")


def decide_queue(session: ReviewSession, truth: Layer) -> Iterator[Edit]:
    """Yield one edit for each decision: on a candidate, or to add a missed tower beside it.

    A detection is accepted, with the true class, if it matches an object that has no accepted
    detection yet. Its position and its box are left as they are.
    """
    ids = session.build_queue(UNREVIEWED, None, None)["ids"]
    states = {item["id"]: TowerState(**item["state"]) for item in session.read_candidates(ids)}
    points, centers = np.array([states[i][:2] for i in ids]), shapely.centroid(truth.shapes)
    pairs = find_location_pairs(points, truth.shapes, LOCATION_RADIUS_M)
    is_accepted, classes = np.zeros(len(centers), bool), truth.fields["class"]
    is_missed = ~np.isin(np.arange(len(centers)), pairs.gt_indices)
    for index, tower_id in enumerate(ids):
        state = states[tower_id]
        matches = pairs.select((pairs.detection_indices == index) & ~is_accepted[pairs.gt_indices])
        if len(matches.quality):
            is_accepted[match := matches.gt_indices[matches.quality.argmax()]] = True
            yield Edit(tower_id, state, TowerState(state.x, state.y, classes[match], ACCEPTED))
        else:
            yield Edit(tower_id, state, state._replace(stored_status=REJECTED))
        is_in_view = shapely.dwithin(centers, shapely.Point(points[index]), VIEW_RADIUS_M)
        for missed in np.flatnonzero(is_in_view & is_missed & ~is_accepted):
            is_accepted[missed], center = True, centers[missed]
            yield Edit(None, None, TowerState(center.x, center.y, classes[missed], ACCEPTED))


def fine_tune(args: argparse.Namespace) -> None:
    tiles = mmgdv.chip(args.work / "scenes", args.work / "towers.gpkg", args.work / "tiles").out
    mmgdv.train("towers_v1", tiles, args.work / "recalibrated", weights=args.model, epochs=0)
    directory = args.work / "fine-tuned"
    run = mmgdv.train("towers_v1", tiles, directory, weights=args.model, minutes=args.minutes)
    print(run.fine_tuning)


def score_models(args: argparse.Namespace) -> None:
    """Print F1 by location at each model's default threshold, and at the best one of a grid."""
    reviewed = json.loads((args.work / "reviewed.json").read_bytes())
    files = [file for file in sorted(args.work.glob("scenes/*.tif")) if file.name not in reviewed]
    print(f"Scenes: {', '.join(file.stem for file in files)}\n")
    print(f"| Model | Threshold | Found | Missed | False positives | F1 | Best F1 |\n|{'---|' * 7}")
    models = {"initial": args.model} | {n: args.work / n for n in ("recalibrated", "fine-tuned")}
    f1 = {}
    for name, model in models.items():
        result = mmgdv.detect(model, files, truth=args.work / "truth.gpkg")
        row = next(row for row in result.truth if row.threshold == result.threshold)
        f1[name], best = row.F1, max(result.truth, key=lambda row: row.F1)
        cells = f"{row.threshold:.2f} | {row.found} | {row.missed} | {row.false_alarms}"
        print(f"| {name} | {cells} | {row.F1:.3f} | {best.F1:.3f} at {best.threshold:.2f} |")
    print(f"\nGain over the recalibrated model: {f1['fine-tuned'] - f1['recalibrated']:+.3f}")


STAGES = {
    "initial": train_initial_model,
    "review": simulate_review,
    "fine-tune": fine_tune,
    "score": score_models,
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("stages", nargs="+", choices=STAGES, metavar="STAGE")
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("work", type=Path, metavar="WORK")
    parser.add_argument("--model", help="the initial model (default: WORK/initial)")
    parser.add_argument("--initial-minutes", type=float, default=60)
    parser.add_argument("--decisions", type=int, default=400)
    parser.add_argument("--minutes", type=float, default=5, help="the time for fine-tuning")
    args = parser.parse_args()
    args.model = args.model or args.work / "initial"
    for stage in args.stages:
        STAGES[stage](args)


if __name__ == "__main__":
    main()
