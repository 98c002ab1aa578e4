"""With default options, `compare` reports exactly the known changes of a register."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from powerline_support import (
    UTM_SCALE_FACTOR,
    compare_points,
    get_changes,
    get_counts,
    get_records,
    make_polyline,
    make_straight_line,
    write_footprint,
)

from mmgdv.cli import main
from mmgdv.errors import VectorError

LINE = make_straight_line((0, 0), (300, 0), 33)


def generate_network(rng, layout, spacing, variation):
    """Return about 60 towers whose spans are within ``variation`` of ``spacing``."""
    line_count = dict(line=1, bends=1, streets=3)[layout]
    size = 60 // line_count
    spans = spacing * rng.uniform(1 - variation, 1 + variation, (line_count, size))
    turns = rng.uniform(-0.5, 0.5, size) * (np.arange(size) % 8 == 0) * (layout == "bends")
    points = (spans * np.exp(1j * turns.cumsum())).cumsum(1)
    points += 2.5j * spacing * np.arange(line_count)[:, None]
    points = points.ravel() * np.exp(1j * rng.uniform(0, 2 * np.pi))
    return np.column_stack([points.real, points.imag])


def assert_known_changes(directory, rng, towers, move_lengths, noise_m):
    new, missing, moved = np.split(rng.permutation(len(towers))[: 10 + len(move_lengths)], [5, 10])
    found = towers + rng.normal(0, noise_m, towers.shape).clip(-2 * noise_m, 2 * noise_m)
    angles = rng.uniform(0, 2 * np.pi, len(moved))
    found[moved] += np.column_stack([np.cos(angles), np.sin(angles)]) * np.c_[move_lengths]
    ids = np.arange(len(towers))
    write_footprint(directory / "found.gpkg", (*towers.min(0) - 500, *towers.max(0) + 500))
    result = compare_points(
        directory,
        np.delete(found, missing, 0),
        np.delete(towers, new, 0),
        dict(tower_id=np.delete(ids, missing)),
        dict(id=np.delete(ids, new)),
    )
    assert get_changes(result) == {
        *(("new", index, None) for index in new),
        *(("missing", None, index) for index in missing),
        *(("moved", index, index) for index in moved),
    }
    assert all(a == b for a, b in get_records(result.changes, "tower_id", "register_id") if a and b)


@pytest.mark.parametrize("seed", range(10))
def test_known_changes_at_30_to_50_m_spacing(tmp_path, seed):
    rng = np.random.default_rng(seed)
    assert_known_changes(tmp_path, rng, generate_network(rng, "bends", 40, 0.25), [12] * 3, 1)


@settings(max_examples=20)
@given(
    st.integers(0, 2**32),
    st.sampled_from(["line", "bends", "streets"]),
    st.floats(20, 500),
    st.lists(st.floats(1 / 4, 1 / 3), min_size=1, max_size=6),
)
def test_known_changes_at_any_spacing(tmp_path_factory, seed, layout, spacing, move_fractions):
    rng = np.random.default_rng(seed)
    towers = generate_network(rng, layout, spacing, 0.1)
    move_lengths = spacing * np.array(move_fractions)
    assert_known_changes(tmp_path_factory.mktemp("grid"), rng, towers, move_lengths, spacing / 70)


def test_limits_follow_each_line_of_a_mixed_register(tmp_path):
    register = np.vstack(
        [LINE[:10], LINE[:10] + (0, 25), make_straight_line((0, 2000), (35, 0), 30)]
    )
    found = register.copy()
    found[[2, 5, 30]] -= [(0, 90), (11, 0), (11, 0)]
    expected = {("moved", 102, "R2"), ("moved", 130, "R30")}
    assert get_changes(compare_points(tmp_path, found, register)) == expected


@pytest.mark.parametrize(("spacing", "shift"), [(300, 50), (100, 50), (40, 12)])
def test_rebuilt_line_is_moved_and_its_unchanged_towers_match(tmp_path, spacing, shift):
    register = make_straight_line((0, 0), (spacing, 0), 33)
    result = compare_points(tmp_path, [*register[:30] + (0, shift), *register[30:]], register)
    assert list(result.changes.fields["status"]) == ["moved"] * 30 + ["matched"] * 3
    assert not result.notes


def test_three_poles_give_no_offset(tmp_path):
    register = make_straight_line((0, 0), (39, 0), 3)
    result = compare_points(tmp_path, [(41, 1), (77, -2), (117, 0)], register)
    assert get_records(result.changes, "status", "register_id")[:3] == [
        ("matched", "R1"),
        ("matched", "R2"),
        ("new", None),
    ]
    assert result.offsets[0].east_m == 0


@pytest.mark.parametrize(
    "register",
    [LINE[:8], LINE, make_polyline([(0, 0), (3000, 0), (4800, 2400)], 300), LINE[:8] / 7],
)
def test_shift_of_a_single_line_is_ambiguous(tmp_path, register):
    result = compare_points(tmp_path, register + (0, 55), register)
    assert get_counts(result) == dict(moved=len(register))
    assert "Pass --offsets if the imagery is shifted" in result.notes[0]


def test_offsets_option_resolves_the_ambiguity(tmp_path, capsys):
    result = compare_points(tmp_path, LINE[:8] + (0, 55 * UTM_SCALE_FACTOR), LINE[:8], offsets=True)
    assert result.changes.fields["distance_m"] == pytest.approx([0] * 8, abs=0.02)
    assert result.changes.fields["uncorrected_distance_m"] == pytest.approx([55] * 8, abs=0.02)
    files = [str(tmp_path / name) for name in ("found.gpkg", "r.gpkg", "out.csv")]
    assert main(["compare", *files[:2], "--out", files[2], "--offsets"]) == 0
    assert "matched 8 moved 0" in " ".join(capsys.readouterr().out.split())


@pytest.mark.parametrize("spacing", [35, 300])
def test_shift_of_several_lines_is_an_offset(tmp_path, spacing):
    rng = np.random.default_rng(0)
    register = generate_network(rng, "streets", spacing, 0.25)
    found = register + (32, -24) + rng.normal(0, 1, register.shape)
    result = compare_points(tmp_path, found, register)
    assert get_counts(result) == dict(matched=60)
    assert (result.offsets[0].east_m, result.offsets[0].north_m) == pytest.approx((32, -24), abs=1)


@pytest.mark.parametrize("layout", ["one file", "acquisition", "sources only"])
def test_tiles_of_one_acquisition_have_one_offset(tmp_path, layout):
    rng = np.random.default_rng(0)
    register = rng.uniform(100, 13_400, (300, 2))
    found = register + (40, 0) + rng.normal(0, 1.5, register.shape)
    found[:2] += (0, 60)
    side = 13_500 if layout == "one file" else 300
    corners = [(x, y) for x in range(0, 13_500, side) for y in range(0, 13_500, side)]
    fields = dict(source=[f"{x}_{y}" for x, y in corners])
    if layout == "acquisition":
        fields["acquisition"] = ["a"] * len(corners)
    boxes = [(x, y, x + side, y + side) for x, y in corners]
    write_footprint(tmp_path / "found.gpkg", *boxes, **fields)
    sources = [f"{x}_{y}" for x, y in (found // side * side).astype(int)]
    # The offset carries the last entry across a seam between two tiles.
    result = compare_points(tmp_path, found, [*register, (290, 20)], dict(source=sources))
    expected = {("moved", 100, "R0"), ("moved", 101, "R1"), ("missing", None, "R300")}
    assert get_changes(result) == expected


def test_shift_above_max_offset_raises_a_datum_error(tmp_path):
    register = generate_network(np.random.default_rng(0), "streets", 300, 0.25)
    with pytest.raises(VectorError, match=r"r\.gpkg only with a shift of 250 m.*datum"):
        compare_points(tmp_path, register + (150, 200), register)
    assert not compare_points(tmp_path, register + (150, 200), register, offsets=False).offsets


def test_close_poles_in_two_scenes_stay_distinct(tmp_path):
    register = make_straight_line((0, 0), (35, 0), 10)
    found = [*register[:5], *register[5:] + (3, 0), (157, 0)]
    result = compare_points(tmp_path, found, register, dict(source=[*"aaaaabbbbbb"]))
    assert get_changes(result) == {("new", 110, None)}


def test_pole_is_not_a_moved_transmission_tower(tmp_path):
    found = [*LINE[:3], (900, 60), *LINE[4:8]]
    classes = ["TT"] * 3 + ["DT"] + ["TT"] * 3 + ["DT"]
    result = compare_points(
        tmp_path, found, LINE[:8], {"class": classes}, dict(type=["Lattice tower"] * 8)
    )
    assert get_changes(result) == {("new", 103, None), ("missing", None, "R3")}
    assert list(result.changes.fields["class"]) == [*classes, "TT"]


def test_moved_limit_grows_with_the_entry_spans(tmp_path):
    register = np.vstack(
        [
            make_straight_line((0, 0), (150, 0), 6),
            (1200, 0),
            make_straight_line((1650, 0), (150, 0), 6),
        ]
    )
    found = register.copy()
    found[6] += (0, 140)  # under a third of its spans of 450 m
    assert get_changes(compare_points(tmp_path, found, register)) == {("moved", 106, "R6")}


@pytest.mark.parametrize("spacing", [40, 300, 500])
def test_move_by_a_third_of_the_span_next_to_a_staggered_line(tmp_path, spacing):
    line = make_straight_line((0, 0), (spacing, 0), 20)
    register = np.vstack([line, line + (0.4 * spacing, 0.15 * spacing)])
    found = register.copy()
    found[9, 1] -= spacing / 3
    assert get_changes(compare_points(tmp_path, found, register)) == {("moved", 109, "R9")}


def test_matched_limit_shrinks_with_the_entry_spans(tmp_path):
    register = np.vstack([LINE[:8], LINE[7:15] + (75, 0)])
    found = register.copy()
    found[[2, 7], 1] += 25  # a third of the span from R7 to R8
    assert get_changes(compare_points(tmp_path, found, register)) == {("moved", 107, "R7")}


@pytest.mark.parametrize("spacing", [20, 150, 500])
@pytest.mark.parametrize(
    ("fraction", "expected"),
    [(1 / 3, {("moved", 105, "R5")}), (0.42, {("new", 105, None), ("missing", None, "R5")})],
)
def test_new_tower_near_a_removed_one_is_a_move_only_within_the_limit(
    tmp_path, spacing, fraction, expected
):
    register = make_straight_line((0, 0), (spacing, 0), 12)
    found = register.copy()
    found[5, 0] += fraction * spacing
    assert get_changes(compare_points(tmp_path, found, register)) == expected
