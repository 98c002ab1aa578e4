"""`lines` uses the towers' classes, and traces large inputs in blocks."""

import tracemalloc
from itertools import pairwise

import numpy as np
import pytest
import shapely
from powerline_support import get_records, local_to_crs, make_straight_line, write_towers

import mmgdv
from mmgdv.powerlines.tracing import trace_spans


def trace_lines(directory, towers, **fields):
    """Return the result, and the class of each span by its sorted pair of tower indices."""
    result = mmgdv.lines(write_towers(directory / "towers.gpkg", towers, **fields))
    rows = get_records(result.spans, "from_id", "to_id", "class")
    return result, {(min(a, b) - 100, max(a, b) - 100): name for a, b, name in rows}


def test_real_corridor_joins_its_clusters(real_data):
    result = mmgdv.lines(real_data / "scenes" / "tauranga_6.truth.geojson")
    is_transmission = result.spans.fields["class"] == "TT"
    # The three pairs of towers are about 250 and 165 m apart, and each is under 20 m wide.
    lengths = np.sort(result.spans.fields["length_m"][is_transmission])
    assert lengths == pytest.approx([165, 165, 250, 250], abs=10)
    assert not shapely.intersects(*result.lines.shapes[result.lines.fields["class"] == "TT"])
    assert set(result.unconnected.fields["class"]) == {"DT"}
    assert result.spans.fields["length_m"][~is_transmission].max() < 40


@pytest.mark.parametrize(("length", "width"), [(3, 1), (3, 2), (3, 3), (6, 4)])
def test_parallel_transmission_lines(tmp_path, length, width):
    rng = np.random.default_rng(0)
    stations = rng.uniform(160, 380, length).cumsum()
    towers = [(x, 15 * lane) for x in stations for lane in range(width)]
    towers += rng.normal(0, (5, 1.5), (len(towers), 2))
    _, spans = trace_lines(tmp_path, towers, **{"class": ["TT"] * len(towers)})
    assert spans == {(index, index + width): "TT" for index in range(len(towers) - width)}


def test_collinear_poles_and_towers_are_separate_lines(tmp_path):
    towers = [
        *make_straight_line((0, 0), (300, 0), 5),
        *np.delete(make_straight_line((20, 2), (40, 0), 30), 10, 0),
    ]
    result, spans = trace_lines(tmp_path, towers, power=["tower"] * 5 + ["pole"] * 29)
    expected = dict.fromkeys(pairwise(range(5)), "TT") | dict.fromkeys(pairwise(range(5, 34)), "DT")
    assert spans == expected
    assert sorted(get_records(result.lines, "class", "spans")) == [("DT", 28), ("TT", 4)]
    assert list(result.gaps.fields["class"]) == ["DT"]


@pytest.mark.parametrize(
    ("classes", "majority"),
    [
        (["TT"] * 4 + ["DT", "DT"] + ["TT"] * 3 + [None, "TT", "TT"], "TT"),
        (["suspension", "tension", "suspension"] * 4, "suspension"),
    ],
)
def test_misclassified_towers_and_subtypes_do_not_split_a_line(tmp_path, classes, majority):
    result, spans = trace_lines(
        tmp_path, make_straight_line((0, 0), (300, 0), 12), **{"class": classes}
    )
    assert spans == dict.fromkeys(pairwise(range(12)), majority)
    assert not len(result.gaps.shapes)


def test_blocks_bound_the_memory_and_keep_every_span(monkeypatch):
    monkeypatch.setattr("mmgdv.powerlines.blocks.MAX_BLOCK_TOWERS", 1000)
    poles = np.vstack([make_straight_line((0, 200 * street), (35, 0), 200) for street in range(20)])
    lonlat = local_to_crs(poles + np.random.default_rng(0).normal(0, 0.5, poles.shape), "EPSG:4326")
    tracemalloc.start()
    spans, _ = trace_spans(lonlat)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    expected = [[index - 1, index] for index in range(len(poles)) if index % 200]
    assert sorted(np.sort(spans, 1).tolist()) == expected
    assert peak_bytes < 4000 * len(poles)  # One block of all poles takes about twice that.
