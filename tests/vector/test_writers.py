"""The output formats, each read back by another program or library."""

import sqlite3
import zipfile
from contextlib import closing
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import openpyxl
import pytest
import shapely

import mmgdv
from mmgdv.apis.convert import convert
from mmgdv.errors import OutputError, VectorError
from mmgdv.vector.layers import Layer
from mmgdv.vector.readers import read_layer
from mmgdv.vector.review_status import get_review_statuses
from mmgdv.vector.writers import write_layers

HOSTILE_CLASS = "=<b>塔's\\"
KML = {"": "http://www.opengis.net/kml/2.2"}
LONLAT = [(10.0 + 0.003 * index, 50.0) for index in range(6)]
TOWERS = Layer(
    "towers",
    shapely.points(LONLAT),
    {
        "tower_id": np.ma.array([1, 2, 3, 4, 5, 0], mask=[0, 0, 0, 0, 0, 1]),
        "class": np.array(["TT", "TT", "TT", "TT", HOSTILE_CLASS, "TT"], object),
        "score": np.array([0.9, 0.8, 0.7, 0.6, 0.5, np.nan]),
        "review_status": np.array(["accepted", None, "rejected", None, None, None], object),
    },
    "EPSG:4326",
    "Point",
)
READABLE_SUFFIXES = (".shp", ".fgb", ".kmz", ".xlsx")


@pytest.fixture
def reviewed(tmp_path):
    footprint = Layer("footprint", np.array([shapely.box(9, 49, 11, 51)]), {}, TOWERS.crs)
    write_layers(file := tmp_path / "towers.gpkg", [TOWERS, footprint])
    return file


@pytest.mark.parametrize("suffix", READABLE_SUFFIXES)
def test_positions_fields_and_review_statuses_are_read_back(tmp_path, suffix):
    write_layers(file := tmp_path / f"塔 1{suffix}", [TOWERS])
    layer = read_layer(file)
    layer = layer.select_rows(shapely.get_x(layer.shapes).argsort())
    np.testing.assert_allclose(shapely.get_coordinates(layer.shapes), LONLAT)
    assert layer.fields["class"].tolist() == TOWERS.fields["class"].tolist()
    assert list(map(float, layer.fields["score"][:5])) == [0.9, 0.8, 0.7, 0.6, 0.5]
    assert get_review_statuses(layer).tolist() == ["accepted", "", "rejected", "", "", "accepted"]


@pytest.mark.parametrize("suffix", [*READABLE_SUFFIXES, ".osm"])
def test_empty_result_is_read_back(tmp_path, suffix):
    write_layers(file := tmp_path / f"empty{suffix}", [TOWERS.select_rows(slice(0))])
    assert len(read_layer(file).shapes) == 0


def test_workbook_stores_formulas_as_text_and_numbers_as_numbers(tmp_path):
    write_layers(file := tmp_path / "towers.xlsx", [TOWERS])
    header, *rows = openpyxl.load_workbook(file)["towers"].rows
    cells = {heading.value: cell for heading, cell in zip(header, rows[4], strict=True)}
    assert (cells["class"].value, cells["class"].data_type) == (HOSTILE_CLASS, "s")
    assert (cells["score"].value, cells["longitude"].value) == (0.5, 10.012)


def test_kmz_has_names_colors_and_its_own_icon(tmp_path):
    write_layers(file := tmp_path / "towers.kmz", [TOWERS])
    with zipfile.ZipFile(file) as archive:
        document = ElementTree.fromstring(archive.read("doc.kml"))[0]
        assert archive.read(document.findtext(".//href", namespaces=KML)).startswith(b"\x89PNG")
    placemarks = document.findall("Folder/Placemark", KML)
    names, styles, balloons = (
        [placemark.findtext(tag, namespaces=KML) for placemark in placemarks]
        for tag in ("name", "styleUrl", "description")
    )
    assert names == ["TT 1", "TT 2", "TT 3", "TT 4", f"{HOSTILE_CLASS} 5", "TT"]
    colors = [document.find(f"Style[@id='{url[1:]}']//color", KML).text for url in styles]
    assert colors[:3] == ["ffdb3dff", "ffdb3dff", "ffa6a09a"]  # magenta and gray, as aabbggrr
    assert len(set(colors)) == 3
    assert "&lt;b&gt;" in balloons[4]


def test_osm_file_cannot_be_uploaded_and_omits_rejected_towers(tmp_path):
    write_layers(file := tmp_path / "towers.osm", [TOWERS])
    root = ElementTree.parse(file).getroot()
    assert root.get("upload") == "never"
    assert [int(node.get("id")) for node in root] == [-1, -2, -3, -4, -5]
    tags = [{tag.get("k"): tag.get("v") for tag in node} for node in root]
    assert [node.get("power") for node in tags] == ["tower", "tower", "tower", None, "tower"]
    assert tags[3]["mmgdv:class"] == HOSTILE_CLASS


def test_osm_spans_share_their_nodes(tmp_path):
    towers = replace(TOWERS, fields={"class": np.full(6, "DT", object)})
    write_layers(source := tmp_path / "poles.gpkg", [towers])
    root = ElementTree.parse(mmgdv.lines(source, tmp_path / "spans.osm").out).getroot()
    assert (len(root.findall("node")), len(root.findall("way"))) == (6, 5)
    assert {nd.get("ref") for nd in root.iter("nd")} == {str(-index) for index in range(1, 7)}
    assert {tag.get("v") for tag in root.iterfind("way/tag[@k='power']")} == {"minor_line"}


def test_shapefile_replaces_only_its_own_parts(tmp_path):
    (table := tmp_path / "towers.dbf").write_text("another table")
    with pytest.raises(OutputError, match=r"towers\.dbf exists"):
        write_layers(tmp_path / "towers.shp", [TOWERS])
    assert table.read_text() == "another table"
    write_layers(file := tmp_path / "new.shp", [TOWERS])
    file.with_suffix(".qix").write_text("an index of the earlier features")
    write_layers(file, [TOWERS.select_rows([0])])
    suffixes = {path.suffix for path in tmp_path.glob("new.*")}
    assert suffixes == {
        ".shp",
        ".shx",
        ".dbf",
        ".prj",
        ".cpg",
    }


def test_geopackage_has_a_default_style_with_quoted_class_names(reviewed):
    with closing(sqlite3.connect(reviewed)) as database:
        query = "SELECT f_table_name, styleQML FROM layer_styles WHERE useAsDefault"
        query += " AND f_table_schema = '' AND f_geometry_column = 'geom' ORDER BY update_time"
        styles = dict(database.execute(query))
    assert styles.keys() == {"towers", "footprint"}
    root = ElementTree.fromstring(styles["towers"])
    rules = {rule.get("label"): rule.get("filter") for rule in root.iter("rule")}
    assert {"TT, accepted", "TT, unreviewed", "rejected"} <= rules.keys()
    assert rules[f"{HOSTILE_CLASS}, accepted"].startswith(r""""class" = '=<b>塔''s\\' AND""")


def test_lines_and_compare_omit_rejected_towers_and_keep_ids(reviewed, tmp_path):
    result = mmgdv.lines(reviewed)
    fields = result.spans.fields
    assert {*fields["from_id"], *fields["to_id"], *result.unconnected.fields["tower_id"]} == {
        *(1, 2, 4, 5, 6)
    }
    write_layers(register := tmp_path / "register.geojson", [replace(TOWERS, fields={})])
    counts = mmgdv.compare(reviewed, register).counts
    assert (counts["matched"], counts["missing"]) == (5, 1)


def test_convert_omits_rejected_towers_and_keeps_the_footprint(reviewed, tmp_path):
    out = convert(reviewed, tmp_path / "towers.shp")
    assert read_layer(out).fields["tower_id"].tolist() == [1, 2, 4, 5, None]
    assert read_layer(f"{out}.footprint.geojson").shapes[0].area == pytest.approx(4)
    with pytest.raises(OutputError, match="exists"):
        convert(reviewed, out)
    with pytest.raises(OutputError, match="only points or lines"):
        convert(f"{reviewed}|layername=footprint", tmp_path / "area.kmz")
    with pytest.raises(VectorError, match="not a GeoPackage"):
        convert(out, tmp_path / "towers.kmz")
    with pytest.raises(VectorError, match="does not exist"):
        convert(tmp_path / "absent.gpkg", tmp_path / "towers.kmz")


def test_convert_keeps_geometry_types_and_omits_the_boxes_of_rejected_towers(tmp_path):
    polygons = shapely.envelope(shapely.buffer(TOWERS.shapes, 1e-4))
    fields = {name: TOWERS.fields[name] for name in ("tower_id", "score")}
    boxes = Layer("boxes", polygons, fields, TOWERS.crs, "Polygon")
    areas = replace(boxes, name=f"area [{'a' * 40}]", geometry_type="MultiPolygon")
    write_layers(file := tmp_path / "towers.gpkg", [TOWERS, boxes, areas])
    out = convert(f"{file}|layername=boxes", tmp_path / "boxes.geojson")
    assert read_layer(out).fields["tower_id"].tolist() == [1, 2, 4, 5, None]
    out = convert(f"{file}|layername={areas.name}", tmp_path / "areas.xlsx")
    assert shapely.area(read_layer(out).shapes) == pytest.approx([4e-8] * 6)
