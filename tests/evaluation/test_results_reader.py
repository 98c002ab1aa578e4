"""`mmgdv test` on COCO results, with the ids that different frameworks write."""

import json

import pytest
import support
from hypothesis import given
from hypothesis import strategies as st
from support import make_tiles, write_file

import mmgdv
from mmgdv.cli import main
from mmgdv.errors import ConfigError, DataError, OutputError
from mmgdv.evaluation.results_reader import read_coco_results

CLASSES = ("DT", "TT")
VAL_TILES = [
    tile._replace(boxes=[(tile.boxes[0][0], 50, 40, 70, 60)])
    for tile in make_tiles(4, CLASSES, "v{}.png", 20)
]
TEST_TILES = make_tiles(4, CLASSES, first=10)  # 010.png to 013.png, of DT, TT, DT and TT


@pytest.fixture(scope="module")
def coco(tmp_path_factory):
    """Each label file numbers its images from 1."""
    root = tmp_path_factory.mktemp("coco")
    support.write_coco(root, make_tiles(6, CLASSES), "train.json")
    support.write_coco(root, VAL_TILES, "val.json")
    return support.write_coco(root, TEST_TILES, "test.json")


def make_records(get_ids, tiles=TEST_TILES):
    """Detect the first three objects, and add a false positive that outranks the first DT."""
    records = [
        dict(get_ids(index, tile.name, name), bbox=[x1, y1, x2 - x1, y2 - y1], score=0.5)
        for index, tile in enumerate(tiles[:3])
        for name, x1, y1, x2, y2 in tile.boxes
    ]
    return [*records, dict(records[0], bbox=[60, 2, 8, 8], score=0.9)]


def get_coco_ids(index, file_name, class_name):
    return dict(image_id=index + 1, category_id=CLASSES.index(class_name) + 1)


def score_records(tmp_path, data, records, **options):
    return mmgdv.test(write_file(tmp_path / "results.json", json.dumps(records)), data, **options)


ID_SCHEMES = {
    "COCO": get_coco_ids,
    "strings": lambda n, _, c: dict(image_id=str(n + 1), category_id=str(CLASSES.index(c) + 1)),
    "floats": lambda n, _, c: dict(image_id=n + 1.0, category_id=CLASSES.index(c) + 1.0),
    "stem and index": lambda _, f, c: dict(image_id=f[:-4], category_id=CLASSES.index(c)),
    "numeric stem": lambda _, f, c: dict(image_id=int(f[:-4]), category_id=CLASSES.index(c) + 1),
    "file name as id": lambda _, f, c: dict(image_id=f, category_id=CLASSES.index(c)),
    "names": lambda _, f, c: dict(
        image_id=0, file_name=rf"C:\data\{f}", category_id=7, category_name=c
    ),
}


@pytest.mark.parametrize("scheme", ID_SCHEMES)
def test_each_id_scheme_gives_the_same_scores(coco, tmp_path, scheme):
    result = score_records(tmp_path, coco, make_records(ID_SCHEMES[scheme]))
    assert pytest.approx(2 / 3) == result.per_class["DT"].AP  # 2 of 3 detections, at full recall
    assert pytest.approx(51 / 101) == result.per_class["TT"].AP  # 1 of 2 objects
    assert (result.images, result.precision, result.F1) == (4, 0.75, 0.75)
    assert "no detection in 1 image" in result.scored


@pytest.mark.parametrize("scheme", ["stem and index", "numeric stem"])
@pytest.mark.parametrize("label_format", ["VOC", "YOLO"])
def test_labels_without_ids_are_matched_by_stem_and_class_index(tmp_path, label_format, scheme):
    data = support.WRITERS[label_format](tmp_path / "data", TEST_TILES)
    result = score_records(tmp_path, data, make_records(ID_SCHEMES[scheme]))
    assert pytest.approx((2 / 3 + 51 / 101) / 2) == result.AP50
    first_id = int(scheme == "numeric stem")
    assert f"`category_id` is {first_id} for DT, {first_id + 1} for TT." in result.scored


@pytest.mark.parametrize("scheme", ["stem and index", "file name as id", "names"])
def test_decomposed_file_names_match_composed_ones(tmp_path, scheme):
    data = support.write_coco(tmp_path / "data", make_tiles(4, CLASSES, "pyl\u00f4ne{}.png"))
    records = make_records(ID_SCHEMES[scheme], make_tiles(4, CLASSES, "pylo\u0302ne{}.png"))
    assert score_records(tmp_path, data, records).recall == 0.75


def test_command_applies_threshold_and_writes_outputs(coco, tmp_path, capsys):
    file = write_file(tmp_path / "results.json", json.dumps(make_records(get_coco_ids)))
    arguments = ["test", file, "--data", coco, "--threshold", 0.6, "--json", tmp_path / "out.json"]
    assert main(list(map(str, arguments))) == 0
    assert "optimistic" not in capsys.readouterr().out
    scores = json.loads((tmp_path / "out.json").read_bytes())
    assert (scores["threshold"], scores["F1"], scores["recall"]) == (0.6, 0, 0.75)
    with pytest.raises(OutputError, match="which is an input"):
        mmgdv.test(file, coco, json=file, overwrite=True)
    with pytest.raises(ConfigError, match="need --data"):
        mmgdv.test(file)


def test_empty_results_score_zero(coco, tmp_path):
    assert score_records(tmp_path, coco, []).AP == 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (dict(image_id=6), r"1 image \(6\) of another split, train"),
        (dict(image_id=99), r"1 image \(99\) that the data lacks"),
        (dict(category_id=0), "`category_id` has the values 0, 2, 1, but must be 1 for DT, 2 for"),
        (dict(bbox=[1, 2, 3]), "in record 1, bbox must be"),
        (dict(bbox=[1, 2, 3, float("nan")]), "in record 1, nan is not a number"),
        (dict(score=90), r"score must be in \[0, 1\]; got 90"),
    ],
)
def test_invalid_record_is_refused(coco, tmp_path, change, message):
    first, *others = make_records(get_coco_ids)
    with pytest.raises(DataError, match=f"results.json: .*{message}"):
        score_records(tmp_path, coco, [first | change, *others])


def to_corners(record):
    x, y, width, height = record["bbox"]
    return record | dict(bbox=[x, y, x + width, y + height])


@pytest.mark.parametrize(
    ("records", "message"),
    [
        (make_records(get_coco_ids, VAL_TILES), "0 objects, but 3 if .* in the val split"),
        (make_records(ID_SCHEMES["names"], VAL_TILES), "'v20', .* of another split, val"),
        (make_records(ID_SCHEMES["stem and index"])[1:2], "is 0 for DT, 1 for TT"),
        ([dict(make_records(get_coco_ids)[0], category_name="pole")], "pole, but the data has DT"),
        (list(map(to_corners, make_records(get_coco_ids))), "are the corners"),
        ([dict(make_records(get_coco_ids)[0], bbox=[0.1, 0.1, 0.4, 0.4])], "fractions"),
        ([dict(image_id=1, category_id=1, bbox=[1, 1, 9, 9])], "record 1 has no score"),
        (dict(images=[], annotations=[]), "must be a JSON list"),
    ],
)
def test_misleading_file_is_refused_with_its_cause(coco, tmp_path, records, message):
    with pytest.raises(DataError, match=message):
        score_records(tmp_path, coco, records)


def test_numeric_stems_that_also_fit_the_coco_ids_are_refused(tmp_path):
    first, second = VAL_TILES[0]._replace(name="2.png"), TEST_TILES[0]._replace(name="1.png")
    data = support.write_coco(tmp_path / "data", [first, second])
    assert score_records(tmp_path, data, make_records(get_coco_ids, [first, second])).recall == 1
    with pytest.raises(DataError, match="if `image_id` is a file name"):
        score_records(tmp_path, data, make_records(ID_SCHEMES["numeric stem"], [first, second]))


JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text("01./²T", max_size=4),
    lambda children: st.lists(children, max_size=4),
    max_leaves=5,
)
RECORD_KEYS = ("image_id", "category_id", "bbox", "score", "file_name", "category_name")


@given(change=st.dictionaries(st.sampled_from(RECORD_KEYS), JSON_VALUES, max_size=2))
def test_any_record_is_read_or_refused_with_a_data_error(coco, change):
    labels = support.load_validated_labels(coco / "test.json")
    file = coco.with_name("any-record.json")
    file.write_text(json.dumps([make_records(get_coco_ids)[0] | change]))
    try:
        detections = read_coco_results(file, labels, {}).detections
    except DataError as error:
        assert change, error  # noqa: PT017
    else:
        [[(x1, y1, x2, y2), _, _]] = [item for image in detections for item in image]
        assert min(x1, y1, x2, y2, 80 - x1, 80 - x2, 64 - y1, 64 - y2) >= 0
