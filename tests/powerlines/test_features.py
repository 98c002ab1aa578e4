"""Feature filtering, per-row CRSs, encodings and coordinate headings of a register."""

import sqlite3
import zipfile
from contextlib import closing
from xml.etree import ElementTree

import numpy as np
import pyogrio
import pytest
import shapely
from powerline_support import get_counts, make_straight_line, write_features, write_towers
from pyproj import Transformer

import mmgdv
from mmgdv.errors import VectorError
from mmgdv.powerlines.tower_points import read_tower_points
from mmgdv.vector.readers import read_layer

POINTS = shapely.points([(15, 47), (15.01, 47)])


def read_register(file, content=None, crs=None):
    if content is not None:
        file.write_text(content, "utf-8")
    return read_tower_points(file, crs, None, "register_id")


def write_shapefile(file, ids=("a", "b"), encoding="UTF-8"):
    options = dict(crs="EPSG:4326", geometry_type="Point", encoding=encoding)
    pyogrio.raw.write(file, shapely.to_wkb(POINTS), [np.array(ids, object)], ["id"], **options)
    return file


def write_archive(file, directory, *prefixes):
    parts = list(directory.glob("r.*"))
    with zipfile.ZipFile(file, "w") as archive:
        for part in parts:
            archive.writestr(f"__MACOSX/._{part.name}", "")
            for prefix in prefixes:
                archive.write(part, prefix + part.name)
    return file


def test_deleted_and_demolished_osm_nodes_are_dropped(tmp_path):
    variants = [
        ("id='-1' action='modify'", ""),
        ("id='-2' action='delete'", ""),
        ("id='3' visible='false'", ""),
        ("id='4'", "<tag k='demolished' v='yes'/>"),
        ("id='5' visible='true'", "<tag k='demolished' v='no'/>"),
    ]
    nodes = "".join(
        f"<node {attributes} lat='47' lon='15.{n}'><tag k='power' v='tower'/>{tags}</node>"
        for n, (attributes, tags) in enumerate(variants)
    )
    content = f"<osm version='0.6'>{nodes}<way id='5' action='delete'/></osm>"
    assert read_register(tmp_path / "r.osm", content).ids.tolist() == ["-1", "5"]


def test_removed_towers_and_other_equipment_are_dropped(tmp_path, capsys):
    rows = ["id,Status,type", "1,built,pole", "2,Removed,pole", "3,built,Substation", "4,,"]
    content = "\n".join([f"{rows[0]},lat,lon", *(f"{row},47,15" for row in rows[1:])])
    assert read_register(tmp_path / "r.csv", content).ids.tolist() == [1, 4]
    assert "left out 1 feature whose Status is removed" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("heading", "existing", "absent"),
    [("STATUS", "Existing", "Planned"), ("deleted", 0, 1), ("is_deleted", "false", "true")],
)
def test_planned_and_flagged_rows_are_dropped(tmp_path, heading, existing, absent):
    content = f"id,{heading},lat,lon\n1,{existing},47,15\n2,{absent},47,15.01"
    assert read_register(tmp_path / "r.csv", content).ids.tolist() == [1]


def test_kml_point_with_a_vertical_line_is_a_tower(tmp_path):
    placemarks = "".join(
        "<Placemark><MultiGeometry><Point><coordinates>15,47</coordinates></Point><LineString>"
        f"<coordinates>15,47,0 {end}</coordinates></LineString></MultiGeometry></Placemark>"
        for end in ("15,47,30", "15.01,47,0")
    )
    towers = read_register(tmp_path / "r.kml", f"<kml><Document>{placemarks}</Document></kml>")
    assert towers.lonlat.tolist() == [[15, 47]]


def test_kml_yields_one_object_per_tower(tmp_path):
    def format_polygon(side):
        ring = " ".join(
            f"{x},{y}" for x, y in POINTS[0].buffer(side / 2, 1).envelope.exterior.coords
        )
        boundary = f"<LinearRing><coordinates>{ring}</coordinates></LinearRing>"
        return f"<Polygon><outerBoundaryIs>{boundary}</outerBoundaryIs></Polygon>"

    label = "<Point><coordinates>15.001,47</coordinates></Point>"
    shapes = dict(
        tower=f"<MultiGeometry>{label}{format_polygon(0.0002)}</MultiGeometry>",
        district=format_polygon(0.1),
    )
    placemarks = "".join(f"<Placemark><name>{k}</name>{v}</Placemark>" for k, v in shapes.items())
    overlay = (
        "<GroundOverlay><name>plan</name><Icon><href>plan.png</href></Icon><LatLonBox><north>47.0001"
        "</north><south>47</south><east>15.0001</east><west>15</west></LatLonBox></GroundOverlay>"
    )
    towers = read_register(
        tmp_path / "r.kml", f"<kml><Document>{placemarks}{overlay}</Document></kml>"
    )
    assert towers.ids.tolist() == ["tower"]
    assert towers.lonlat == pytest.approx(np.array([(15, 47)]), abs=1e-7)
    assert [shape.geom_type for shape in read_layer(tmp_path / "r.kml").shapes] == ["Polygon"] * 2


@pytest.mark.parametrize(
    ("heading", "cells", "codes", "lonlat", "crs"),
    [
        ("zone", ["32", "33"], [32632, 32633], [(11.9, 48), (12.1, 48)], "EPSG:32632"),
        ("UTM Zone", ["32U", "33U"], [25832, 25833], [(11.9, 48), (12.1, 48)], "EPSG:25833"),
        ("UTMZ", ["32N", "33N"], [32632, 32633], [(11.9, 48), (12.1, 48)], "EPSG:32632"),
        ("Zona", ["19S", "20S"], [32719, 32720], [(-66.1, -17), (-65.9, -17)], "EPSG:32719"),
        ("zone", ["36N", "36S"], [32636, 32736], [(33, 0.1), (33, -0.1)], "EPSG:32636"),
        ("zone", ["55", "56"], [7855, 7856], [(149.9, -33), (150.1, -33)], "EPSG:7855"),
        ("EPSG", ["32632", "32633"], [32632, 32633], [(11.9, 48), (12.1, 48)], None),
        ("zone", ["1", "2"], [32632, 32632], [(11.9, 48), (12.1, 48)], "EPSG:32632"),
    ],
)
def test_each_row_is_read_in_its_zone(tmp_path, heading, cells, codes, lonlat, crs):
    rows = [
        "{},{:.2f},{:.2f}".format(cell, *Transformer.from_crs(4326, code, True).transform(*point))
        for cell, code, point in zip(cells, codes, lonlat, strict=True)
    ]
    towers = read_register(tmp_path / "r.csv", "\n".join([f"{heading},E,N", *rows]), crs)
    assert towers.lonlat == pytest.approx(np.array(lonlat), abs=1e-6)


@pytest.mark.parametrize("cell", ["", "65"])
def test_row_without_a_valid_zone_is_rejected(tmp_path, cell):
    content = f"zone,x,y\n32,700000,5300000\n33,300000,5300000\n{cell},300000,5300100"
    with pytest.raises(VectorError, match=r"r\.csv, the column zone"):
        read_register(tmp_path / "r.csv", content, "EPSG:32632")


@pytest.mark.parametrize("is_zipped", [False, True])
def test_shapefile_without_cpg_is_utf8_or_rejected(tmp_path, is_zipped):
    def read_ids(encoding, keep_cpg):
        file = write_shapefile(tmp_path / "r.shp", ids, encoding)
        if not keep_cpg:
            file.with_suffix(".cpg").unlink()
        file = write_archive(tmp_path / "a.zip", tmp_path, "d/") if is_zipped else file
        return read_register(file).ids.tolist()

    ids = ["东线1号塔", "东线2号塔"]
    assert read_ids("UTF-8", keep_cpg=False) == read_ids("GBK", keep_cpg=True) == ids
    with pytest.raises(VectorError, match=r"declares no text encoding.* r\.cpg"):
        read_ids("GBK", keep_cpg=False)


def test_stale_feature_count_drops_no_tower(tmp_path):
    file = write_towers(tmp_path / "r.gpkg", make_straight_line((0, 0), (300, 0), 5))
    with closing(sqlite3.connect(file, autocommit=True)) as connection:
        connection.execute("UPDATE gpkg_ogr_contents SET feature_count = 1")
    assert len(read_register(file)) == 5


def test_shapefile_in_a_zip_subdirectory_is_read(tmp_path):
    write_shapefile(tmp_path / "r.shp")
    for index, prefix in enumerate(["", "export 2026/towers/"]):
        archive = write_archive(tmp_path / f"{index}.zip", tmp_path, prefix)
        assert get_counts(mmgdv.compare(archive, archive)) == dict(matched=2)
    archive = write_archive(tmp_path / "both.zip", tmp_path, "old/", "new/")
    with pytest.raises(VectorError, match=r"has the layers new/r\.shp, old/r\.shp"):
        read_register(archive)
    assert read_register(f"{archive}|layername=new/r.shp").ids.tolist() == ["a", "b"]


@pytest.mark.parametrize(
    "content",
    [
        'id,"lat, lon"\n1,"-16.5, -68.25"',
        "id;Lon/Lat\n1;-68,25 -16,5",
        "id;LATLONG\n1;-16.5,-68.25",
        "id;Location;GPS coordinates\n1;La Paz;(-16.5, -68.25)",
        "id;Coordenadas\n1;68° 15' O 16° 30' S",
        "N°;E-mail;N;E\n1;a@b;-16.5;-68.25",
        "id;latitud;longitud\n1;16-30-00S;68-15-00O",
        "Pos.;Koordinaten\n1;-16.5, -68.25",
        "XKOORD;YKOORD;Est. height\n-68.25;-16.5;30",
        "LATNAD83;LONNAD83\n-16.5;-68.25",
        "Nord;Est\n-16.5;-68.25",
        "纬度;经度\n16度30分0秒S;68度15分0秒W",
    ],
)
def test_heading_and_notation_variants_give_equal_coordinates(tmp_path, content):
    assert read_register(tmp_path / "r.csv", content).lonlat.tolist() == [[-68.25, -16.5]]


@pytest.mark.parametrize("content", ["Breite;Länge\n47 N;15 O", "lat;lon\n47 N;15 O\n47 N;1 W"])
def test_letter_o_is_east_in_german(tmp_path, content):
    assert read_register(tmp_path / "r.csv", content).lonlat[0].tolist() == [15, 47]


def test_kml_field_names_are_escaped(tmp_path):
    fields = {"O&M contractor": ["A&B", "<C>"], 'height <"m">': ["1", "2"]}
    register = write_features(tmp_path / "r.geojson", POINTS, "EPSG:4326", **fields)
    mmgdv.compare(register, register, out := tmp_path / "out.kml")
    cells = list(ElementTree.parse(out).iterfind(".//{*}SimpleData"))
    assert {name: [c.text for c in cells if c.get("name") == name] for name in fields} == fields
