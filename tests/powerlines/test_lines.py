"""Span inference, output layers and input validation of `lines`."""

import itertools
import json
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyogrio
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from powerline_support import (
    ORIGIN,
    UTM,
    UTM_SCALE_FACTOR,
    get_records,
    local_to_crs,
    make_polyline,
    make_straight_line,
    write_features,
    write_towers,
)
from pyproj import Geod

import mmgdv
from mmgdv.cli import main
from mmgdv.errors import OutputError, VectorError
from mmgdv.powerlines.belief_propagation import Potentials, compute_marginals
from mmgdv.powerlines.candidates import SpanGraph

STRAIGHT = make_straight_line((0, 0), (300, 0), 12)
BENT = make_polyline([(0, 0), (1500, 0), (2400, 1200), (3900, 1200)], 300)
ANGLES = np.linspace(0, 2 * np.pi, 40, endpoint=False)
LAYOUTS = {
    "three towers": ([STRAIGHT[:3]], []),
    "straight": ([STRAIGHT], []),
    "bends": ([BENT], []),
    "a right angle": ([make_polyline([(0, 0), (1800, 0), (1800, 1800)], 300)], []),
    "two parallel lines": ([STRAIGHT, STRAIGHT + (0, 30)], []),
    "three parallel lines": ([STRAIGHT + (0, 30 * n) for n in range(3)], []),
    "six parallel lines": ([STRAIGHT + (0, 40 * n) for n in range(6)], []),
    "four parallel lines and a distant one": (
        [
            *(STRAIGHT + (0, 40 * n) for n in range(4)),
            make_straight_line((0, 3000), (320, 0), 200),
        ],
        [],
    ),
    "staggered": (
        [STRAIGHT, STRAIGHT + (150, 40), make_straight_line((60, 90), (350, 0), 10)],
        [],
    ),
    "two parallel lines through bends": ([BENT, BENT + (-20, 40)], []),
    "a crossing": ([STRAIGHT, make_straight_line((1620, -1400), (0, 300), 10)], []),
    "a slanted crossing": ([STRAIGHT, make_straight_line((100, -700), (280, 130), 12)], []),
    "a branch": ([STRAIGHT, make_straight_line(STRAIGHT[5], (0, 300), 7)], []),
    "a fork": ([STRAIGHT, make_straight_line(STRAIGHT[5], (240, 180), 7)], []),
    "missed towers": ([np.delete(make_straight_line((0, 0), (300, 0), 20), [4, 11, 12], 0)], []),
    "false positives": (
        [STRAIGHT],
        [(450, 120), (1400, -260), (2000, 700), (3500, 420), (-90, -300)],
    ),
    "two adjacent false positives": ([STRAIGHT], [(1000, 1500), (1250, 1600)]),
    "poles": ([STRAIGHT / 10, BENT / 10 + (0, 100)], [(140, -25)]),
    "poles beside towers": (
        [
            make_straight_line((0, 0), (400, 0), 10),
            make_straight_line((-200, 60), (40, 0), 100),
        ],
        [],
    ),
    "two scenes far apart": ([STRAIGHT, STRAIGHT + (8000, 0)], []),
}


def trace_points(directory, towers, crs=UTM):
    result = mmgdv.lines(write_towers(directory / "towers.gpkg", towers, crs))
    pairs = {
        frozenset((a - 100, b - 100)) for a, b in get_records(result.spans, "from_id", "to_id")
    }
    return result, pairs


@pytest.mark.parametrize("noise_m", [0, 1])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_is_traced_exactly(tmp_path, layout, noise_m):
    lines, false_positives = LAYOUTS[layout]
    towers = sorted({tuple(tower) for line in (*lines, false_positives) for tower in line})
    rng = np.random.default_rng(0)
    rng.shuffle(towers)
    expected = {
        frozenset(towers.index(tuple(t)) for t in s) for line in lines for s in pairwise(line)
    }
    result, pairs = trace_points(tmp_path, towers + rng.normal(0, noise_m, (len(towers), 2)))
    assert pairs == expected
    assert sorted(result.lines.fields["spans"]) == sorted(len(line) - 1 for line in lines)
    assert len(result.unconnected.shapes) == len(false_positives)
    assert len(result.gaps.shapes) == 3 * (layout == "missed towers")


def test_cycle_is_one_closed_line(tmp_path):
    result, pairs = trace_points(tmp_path, 2000 * np.column_stack([np.cos(ANGLES), np.sin(ANGLES)]))
    assert pairs == {frozenset((n, (n + 1) % 40)) for n in range(40)}
    assert [line.is_closed for line in result.lines.shapes] == [True]


def test_gaps_are_at_the_removed_towers(tmp_path):
    result, _ = trace_points(tmp_path, LAYOUTS["missed towers"][0][0])
    gaps = shapely.get_coordinates(result.gaps.shapes) - ORIGIN
    assert np.sort(gaps, 0) == pytest.approx(np.array([(1200, 0), (3300, 0), (3600, 0)]), abs=0.1)
    assert (result.gaps.fields["confidence"] > 0.8).all()


def test_random_points_remain_unconnected(tmp_path):
    result, _ = trace_points(tmp_path, np.random.default_rng(0).uniform(0, 8000, (600, 2)))
    assert len(result.unconnected.shapes) > 540


@pytest.mark.parametrize("crs", [UTM, "EPSG:4326", "EPSG:3857", "+proj=utm +zone=33 +units=ft"])
def test_lengths_are_geodesic_in_any_crs(tmp_path, crs):
    result, _ = trace_points(tmp_path, BENT, crs)
    assert result.spans.fields["length_m"] == pytest.approx([300 / UTM_SCALE_FACTOR] * 15, abs=0.02)
    assert result.lines.fields["length_m"] == pytest.approx([4500 / UTM_SCALE_FACTOR], abs=0.1)
    assert result.lines.shapes[0].equals(shapely.LineString(local_to_crs(BENT, crs)))


def test_line_is_contiguous_across_the_antimeridian(tmp_path):
    east, north, _ = Geod(ellps="WGS84").fwd(
        *np.tile([[179.98], [65], [80]], 9), np.arange(9) * 300
    )
    file = write_features(tmp_path / "t.gpkg", shapely.points(east, north), "EPSG:4326")
    result = mmgdv.lines(file)
    assert result.spans.fields["length_m"] == pytest.approx([300] * 8, abs=0.01)
    assert shapely.length([*result.spans.shapes, *result.lines.shapes]).max() < 0.1


@pytest.mark.parametrize("towers", [0, 1, 2])
@pytest.mark.parametrize("suffix", [".gpkg", ".geojson", ".csv", ".kml"])
def test_too_few_towers_give_empty_layers(tmp_path, towers, suffix):
    out = tmp_path / f"lines{suffix}"
    result = mmgdv.lines(write_towers(tmp_path / "t.gpkg", STRAIGHT[:towers]), out)
    assert (len(result.spans.shapes), len(result.unconnected.shapes)) == (0, towers)
    assert "no line" in result.summary
    if suffix in (".gpkg", ".csv"):
        fields = pyogrio.read_info(out, 0)["fields"][:5]
        assert list(fields) == ["from_id", "to_id", "line_id", "length_m", "confidence"]


def test_duplicate_and_empty_points_are_dropped_and_logged(tmp_path, capsys):
    shapes = [*shapely.points(local_to_crs([*STRAIGHT, STRAIGHT[3], STRAIGHT[7] + 1])), None]
    result = mmgdv.lines(write_features(tmp_path / "t.gpkg", shapes, tower_id=np.arange(15)))
    assert get_records(result.spans, "from_id", "to_id") in (
        list(pairwise(range(12))),
        list(pairwise(range(11, -1, -1))),
    )
    stderr = capsys.readouterr().err
    assert "1 feature without coordinates: 15" in stderr
    assert "2 points within 2 m" in stderr


def test_id_field_is_inferred_and_ids_are_unique(tmp_path, capsys):
    def get_ids(name, **options):
        spans = mmgdv.lines(tmp_path / name, **options).spans
        return {*spans.fields["from_id"].tolist(), *spans.fields["to_id"].tolist()}

    boxes = shapely.buffer(shapely.points(local_to_crs(STRAIGHT[:3])), 10)
    write_features(tmp_path / "a.gpkg", boxes, line_id=["L"] * 3, **{"Mast-Nr": ["07", "08", "09"]})
    write_features(tmp_path / "b.gpkg", boxes, tower_id=np.array([5, 5, 6]), label=["x", "y", "z"])
    assert get_ids("a.gpkg") == {"07", "08", "09"}
    assert get_ids("b.gpkg", id_field="LABEL") == {"x", "y", "z"}
    assert get_ids("b.gpkg") == {1, 2, 3}
    assert "tower_id has duplicate or empty values" in capsys.readouterr().err
    with pytest.raises(VectorError, match=r"no field nr\. Its fields are: tower_id, label"):
        get_ids("b.gpkg", id_field="nr")


def test_line_layer_and_missing_crs_are_rejected(tmp_path):
    line = write_features(tmp_path / "line.gpkg", [shapely.LineString(local_to_crs(STRAIGHT))])
    with pytest.raises(VectorError, match=r"line\.gpkg contains only lines"):
        mmgdv.lines(line)
    with pytest.warns(UserWarning, match="crs"):
        no_crs = write_features(
            tmp_path / "bare.shp",
            shapely.points(local_to_crs(STRAIGHT)),
            None,
            geometry_type="Point",
        )
    with pytest.raises(VectorError, match=r"bare\.shp has no CRS.*--crs"):
        mmgdv.lines(no_crs)
    assert len(mmgdv.lines(no_crs, crs="32633").spans.shapes) == 11


def test_command_writes_all_layers_and_overwrites_no_file(tmp_path, capsys):
    towers, out = write_towers(tmp_path / "t.gpkg", BENT), tmp_path / "lines.gpkg"
    assert main(["lines", str(towers), "--out", str(out)]) == 0
    assert "16 of 16 towers into 15 spans and 1 line, 4.5 km" in capsys.readouterr().out
    layer_names = list(pyogrio.list_layers(out)[:, 0])
    assert layer_names == ["spans", "lines", "gaps", "unconnected", "layer_styles"]
    before = towers.read_bytes(), out.read_bytes()
    for target, overwrite in ((out, False), (towers, True)):
        with pytest.raises(OutputError):
            mmgdv.lines(towers, target, overwrite=overwrite)
    assert (towers.read_bytes(), out.read_bytes()) == before


def test_neither_command_imports_pytorch(tmp_path):
    towers = str(write_towers(tmp_path / "t.gpkg", BENT))
    code = (
        "import sys; from mmgdv.cli import main; t = sys.argv[1];"
        "main(['lines', t, '--out', t + '.csv']); main(['compare', t, t, '--out', t + '.kml']);"
        "print(sorted({'torch', 'mmengine', 'cv2', 'mmgdv.powerlines.changes'} & set(sys.modules)))"
    )
    process = subprocess.run([sys.executable, "-c", code, towers], capture_output=True, text=True)
    assert process.stdout.splitlines()[-1] == "['mmgdv.powerlines.changes']", process.stderr


def test_marginals_on_a_tree_equal_exhaustive_enumeration():
    ecef = np.array([(0, 0, 0), (1, 0, 0), (2, 0, 0), (1, 1, 0), (1, 2.5, 0), (1, -1, 0)]) * 100.0
    graph = SpanGraph.from_pairs(ecef, np.array([(0, 1), (1, 2), (1, 3), (3, 4), (1, 5)]))
    rng = np.random.default_rng(0)
    span_weights = rng.uniform(0.5, 5, 5)
    pair_weights = rng.uniform(1, 30, graph.edge_pairs.shape[1])
    no_crossings = np.zeros((2, 0), int), np.zeros(0)
    potentials = Potentials(span_weights.repeat(2), pair_weights, 0.05, 0.015, *no_crossings)
    totals, partition = np.zeros(5), 0
    for is_selected in map(np.array, itertools.product([False, True], repeat=5)):
        weight = span_weights[is_selected].prod()
        for tower in range(6):
            is_incident = is_selected.repeat(2) & (graph.origins == tower)
            pair_sum = pair_weights[is_incident[graph.edge_pairs].all(0)].sum()
            weight *= [0.05, 0.015, pair_sum, 0.002 * pair_sum, 0][is_incident.sum()]
        totals, partition = totals + weight * is_selected, partition + weight
    marginals = compute_marginals(graph, potentials, 6)
    assert marginals.spans == pytest.approx(totals / partition, rel=1e-4)


@given(st.lists(st.tuples(*[st.sampled_from([0, 1, 40, 80, 300, 600, 900, 1e5])] * 2), max_size=25))
def test_layers_are_consistent_for_arbitrary_points(tmp_path_factory, points):
    result, pairs = trace_points(tmp_path_factory.mktemp("any"), points)
    confidences = result.spans.fields["confidence"]
    assert len(pairs) == len(confidences) == result.lines.fields["spans"].sum()
    assert ((confidences >= 0.5) & (confidences <= 1)).all()
    connected = {tower + 100 for pair in pairs for tower in pair}
    assert not connected & set(result.unconnected.fields["tower_id"])


def test_span_f1_on_the_bolivian_grid(real_data):
    script = Path(__file__).parents[2] / "benchmarks" / "span_scores.py"
    command = [sys.executable, script, real_data / "grid" / "bolivia.gpkg", "--seeds", "1"]
    scores = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert scores["clean"]["south"] >= 0.97
    assert scores["noisy"]["south"] >= 0.93
