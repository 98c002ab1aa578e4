"""Review decisions and scene records, when ``detect`` replaces its output."""

import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest
import shapely
from affine import Affine
from scene_support import (
    BOXES,
    NORTH,
    WEST,
    draw_markers,
    read_layer,
    reproject_shapes,
    write_raster,
    write_tiles,
)

from mmgdv.errors import OutputError
from mmgdv.raster.scene_records import read_scene_records
from mmgdv.vector import readers
from mmgdv.vector.review_status import get_review_statuses
from mmgdv.vector.writers import write_layers

needs_ogrinfo = pytest.mark.skipif(not shutil.which("ogrinfo"), reason="needs GDAL's ogrinfo")


def edit_with_gdal(file, *statements):
    for statement in statements:
        subprocess.run(["ogrinfo", "-q", file, "-sql", statement], check=True, capture_output=True)


def read_towers(file, layer="towers"):
    """Return (class, status, score) by the center in raster pixels."""
    shapes, fields, crs = read_layer(file, layer)
    points = shapely.centroid(reproject_shapes(shapes, crs, "EPSG:32633"))
    statuses = fields.get("review_status", [None] * len(points))
    assert len(set(fields["tower_id"])) == len(points)
    return {
        (round(point.x - WEST), round(NORTH - point.y)): (name, status, f"{score:.2f}")
        for point, name, status, score in zip(
            points, fields["class"], statuses, fields["score"], strict=True
        )
    }


@needs_ogrinfo
def test_each_kind_of_decision_survives_repeated_runs(marker, tmp_path):
    boxes = [*BOXES, (200, 20, 218, 40), (380, 250, 401, 270)]
    scene = write_raster(tmp_path / "a.tif", draw_markers(boxes))
    out = marker.detect(scene, tmp_path / "out.gpkg").out
    edit_with_gdal(
        out,
        "ALTER TABLE towers ADD COLUMN note TEXT",
        "UPDATE towers SET review_status = 'rejected', note = 'a crane' "
        f"WHERE ST_MinX(geom) = {WEST + 55}",
        f"UPDATE towers SET review_status = 'accepted' WHERE ST_MinX(geom) = {WEST + 310}",
        f"UPDATE towers SET class = 'pole' WHERE ST_MinX(geom) = {WEST + 165}",
        f"UPDATE towers SET geom = AsGPB(MakePoint({WEST + 450}, {NORTH - 430}, 32633)) "
        f"WHERE ST_MinX(geom) = {WEST + 432}",
        f"DELETE FROM towers WHERE ST_MinX(geom) = {WEST + 209}",
        f"INSERT INTO towers (geom) VALUES (AsGPB(MakePoint({WEST + 100}, {NORTH - 200}, 32633)))",
    )
    # The accepted tower and the unreviewed one vanish, and the rejected one shifts and shrinks.
    # The added one and one other appear.
    boxes = [(44, 52, 68, 72), *boxes[2:5], (90, 190, 120, 215), (250, 400, 277, 420)]
    write_raster(scene, draw_markers(boxes))
    for _ in range(2):
        marker.detect(scene, out, overwrite=True)
        assert read_towers(out) == {
            (55, 60): ("tower", "rejected", "0.80"),
            (310, 138): ("tower", "accepted", "0.67"),
            (165, 342): ("pole", None, "0.99"),
            (450, 430): ("tower", None, "0.80"),
            (100, 200): (None, None, "nan"),
            (264, 410): ("tower", None, "0.90"),
        }
        assert list(filter(None, read_layer(out, "towers")[1]["note"])) == ["a crane"]
        box_centers = {(55, 60), (310, 138), (165, 342), (432, 412), (209, 30), (264, 410)}
        assert set(read_towers(out, "boxes")) == box_centers


@needs_ogrinfo
def test_decisions_survive_a_run_on_other_scenes_in_another_crs(marker, tmp_path):
    scene = write_raster(tmp_path / "a.tif", draw_markers())
    out = marker.detect(scene, tmp_path / "out.gpkg").out
    edit_with_gdal(out, "UPDATE towers SET review_status = 'accepted' WHERE tower_id = 4")
    transform = Affine(1, 0, WEST, 0, -1, NORTH)
    other = write_raster(tmp_path / "b.tif", draw_markers([]), transform, "EPSG:32634")
    marker.detect(other, out, overwrite=True)
    assert read_towers(out) == {(310, 138): ("tower", "accepted", "0.67")}
    assert [record.location for record in read_scene_records(out)] == [str(other), str(scene)]
    with pytest.raises(OutputError, match="decisions that cannot be kept"):
        marker.detect(draw_markers(), out, overwrite=True)
    assert len(read_towers(out)) == 1


@pytest.mark.parametrize(
    ("suffix", "empty", "rejected"),
    [(".geojson", 'status": null', 'status": "rejected"'), (".csv", "a.tif,,", "a.tif,rejected,")],
)
def test_status_survives_in_other_formats(marker, tmp_path, suffix, empty, rejected):
    scene = write_raster(tmp_path / "a.tif", draw_markers())
    out = marker.detect(scene, tmp_path / f"out{suffix}").out
    out.write_text(expected := out.read_text().replace(empty, rejected, 1))
    assert "rejected" in expected
    marker.detect(scene, out, overwrite=True)
    assert out.read_text() == expected


@pytest.mark.parametrize("suffix", [".shp", ".fgb", ".kml", ".kmz", ".xlsx"])
def test_status_survives_in_converted_results(marker, tmp_path, suffix):
    scene = write_raster(tmp_path / "a.tif", draw_markers())
    towers = readers.read_layer(marker.detect(scene, tmp_path / "a.gpkg").out, "towers")
    towers.fields["review_status"][3] = "accepted"
    write_layers(
        out := tmp_path / f"out{suffix}", [replace(towers, name="towers", geometry_type="Point")]
    )
    marker.detect(scene, out, overwrite=True)
    assert sorted(get_review_statuses(readers.read_layer(out))) == ["", "", "", "accepted"]


def test_scene_record_has_the_decoding_and_follows_a_moved_directory(marker, tmp_path):
    pixels = draw_markers()[..., ::-1].astype(np.uint16) * 8
    scene = write_tiles(tmp_path / "old" / "scenes", pixels, 480)
    marker.detect(scene, tmp_path / "old" / "out.gpkg", bands=(3, 2, 1))
    directory = (tmp_path / "old").rename(tmp_path / "new")
    record, _ = read_scene_records(directory / "out.gpkg")
    assert (record.name, record.classes) == ("0_0.tif", ["tower", "pole"])
    assert record.location == str(directory / "scenes" / "0_0.tif")
    assert record.read_options.decoding.bands == (3, 2, 1)
    assert record.read_options.decoding.scaling.scale_factors == pytest.approx([1 / 8] * 3, 0.1)
