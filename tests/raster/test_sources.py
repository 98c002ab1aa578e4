"""``detect`` and ``data chip`` give the same result from every kind of source."""

import json
import re
import shutil

import cv2
import numpy as np
import pytest
import rasterio
import shapely
from affine import Affine
from pyproj import CRS
from remote_support import build_stac_api, build_stac_item, write_xyz_tiles
from scene_support import (
    BOXES,
    NORTH,
    UTM,
    UTM_TRANSFORM,
    WEST,
    assert_detections,
    boxes_to_map,
    draw_markers,
    read_layer,
    write_layer,
    write_raster,
)

import mmgdv
from mmgdv.errors import RasterError
from mmgdv.raster.acquisitions import read_acquisition
from mmgdv.raster.discovery import find_rasters
from mmgdv.vector.crs import LONLAT
from mmgdv.vector.layers import Layer

RGB = draw_markers()
SCENE_BOX = (0, 0, 500, 460)


def get_lonlat_bounds(box):
    return boxes_to_map([box], LONLAT)[0].bounds


def write_cog(file, pixels=RGB, **options):
    return write_raster(file, pixels, driver="COG", blocksize=128, **options)


def read_all_outputs(directory):
    return b"".join(file.read_bytes() for file in directory.rglob("*") if file.is_file())


@pytest.fixture
def scene(server):
    return write_cog(server.directory / "bucket/scene.tif")


@pytest.fixture
def aoi(tmp_path):
    return write_layer(tmp_path / "aoi.gpkg", boxes_to_map([SCENE_BOX]))


@pytest.fixture
def sources(server, scene):
    """The scene as a URL, an S3 object, a zip and a STAC search."""
    url = f"{server.url}/bucket/scene.tif?sig=T0KEN"
    item = build_stac_item("scene", url, get_lonlat_bounds(SCENE_BOX))
    server.intercept = build_stac_api(server.url, [item])
    archive = shutil.make_archive(server.directory / "order", "zip", scene.parent)
    return url, "s3://bucket/scene.tif", archive, f"{server.url}/stac/search?key=T0KEN"


def test_detect_gives_the_same_towers_from_every_source(marker, scene, sources, tmp_path, capfd):
    assert_detections(expected := marker.detect(scene))
    for index, source in enumerate(sources):
        assert marker.detect(source, tmp_path / f"out/{index}.gpkg").towers == expected.towers
    assert b"T0KEN" not in read_all_outputs(tmp_path / "out")
    assert "T0KEN" not in "".join(capfd.readouterr())


def test_only_the_overview_at_the_model_resolution_is_fetched(marker, server):
    """The second overview has 1/16 of the pixels, which are 1/21 of the file."""
    pixels = RGB[:256, :256].repeat(4, 0).repeat(4, 1)
    transform = UTM_TRANSFORM @ Affine.scale(0.25)
    options = dict(transform=transform, compress="none", overview_resampling="average")
    file = write_cog(server.directory / "a.tif", pixels, **options)
    marker.update_metadata(band_order_invariant=True)
    assert_detections(marker.detect(f"{server.url}/a.tif"), BOXES[:1], tolerance_m=0.1)
    assert server.sent_bytes < 0.1 * file.stat().st_size


def test_sidecars_in_a_zip_georeference_its_image(marker, tmp_path):
    (directory := tmp_path / "order").mkdir()
    cv2.imwrite(str(directory / "a.png"), RGB[..., ::-1])
    (directory / "a.pgw").write_text(f"1\n0\n0\n-1\n{WEST + 0.5}\n{NORTH - 0.5}\n")
    (directory / "a.prj").write_text(CRS(UTM).to_wkt())
    assert_detections(marker.detect(shutil.make_archive(directory, "zip", directory)))


def test_chip_gives_the_same_tiles_from_every_source(scene, sources, tmp_path):
    labels = write_layer(tmp_path / "labels.gpkg", boxes_to_map(BOXES))

    def read_tiles(source, directory):
        mmgdv.chip(source, labels, directory, size=64)
        return {file.relative_to(directory): file.read_bytes() for file in directory.rglob("*.*")}

    assert len(expected := read_tiles(scene, tmp_path / "local")) > len(BOXES)
    for index, source in enumerate(sources):
        assert read_tiles(source, tmp_path / f"{index}") == expected


# At this latitude, a 256 px tile has pixels of 0.80 m at zoom level 17.
@pytest.mark.parametrize(("zoom", "side_px"), [(17, 256), (16, 512), (16, 256)])
def test_xyz_service_gives_the_same_towers(marker, server, scene, aoi, tmp_path, zoom, side_px):
    key = "0123456789abcdefT0KEN"
    write_xyz_tiles(scene, server.directory / key, zoom, side_px)
    failures = [503, 429, "drop"]
    server.intercept = lambda request: failures.pop() if failures else None
    template = f"{server.url}/{key}/{{z}}/{{x}}/{{y}}.png?key=T0KEN"
    assert_detections(marker.detect(template, tmp_path / "out/a.gpkg", aoi=aoi), tolerance_m=2.5)
    assert b"T0KEN" not in read_all_outputs(tmp_path / "out")
    assert {request.path.split("/")[2] for request in server.requests} == {"17", f"{zoom}"}


def test_chip_reads_an_xyz_service_around_the_labels(server, scene, tmp_path):
    write_xyz_tiles(scene, server.directory, 17)
    server.intercept = lambda request: None if request.path.startswith("/17/") else 400
    labels = write_layer(tmp_path / "labels.gpkg", boxes_to_map(BOXES))
    mmgdv.chip(f"{server.url}/{{z}}/{{x}}/{{y}}.png", labels, tmp_path / "out", size=96, gsd=0.7)
    center_colors = []
    for file in (tmp_path / "out").rglob("*.json"):
        coco = json.loads(file.read_text())
        images = {image["id"]: image["file_name"] for image in coco["images"]}
        for box in (box for box in coco["annotations"] if not box["iscrowd"]):
            (image_file,) = (tmp_path / "out").rglob(images[box["image_id"]].rpartition("/")[2])
            x, y, width, height = box["bbox"]
            center_colors.append(cv2.imread(image_file)[int(y + height / 2), int(x + width / 2)])
    assert len(center_colors) >= 3
    assert abs(np.array(center_colors, int) - (40, 40, 215)).max() < 5


def test_xyz_cells_follow_a_long_corridor_and_can_be_opened_again(server):
    cv2.imwrite(str(server.directory / "tile.png"), RGB[:256, :256])
    line = shapely.LineString([(10, 45), (12, 47)])
    template = f"{server.url}/tile.png?z={{z}}&x={{x}}&y={{y}}"
    files = find_rasters(template, Layer("line", np.array([line]), {}, LONLAT), 1.0)
    # The line crosses 728 columns and 1,049 rows of tiles at zoom level 17, in cells of 64 tiles.
    assert 28 <= len(files) <= 34
    assert len(server.requests) == 1
    file = next(iter(files.values()))
    location = template + re.search("#.*", str(file))[0]
    assert list(find_rasters(location).values()) == [file]


def test_xyz_fingerprint_depends_on_the_query(server):
    def read_fingerprint(year):
        template = f"{server.url}/tile?year={year}&z={{z}}&x={{x}}&y={{y}}#17,0,0,1,1,256"
        (header, _), *_ = read_acquisition("a", *find_rasters(template).values(), None).mosaic.parts
        return header.fingerprint

    assert read_fingerprint(2019) == read_fingerprint(2019) != read_fingerprint(2024)


@pytest.mark.parametrize(
    ("path", "status", "has_aoi", "message"),
    [
        ("{z}/{x}/{y}.png", None, False, "needs an area; pass --aoi"),
        ("{z}/{x}/{-y}.png", None, True, "no other placeholder"),
        ("{TileMatrix}/{TileRow}/{TileCol}.png", None, True, "no other placeholder"),
        ("{z}/{y}/{x}.png", None, True, "no tile in the area at zoom levels 12 to 17"),
        ("{z}/{x}/{y}.png", 403, True, "HTTP 403 Forbidden"),
        ("{z}/{x}/{y}.png", 401, True, "HTTP 401 Unauthorized"),
    ],
)
def test_unusable_xyz_service_is_explained(marker, server, aoi, path, status, has_aoi, message):
    server.intercept = lambda request: status
    with pytest.raises(RasterError, match=message) as error:
        marker.detect(f"{server.url}/{path}?key=T0KEN", aoi=aoi if has_aoi else None)
    assert "T0KEN" not in str(error.value)


def test_overlapping_stac_items_are_searched_in_the_newer_one(marker, server):
    """The newer image covers the left half, where the first marker is gone."""
    write_cog(server.directory / "old.tif")
    write_cog(server.directory / "new.tif", draw_markers(BOXES[1:])[:, :250])
    items = [
        build_stac_item("old", "/old.tif", get_lonlat_bounds(SCENE_BOX), "2020-01-01"),
        build_stac_item("new", "/new.tif", get_lonlat_bounds((0, 0, 250, 460)), "2024-01-01"),
    ]
    server.intercept = build_stac_api(server.url, items)
    result = marker.detect(f"{server.url}/stac")
    assert_detections(result, BOXES[1:])
    assert sorted(tower.source for tower in result.towers) == ["new.tif", "old.tif", "old.tif"]


def test_unreadable_block_is_named_and_searched_by_the_next_run(marker, server, tmp_path):
    boxes = [(40, 50, 70, 70), (1440, 50, 1470, 70)]
    file = write_cog(server.directory / "a.tif", draw_markers(boxes, (1536, 128)))
    with rasterio.open(file) as dataset:
        offset = int(dataset.get_tag_item("BLOCK_OFFSET_11_0", "TIFF", 1)) + 1000
    server.intercept = lambda request: (
        503
        if request.byte_range and request.byte_range[0] <= offset <= request.byte_range[1]
        else None
    )
    out = tmp_path / "out/a.gpkg"
    result = marker.detect(f"{server.url}/a.tif?sig=T0KEN", out)
    assert_detections(result, boxes[:1])
    assert "HTTP 503" in str(result.failures)
    footprint = shapely.union_all(read_layer(out, "footprint")[0])
    assert shapely.intersects(footprint, boxes_to_map(boxes, UTM)).tolist() == [True, False]
    assert b"T0KEN" not in read_all_outputs(out.parent)

    server.intercept = lambda request: None
    assert_detections(marker.detect(f"{server.url}/a.tif?sig=new", out, overwrite=True), boxes)
