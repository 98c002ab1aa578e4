"""Statuses, offsets, input validation and output formats of `compare`."""

import csv
import itertools
from xml.etree import ElementTree

import numpy as np
import pyogrio
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from powerline_support import (
    UTM_SCALE_FACTOR,
    compare_points,
    get_changes,
    get_counts,
    get_records,
    local_to_crs,
    make_polyline,
    make_straight_line,
    write_features,
    write_footprint,
    write_towers,
)

import mmgdv
from mmgdv.cli import main
from mmgdv.errors import ConfigError, OutputError, VectorError
from mmgdv.powerlines.matching import match_points

LINE = make_polyline([(0, 0), (3000, 0), (4800, 2400)], 300)


def test_limits_are_geodesic_distances(tmp_path):
    found = LINE.copy()
    found[:4, 1] += np.array([29.9, -30.1, 99.9, -100.1]) * UTM_SCALE_FACTOR
    result = compare_points(tmp_path, found, LINE, moved=100)
    assert get_records(result.changes, "status", "distance_m")[:4] == [
        ("matched", 29.9),
        ("moved", 30.1),
        ("moved", 99.9),
        ("new", None),
    ]
    assert result.counts == dict(matched=18, moved=2, new=1, missing=1, not_covered=0)
    relaxed = compare_points(tmp_path, found, LINE, matched=50, moved=120)
    assert get_changes(relaxed) == {("moved", 102, "R2"), ("moved", 103, "R3")}
    with pytest.raises(ConfigError, match="--matched"):
        compare_points(tmp_path, found, LINE, matched=200, moved=100)


def test_new_parallel_line_is_not_an_offset(tmp_path):
    old = make_straight_line((0, 0), (350, 0), 10)
    result = compare_points(tmp_path, [*old[:7], *old + (0, 60)], old)
    assert result.counts == dict(matched=7, moved=3, new=7, missing=0, not_covered=0)
    assert "--no-offsets" in compare_points(tmp_path, old + (0, 140), old).notes[0]


def test_tower_in_two_shifted_scenes_is_deduplicated(tmp_path):
    found, sources = [*LINE[:7] + (0, 20), *LINE[4:10] - (0, 20)], [*"aaaaaaabbbbbb"]
    result = compare_points(tmp_path, found, LINE[:10], fields=dict(source=sources))
    assert (result.counts["matched"], get_changes(result)) == (10, set())


def test_pole_assignment_is_not_shifted_by_one(tmp_path):
    poles = make_straight_line((0, 0), (25, 0), 31)
    write_footprint(tmp_path / "found.gpkg", (-100, -100, 900, 100))
    assert get_changes(compare_points(tmp_path, poles[1:], poles[:-1])) == {
        ("new", 129, None),
        ("missing", None, "R0"),
    }


POINT_LISTS = st.lists(st.tuples(st.integers(0, 60), st.integers(0, 60), st.just(0)), max_size=5)


@given(POINT_LISTS, POINT_LISTS)
def test_matching_equals_the_brute_force_optimum(found, register):
    def compute_objective(pairs):
        return sum(max(0, 900 - np.sum((found[a] - register[b]) ** 2)) for a, b in pairs)

    found, register = (np.reshape(points, (-1, 3)).astype(float) for points in (found, register))
    pairs = match_points(found, register, 30)
    assert all(len(set(side)) == len(side) for side in pairs.tolist())
    orders = itertools.permutations(range(max(len(found), len(register))), len(found))
    best = max(
        compute_objective((a, b) for a, b in enumerate(order) if b < len(register))
        for order in orders
    )
    assert compute_objective(pairs.T) == pytest.approx(best, abs=0.01)


def test_entries_outside_the_footprint_are_not_covered(tmp_path):
    write_footprint(tmp_path / "found.gpkg", (-100, -100, 1480, 100))
    result = compare_points(tmp_path, [*LINE[:2], *LINE[3:5], (1450, 0)], LINE[:7])
    assert get_changes(result) == {
        ("missing", None, "R2"),
        ("new", 104, None),
        ("not_covered", None, "R5"),
        ("not_covered", None, "R6"),
    }
    assert compare_points(tmp_path, [], LINE[:7]).counts["missing"] == 5
    other = write_footprint(tmp_path / "other.geojson", (-100, -100, 400, 100))
    assert compare_points(tmp_path, [], LINE[:7], footprint=other).counts["missing"] == 2


def test_offset_is_estimated_and_removed_per_scene(tmp_path, capsys):
    shifts = np.repeat([(35, -20), (-8, 60), (0, 45)], [10, 9, 2], 0)
    found = LINE + shifts + np.random.default_rng(0).normal(0, 1.5, LINE.shape)
    found[4] += (0, 70)
    scenes = dict(source=["a.tif"] * 10 + ["b.tif"] * 9 + ["c.tif"] * 2)
    result = compare_points(tmp_path, found, LINE, fields=scenes)
    assert get_changes(result) == {
        ("moved", 104, "R4"),
        ("moved", 119, "R19"),
        ("moved", 120, "R20"),
    }
    offsets = np.array([(scene.east_m, scene.north_m, scene.towers) for scene in result.offsets])
    assert offsets == pytest.approx(np.array([(35, -20, 9), (-8, 60, 9), (0, 0, 0)]), abs=1.5)
    assert compare_points(tmp_path, found, LINE, fields=scenes, offsets=False).counts["moved"] == 21

    files = [str(tmp_path / name) for name in ("found.gpkg", "r.gpkg", "out.gpkg")]
    assert main(["compare", *files[:2], "--out", files[2]]) == 0
    stdout = " ".join(capsys.readouterr().out.split())
    assert "matched 18 moved 3 new 0 missing 0 not_covered 0" in stdout
    assert f"a.tif {offsets[0, 0]:.1f} {offsets[0, 1]:.1f} 9" in stdout
    assert "none is removed, for: c.tif" in stdout
    assert list(pyogrio.raw.read(files[2], "offsets")[3][0]) == ["a.tif", "b.tif", "c.tif"]
    moves = shapely.from_wkb(pyogrio.raw.read(files[2], "moves")[2])
    assert moves[0].equals(shapely.LineString(local_to_crs([LINE[4], found[4]])))


def test_offset_is_not_aliased_by_the_pole_spacing(tmp_path):
    poles = make_straight_line((0, 0), (40, 0), 60)
    result = compare_points(tmp_path, poles[5:50] + (12, 5), poles)
    assert (result.offsets[0].east_m, result.offsets[0].north_m) == pytest.approx((12, 5), abs=0.1)


def test_entry_shifted_out_of_the_footprint_is_not_covered(tmp_path):
    write_footprint(tmp_path / "found.gpkg", (-100, -100, 1510, 100))
    assert get_changes(compare_points(tmp_path, LINE[:5] + (25, 0), LINE[:6])) == {
        ("not_covered", None, "R5")
    }


@pytest.mark.parametrize(
    ("found", "register", "counts"),
    [
        ([], [], {}),
        ([], LINE[:3], dict(not_covered=3)),
        (LINE[:3], [], dict(new=3)),
        ([(0, 10)], LINE[:1], dict(matched=1)),
        ([(0, 50)], LINE[:1], dict(moved=1)),
        (LINE[[0, 0, 1]], LINE[[0, 1, 1]], dict(matched=4)),
        (LINE[[0] * 40], LINE[[0] * 40], dict(matched=40)),
    ],
)
def test_counts_for_empty_small_and_duplicate_inputs(tmp_path, found, register, counts):
    result = compare_points(tmp_path, found, register, out=tmp_path / "out.gpkg")
    assert get_counts(result) == counts
    assert pyogrio.read_info(result.out, "changes")["features"] == sum(counts.values())
    assert len(result.notes) == 2 * (counts.get("matched", 0) > 1)


@pytest.mark.parametrize(
    ("corrupt", "cause"),
    [
        (lambda xy: xy[:, ::-1], "latitude and longitude are swapped"),
        (lambda xy: xy * (1, -1), "latitude has the wrong sign"),
        (lambda xy: xy * (-1, 1), "longitude has the wrong sign"),
        (lambda xy: xy + (0, 2), r"does not overlap .* 2\d\d\.\d km apart"),
        (lambda xy: xy + (0, 60), "latitude beyond 90°.*swapped"),
    ],
)
@pytest.mark.parametrize("towers", [LINE, []])
def test_mislocated_register_error_names_the_cause(tmp_path, corrupt, cause, towers):
    found = write_towers(tmp_path / "found.gpkg", towers)
    write_footprint(found, (-100, -100, 5000, 2500))
    points = shapely.points(corrupt(local_to_crs(LINE, "EPSG:4326")))
    with pytest.raises(VectorError, match=rf"wrong\.gpkg.*{cause}"):
        mmgdv.compare(found, write_features(tmp_path / "wrong.gpkg", points, "EPSG:4326"))


def test_swapped_rows_are_corrected_and_a_wrong_datum_is_noted(tmp_path):
    lonlat = local_to_crs(LINE, "EPSG:4326")
    lonlat[6], lonlat[3, 1] = lonlat[6, ::-1].copy(), -lonlat[3, 1]
    register = write_features(tmp_path / "some.gpkg", shapely.points(lonlat), "EPSG:4326")
    result = mmgdv.compare(write_towers(tmp_path / "t.gpkg", LINE), register)
    assert "are swapped for 7." in result.notes[0]
    assert "latitude has the wrong sign for 4." in result.notes[1]
    assert result.counts == dict(matched=21, moved=0, new=0, missing=0, not_covered=0)
    assert "0.4 km apart" in compare_points(tmp_path, LINE[:9], LINE[:9] + (0, 400)).notes[0]


@pytest.mark.parametrize("suffix", [".gpkg", ".geojson", ".csv", ".kml"])
def test_register_fields_are_preserved_in_every_format(tmp_path, suffix):
    fields = dict(
        id=["=1+1", "<b>"], Status=["built", None], fid=np.array([7, 7]), kV=np.array([110, 220])
    )
    register = write_features(
        tmp_path / "r.geojson", shapely.points(local_to_crs(LINE[1:3])), **fields
    )
    found, out = write_towers(tmp_path / "t.gpkg", LINE[:2]), tmp_path / f"out{suffix}"
    write_footprint(found, (-100, -100, 900, 100))
    mmgdv.compare(found, register, out)
    if suffix == ".kml":
        placemarks = ElementTree.parse(out).iterfind(".//{*}Placemark")
        rows = [{d.get("name"): d.text for d in m.iterfind(".//{*}SimpleData")} for m in placemarks]
    elif suffix == ".csv":
        rows = list(csv.DictReader(out.read_text("utf-8-sig").splitlines()))
    else:
        meta, _, _, columns = pyogrio.raw.read(out, 0)
        rows = [dict(zip(meta["fields"], row, strict=True)) for row in zip(*columns, strict=True)]
        assert dict(zip(meta["fields"], meta["dtypes"], strict=True))["tower_id"].startswith("int")
    assert [row["status"] for row in rows] == ["new", "matched", "missing"]
    formula = "'=1+1" if suffix == ".csv" else "=1+1"
    assert [row.get("register_id") or None for row in rows] == [None, formula, "<b>"]
    register_values = rows[1]["register_Status"], int(rows[1]["register_fid"]), int(rows[1]["kV"])
    assert register_values == ("built", 7, 110)
    assert str(rows[2].get("tower_id", "")) in ("", "nan")


def test_inputs_are_never_overwritten(tmp_path):
    compare_points(tmp_path, LINE, LINE)
    for name in ("found.gpkg", "r.gpkg"):
        with pytest.raises(OutputError, match="is an input or another output"):
            mmgdv.compare(*(tmp_path / n for n in ("found.gpkg", "r.gpkg", name)), overwrite=True)
