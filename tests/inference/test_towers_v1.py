"""The pretrained model ``towers_v1``, on real imagery where that is available."""

import json

import cv2
import numpy as np
import pytest
import rasterio
from affine import Affine
from rasterio.enums import Resampling
from scene_support import UTM_TRANSFORM, write_raster
from support import make_noise_image, make_tiles, write_voc

import mmgdv
from mmgdv.checkpoint.format import read_checkpoint
from mmgdv.errors import DataError, RasterError
from mmgdv.utils.package_data import list_pretrained_models

MODEL = "towers_v1"
MIN_SUBURB_F1 = 0.25  # docs/towers_v1.md reports 0.286.


@pytest.fixture
def suburb(real_data):
    """The files of a real scene and of its ground truth."""
    return real_data / "scenes/tauranga_6.tif", real_data / "scenes/tauranga_6.truth.geojson"


def test_checkpoint_is_small_and_contains_no_local_path(tmp_path):
    file = list_pretrained_models()[MODEL]
    assert file.stat().st_size <= 20e6
    assert "/" not in read_checkpoint(MODEL).config_text
    info = mmgdv.info(MODEL)
    assert (info.name, info.classes, info.gsd_m, info.data) == (MODEL, ["DT", "TT"], 0.16, "")
    assert mmgdv.export(MODEL, tmp_path / "model.onnx").exists()
    with pytest.raises(DataError, match="Pass --data"):
        mmgdv.test(MODEL)


def test_default_options_reach_the_documented_f1(suburb, tmp_path):
    result = mmgdv.detect(MODEL, suburb[0], tmp_path / "towers.gpkg", truth=suburb[1])
    row = next(row for row in result.truth if row.threshold == result.threshold)
    assert row.found + row.missed == 16
    assert row.F1 >= MIN_SUBURB_F1


def test_poles_in_coarse_imagery_are_omitted_and_not_covered(suburb, tmp_path):
    with rasterio.open(suburb[0]) as source:
        shape = source.height * 5 // 24, source.width * 5 // 24  # from 0.125 m to 0.6 m
        rgb = source.read(out_shape=shape, resampling=Resampling.average).transpose(1, 2, 0)
        write_raster(
            tmp_path / "coarse.tif", rgb, source.transform @ Affine.scale(4.8), crs=source.crs
        )
    result = mmgdv.detect(MODEL, tmp_path / "coarse.tif", tmp_path / "towers.gpkg", score=0.1)
    assert {tower.name for tower in result.towers} == {"TT"}
    assert "DT" in result.summary
    mmgdv.compare(result.out, suburb[1], tmp_path / "changes.geojson")
    changes = json.loads((tmp_path / "changes.geojson").read_bytes())["features"]
    records = [change["properties"] for change in changes]
    statuses = [record["status"] for record in records if record["register_class"] == "DT"]
    assert statuses.count("not_covered") >= 8
    assert "missing" not in statuses


def test_band_order_does_not_change_the_detections(real_data):
    bgr = cv2.imread(real_data / "srsptd/images/NZ_Tauranga_101x01.jpg")
    results = [
        [
            (tower.point, tower.score)
            for tower in mmgdv.detect(MODEL, bgr[..., order], gsd=0.125, score=0.05).towers
        ]
        for order in ([2, 1, 0], [0, 1, 2], [1, 2, 0])
    ]
    assert results[0]
    assert results[0] == results[1] == results[2]


def test_imagery_too_coarse_for_both_classes_is_rejected(tmp_path):
    write_raster(
        tmp_path / "coarse.tif", make_noise_image(0, 64, 64), UTM_TRANSFORM @ Affine.scale(2)
    )
    with pytest.raises(RasterError, match=r"coarse\.tif has pixels of 2 m, too coarse"):
        mmgdv.detect(MODEL, tmp_path / "coarse.tif")


def test_fine_tuning_on_one_class_keeps_the_class_weights_and_resolution(tmp_path):
    data = write_voc(tmp_path / "data", make_tiles(10, ("TT",)))
    options = dict(classes=["TT"])
    run = mmgdv.train(MODEL, data, tmp_path / "run", epochs=0, gsd=0.3, cfg_options=options)
    pretrained, fine_tuned = read_checkpoint(MODEL), read_checkpoint(run.checkpoint)
    key = "bbox_head.head_module.class_towers.1.1.weight"
    assert np.array_equal(fine_tuned.weights[key], pretrained.weights[key][1:])
    assert fine_tuned.metadata.input_size / fine_tuned.metadata.image_size == pytest.approx(
        0.3 / 0.16, rel=0.02
    )
