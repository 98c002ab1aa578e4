"""Training tiles from a reviewed result of ``detect``."""

import json

import numpy as np
import pytest
import shapely
from scene_support import boxes_to_map, draw_markers, read_layer, write_layer, write_raster
from support import load_validated_labels

import mmgdv
from mmgdv.cli import main
from mmgdv.errors import DataError, VectorError

# Two detections in each of the first three 128 px tiles, and one in the fourth.
BOXES = [(x, 20, x + 24, 36) for x in (10, 70, 138, 198, 266, 326, 394)]


@pytest.fixture
def scene(tmp_path):
    return write_raster(tmp_path / "a.tif", draw_markers(BOXES, (512, 256)))


@pytest.fixture
def towers(marker, scene, tmp_path):
    return marker.detect(scene, tmp_path / "towers.gpkg").out


def write_review(file, statuses, moved_xy=None, added=(), classes=None):
    """Set the status of each of `BOXES`, and add points of (x, y, class, status)."""
    points, fields, _ = read_layer(file, "towers")
    order = np.argsort(shapely.get_x(points))
    points, ids = points[order], np.take(fields["tower_id"], order)
    for index, (x, y) in (moved_xy or {}).items():
        points[index] = boxes_to_map([(x, y, x, y)])[0].centroid
    nulls = [np.nan] * len(added)
    write_layer(
        file,
        [*points, *(boxes_to_map([(x, y, x, y)])[0].centroid for x, y, *_ in added)],
        layer="towers",
        tower_id=[*ids, *nulls],
        score=[0.8] * len(ids) + nulls,
        review_status=[*statuses, *(row[3] for row in added)],
        **{"class": [*(classes or ["tower"] * len(ids)), *(row[2] for row in added)]},
    )


def read_scene_boxes(directory):
    """Return the (class, box) of objects, the ignored boxes and the hard negatives in the scene."""
    objects, ignored, negatives = set(), set(), set()
    for sample in load_validated_labels(directory).samples:
        offset = np.tile(list(map(int, sample.image.stem.split("_")[-2:])), 2)

        def to_scene(xyxy, offset=offset):
            return tuple(np.round(xyxy + offset).astype(int).tolist())

        objects |= {(box.name, to_scene(box.xyxy)) for box in sample.boxes if not box.crowd}
        ignored |= {to_scene(box.xyxy) for box in sample.boxes if box.crowd}
        negatives |= set(map(to_scene, sample.hard_negatives))
    return objects, ignored, negatives


def test_statuses_become_objects_hard_negatives_and_ignored_boxes(scene, towers, tmp_path):
    write_review(towers, ["accepted", "", "rejected", "", " Accepted", "rejected", ""])
    result = mmgdv.chip(scene, towers, tmp_path / "tiles", size=128)
    objects, ignored, negatives = read_scene_boxes(result.out)
    assert objects == {("tower", BOXES[0]), ("tower", BOXES[4])}
    assert ignored == {BOXES[1], BOXES[3]}
    assert negatives == {BOXES[2], BOXES[5]}
    samples = load_validated_labels(result.out).samples
    assert [sample.is_partial for sample in samples] == [True] * 3  # One for each decided tile.
    assert (result.split_by, result.splits["train"].tiles) == ("tile", 2)
    assert result.splits["val"][::2] == (1, 1)


def test_review_within_an_aoi_is_still_partial(scene, towers, tmp_path):
    write_review(towers, ["accepted", "", "rejected", "accepted", "accepted", "accepted", ""])
    aoi = write_layer(tmp_path / "aoi.gpkg", shapely.centroid(boxes_to_map(BOXES[:4])))
    result = mmgdv.chip(scene, towers, tmp_path / "tiles", size=128, aoi=aoi, buffer=20)
    samples = load_validated_labels(result.out).samples
    assert [sample.is_partial for sample in samples] == [True] * 2
    assert read_scene_boxes(result.out)[2] == {BOXES[2]}


def test_edited_and_added_points_get_boxes(scene, towers, tmp_path):
    """The first point is moved to its tower's base, and the second to another tower."""
    write_review(
        towers,
        ["accepted"] * 3 + [""] * 4,
        moved_xy={0: (11, 35), 1: (82, 80)},
        added=[
            (50, 200, "tower", ""),
            (200, 200, "TT", "accepted"),
            (300, 200, "tower", "rejected"),
        ],
        classes=["tower", "tower", "pole", *["tower"] * 4],
    )
    objects, _, negatives = read_scene_boxes(
        mmgdv.chip(scene, towers, tmp_path / "t", size=128).out
    )
    assert objects == {
        ("tower", BOXES[0]),
        ("tower", (70, 72, 94, 88)),
        ("pole", BOXES[2]),
        ("tower", (38, 192, 62, 208)),  # The size of the detections of its class
        ("TT", (195, 195, 205, 205)),  # The typical 10.5 m of that class
    }
    assert negatives == {(288, 192, 312, 208)}


def test_points_of_a_result_without_boxes_get_their_recorded_size(marker, scene, tmp_path):
    towers = marker.detect(scene, tmp_path / "towers.geojson").out
    objects, _, _ = read_scene_boxes(mmgdv.chip(scene, towers, tmp_path / "t", size=128).out)
    assert objects == {("tower", box) for box in BOXES}


@pytest.mark.parametrize("suffix", [".gpkg", ".csv"])
def test_register_matches_count_as_accepted_unless_rejected(scene, towers, tmp_path, suffix):
    register = write_layer(tmp_path / "register.gpkg", shapely.centroid(boxes_to_map(BOXES[:5])))
    changes = mmgdv.compare(towers, register, tmp_path / f"changes{suffix}").out
    write_review(towers, ["", "rejected", "", "", "", "", ""])
    arguments = scene, "--labels", towers, "--changes", changes, "--out", tmp_path / "tiles"
    assert main(["data", "chip", *map(str, arguments), "--size", "128"]) == 0
    objects, ignored, negatives = read_scene_boxes(tmp_path / "tiles")
    assert objects == {("tower", BOXES[index]) for index in (0, 2, 3, 4)}
    assert (ignored, negatives) == ({BOXES[5]}, {BOXES[1]})


def test_unusable_reviews_are_rejected(scene, towers, tmp_path):
    elsewhere = shapely.centroid(boxes_to_map([(0, 200, 2, 202)]))
    other_changes = write_layer(tmp_path / "other.gpkg", elsewhere, status=["matched"])
    for statuses, changes, message in [
        (["rejected", *[""] * 6], None, "no accepted tower"),
        (["accepted", "accepted", *[""] * 5], None, "train and val need one each"),
        (["acepted", *[""] * 6], None, "got 'acepted'"),
        ([""] * 7, write_layer(tmp_path / "register.gpkg", elsewhere), "no field status"),
        ([""] * 7, other_changes, "no matched change at a tower"),
    ]:
        write_review(towers, statuses)
        with pytest.raises(VectorError, match=message):
            mmgdv.chip(scene, towers, tmp_path / "tiles", changes=changes)
    assert not (tmp_path / "tiles").exists()


@pytest.mark.parametrize("box", [[1, 2, 3], [1, 2, 0, 4], "1234", [1, 2, 3, None]])
def test_invalid_hard_negative_is_a_validation_error(scene, towers, tmp_path, box):
    write_review(towers, ["accepted"] * 7)
    file = mmgdv.chip(scene, towers, tmp_path / "tiles", size=128).out / "train.json"
    content = json.loads(file.read_bytes())
    content["images"][0]["hard_negatives"] = [box]
    file.write_text(json.dumps(content))
    with pytest.raises(DataError, match=r"train\.json: .*(hard_negatives|not a number)"):
        load_validated_labels(file.parent).handle_errors(skip_bad=False)
