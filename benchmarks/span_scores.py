"""Scores ``mmgdv lines`` against mapped spans, on clean towers and as a detector might give them.

GRID has a layer ``towers`` whose ``tower_id`` counts from 0, and ``<name>.spans.csv`` beside it has
the pairs of ids. The noisy run drops 10% of the towers, adds as many false ones within 700 m of
real towers, and adds 3 m of position noise. A dropped tower's two spans count as one.
"""

import argparse
import json
import tempfile
from pathlib import Path
from statistics import fmean

import numpy as np
import shapely
from scipy.spatial import KDTree

import mmgdv
from mmgdv.vector.crs import LONLAT, lonlat_to_ecef, translate_lonlat
from mmgdv.vector.layers import Layer
from mmgdv.vector.readers import read_layer
from mmgdv.vector.writers import write_layers

GAP_RADIUS_M = 100
Spans = set[tuple[int, int]]


def read_towers(grid: Path) -> np.ndarray:
    layer = read_layer(grid, "towers")
    return shapely.get_coordinates(layer.reproject_shapes(LONLAT))[
        np.argsort(layer.fields["tower_id"])
    ]


def write_towers(file: Path, lonlat: np.ndarray, ids: np.ndarray) -> Path:
    write_layers(
        file, [Layer("towers", shapely.points(lonlat), dict(tower_id=ids), LONLAT, "Point")]
    )
    return file


def add_detection_noise(
    lonlat: np.ndarray, spans: Spans, seed: int
) -> tuple[np.ndarray, np.ndarray, Spans]:
    """Return all coordinates (false positives last), the detected ids, and their true spans."""
    rng, error_count = np.random.default_rng(seed), len(lonlat) // 10
    missed = rng.permutation(len(lonlat))[:error_count]
    neighbors = {tower: set() for tower in range(len(lonlat))}
    for first, second in spans:
        neighbors[first].add(second)
        neighbors[second].add(first)
    for tower in missed.tolist():
        adjacent = neighbors.pop(tower)
        for second in adjacent:
            neighbors[second] = (
                neighbors[second] | (adjacent if len(adjacent) == 2 else set())
            ) - {
                tower,
                second,
            }
    false_positives = translate_lonlat(
        rng.choice(lonlat, error_count), rng.uniform(-700, 700, (error_count, 2)) @ (1, 1j)
    )
    coordinates = np.concatenate([lonlat, false_positives])
    coordinates = translate_lonlat(coordinates, rng.normal(0, 3, coordinates.shape) @ (1, 1j))
    remaining_spans = {
        (first, second) for first in neighbors for second in neighbors[first] if first < second
    }
    return coordinates, np.delete(np.arange(len(coordinates)), missed), remaining_spans


def score_spans(lonlat: np.ndarray, detected_ids: np.ndarray, spans: Spans) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as temp_directory:
        result = mmgdv.lines(
            write_towers(Path(temp_directory, "towers.gpkg"), lonlat[detected_ids], detected_ids)
        )
    ends = np.column_stack([result.spans.fields[end] for end in ("from_id", "to_id")])
    traced = set(map(tuple, np.sort(ends, 1).tolist()))
    north = lonlat[:, 1] > np.median(lonlat[detected_ids, 1])
    scores = {}
    for half, inside in (("north", north), ("south", ~north)):
        predicted, expected = (
            {span for span in side if inside[span[0]]} for side in (traced, spans)
        )
        scores[half] = 2 * len(predicted & expected) / (len(predicted) + len(expected))
    gaps = lonlat_to_ecef(shapely.get_coordinates(result.gaps.shapes))
    scores["gaps"] = len(gaps)
    if len(missed := lonlat_to_ecef(np.delete(lonlat, detected_ids, 0))):
        for name, (queries, targets) in dict(
            precision=(gaps, missed), recall=(missed, gaps)
        ).items():
            scores[f"gap_{name}"] = (KDTree(targets).query(queries)[0] <= GAP_RADIUS_M).mean()
    return scores


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("grid", type=Path, metavar="GRID")
    parser.add_argument("--seeds", type=int, default=5, help="noisy runs to average")
    args = parser.parse_args()
    lonlat = read_towers(args.grid)
    pairs = np.loadtxt(args.grid.with_suffix(".spans.csv"), int, delimiter=",", skiprows=1)
    spans = set(map(tuple, np.sort(pairs, 1).tolist()))
    runs = dict(
        clean=[score_spans(lonlat, np.arange(len(lonlat)), spans)],
        noisy=[
            score_spans(*add_detection_noise(lonlat, spans, seed)) for seed in range(args.seeds)
        ],
    )
    means = {
        name: {key: round(fmean(run[key] for run in rows), 3) for key in rows[0]}
        for name, rows in runs.items()
    }
    print(json.dumps(means, indent=2))


if __name__ == "__main__":
    main()
