"""Listing STAC items, and choosing among those that overlap."""

import json

import pytest
import shapely
from remote_support import build_stac_api, build_stac_item

from mmgdv.errors import RasterError
from mmgdv.raster.discovery import find_rasters
from mmgdv.vector.crs import LONLAT
from mmgdv.vector.layers import Layer

ROW = [build_stac_item(f"{x}", f"/{x}.tif", (x, 0, x + 1, 1)) for x in range(7)]


def build_aoi(shape):
    return Layer("corridor", shapely.get_parts(shape), {}, LONLAT)


def find_in_items(tmp_path, items, **options):
    file = tmp_path / "items.json"
    file.write_text(json.dumps(dict(type="FeatureCollection", features=items)))
    return find_rasters(file, **options)


@pytest.mark.parametrize("path", ["", "/search?collections=aerial", "/collections/aerial"])
def test_search_reads_every_page_within_the_area(server, path):
    server.intercept = build_stac_api(server.url, ROW)
    url = f"{server.url}/stac{path}"
    assert list(find_rasters(url)) == [f"{x}.tif" for x in range(7)]
    assert [request.query.get("start") for request in server.requests[-3:]] == ["2", "4", "6"]
    files = find_rasters(url, build_aoi(shapely.box(1.5, 0.4, 3.5, 0.6)))
    assert list(map(str, files.values())) == [f"{server.url}/{x}.tif" for x in (1, 2, 3)]
    with pytest.raises(RasterError, match="gives no imagery: it has no items in corridor"):
        find_rasters(url, build_aoi(shapely.box(20, 20, 20.1, 20.1)))


def test_search_follows_a_diagonal_corridor(server):
    server.intercept = build_stac_api(server.url, ROW)
    corridor = shapely.LineString([(0, 0), (6, 6)]).buffer(0.001)
    find_rasters(f"{server.url}/stac/search", build_aoi(corridor))
    boxes = [shapely.box(*map(float, r.query["bbox"].split(","))) for r in server.requests]
    assert shapely.union_all(boxes).contains(corridor)
    assert shapely.union_all(boxes).area < 0.1 * corridor.envelope.area


def test_static_catalog_is_read_from_a_directory_a_url_and_a_bucket(server):
    def link(relation, href):
        return dict(rel=relation, href=href)

    distant_extent = dict(spatial=dict(bbox=[[50, 50, 51, 51]]))
    documents = {
        "catalog.json": dict(
            type="Catalog", links=[link("child", "a/c.json"), link("child", "b.json")]
        ),
        "a/c.json": dict(
            type="Collection", links=[link("item", "./item.json"), link("child", "../catalog.json")]
        ),
        "a/item.json": build_stac_item("a", "../images/a.tif", (0, 0, 1, 1)),
        "b.json": dict(type="Collection", extent=distant_extent, links=[link("item", "none.json")]),
    }
    (directory := server.directory / "bucket").joinpath("a").mkdir(parents=True)
    for name, document in documents.items():
        (directory / name).write_text(json.dumps(document), "utf-8-sig")
    for root in directory, f"{server.url}/bucket", "s3://bucket":
        files = find_rasters(f"{root}/catalog.json", build_aoi(shapely.Point(0.5, 0.5)))
        assert list(map(str, files.values())) == [f"{root}/images/a.tif"]


def test_clear_items_precede_cloudy_ones_and_then_the_newest_wins(tmp_path):
    def build_item(name, east, year, cloud_percent, gsd_m=0.5):
        properties = {"eo:cloud_cover": cloud_percent, "gsd": gsd_m}
        return build_stac_item(name, f"{name}.tif", (0, 0, east, 1), f"{year}-01-01", **properties)

    items = [
        build_item("old", 2, 2020, 0),
        build_item("hidden", 2, 2019, 0),
        build_item("cloudy", 3, 2025, 40),
        build_item("coarse", 4, 2026, 0, gsd_m=10),
        build_item("new", 1, 2024, 8),
    ]
    files = find_in_items(tmp_path, items, gsd_m=0.5)
    assert list(files) == ["new.tif", "old.tif", "cloudy.tif", "coarse.tif"]
    areas = [file.superseded_area_lonlat for file in files.values()]
    assert [area and area.bounds for area in areas] == [None, *((0, 0, x, 1) for x in (1, 2, 3))]


def test_asset_and_band_order_come_from_the_item(tmp_path, capsys):
    colors = "blue", "green", "red", "nir"
    first, second, third, fourth = (
        build_stac_item(f"item{x}", f"{x}.tif", (x, 0, x + 1, 1), asset=asset)
        for x, asset in enumerate(
            [
                {"eo:bands": [dict(common_name=color) for color in colors]},
                {"bands": [{"eo:common_name": color} for color in ("coastal", *colors)]},
                {"roles": ["data"]},
                {"eo:bands": [dict(common_name="red")]},
            ]
        )
    )
    first["assets"]["preview"] = dict(href="small.tif", roles=["thumbnail"])
    third["assets"]["rendered"] = dict(href="visual.tif", roles=["visual"])
    files = find_in_items(tmp_path, [first, second, third, fourth])
    assert {name: file.bands for name, file in files.items()} == {
        "0.tif": (3, 2, 1),
        "1.tif": (4, 3, 2),
        "visual.tif": (),
    }
    assert "all three colors in item3" in capsys.readouterr().err


@pytest.mark.parametrize("band", [dict(name="b1"), dict(data_type="uint8")])
def test_only_image_is_used_if_its_bands_name_no_colors(tmp_path, band):
    item = build_stac_item("a", "a.tif", (0, 0, 1, 1), asset=dict(bands=[band] * 3))
    assert find_in_items(tmp_path, [item])["a.tif"].bands == ()


def test_search_is_retried_after_429_and_503(server):
    failures, api = [429, 503], build_stac_api(server.url, ROW[:1])
    server.intercept = lambda request: failures.pop() if failures else api(request)
    assert list(find_rasters(f"{server.url}/stac/search")) == ["0.tif"]


@pytest.mark.parametrize(
    ("response", "message"),
    [
        (404, "HTTP 404"),
        (503, "HTTP 503"),
        ("stall", "did not respond in time"),
        (dict(name="other JSON"), "not a STAC item"),
        (dict(type="Feature", geometry=None), "without assets"),
        (ROW[0] | dict(properties=None), "invalid STAC item"),
        (build_stac_item("a", "file:///images/a.tif", (0, 0, 1, 1)), "not an HTTP or S3 URL"),
        (build_stac_item("a", "WMS:service", (0, 0, 1, 1)), "not an HTTP or S3 URL"),
    ],
)
def test_invalid_response_is_explained(server, monkeypatch, caplog, response, message):
    if response == "stall":
        monkeypatch.setenv("GDAL_HTTP_LOW_SPEED_TIME", "0.02")
    server.intercept = lambda request: response
    with pytest.raises(RasterError, match=message) as error:
        find_rasters(f"{server.url}/item.json?key=T0KEN")
    assert "T0KEN" not in f"{error.value} {caplog.text}"


def test_endless_paging_stops_at_the_limit(server, monkeypatch):
    monkeypatch.setattr("mmgdv.raster.stac_catalog.MAX_ITEM_COUNT", 20)
    links = [dict(rel="next", href=f"{server.url}/search")]
    server.intercept = lambda request: dict(features=ROW, links=links)
    with pytest.raises(RasterError, match="over 20 items"):
        find_rasters(f"{server.url}/search")


def test_credentials_stay_with_the_named_origin(server, other_server, monkeypatch):
    monkeypatch.setenv("GDAL_HTTP_BEARER", "T0KEN")
    items = [
        build_stac_item(name, f"{origin.url}/{name}.tif", (x, 0, x + 1, 1))
        for x, (name, origin) in enumerate([("own", server), ("other", other_server)])
    ]
    links = [dict(rel="next", href=f"{other_server.url}/page")]
    server.intercept = lambda request: dict(features=items[:1], links=links)
    other_server.intercept = lambda request: dict(features=items[1:])
    files = find_rasters(f"{server.url}/search?key=T0KEN")
    assert {name: file.is_trusted for name, file in files.items()} == {
        "own.tif": True,
        "other.tif": False,
    }
    assert server.requests[0].headers["Authorization"] == "Bearer T0KEN"
    assert "T0KEN" not in str(other_server.requests)
