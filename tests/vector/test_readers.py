"""Reading of one register with known changes from every input format and CSV dialect."""

import json
import math
from dataclasses import replace

import numpy as np
import openpyxl
import pyogrio
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from powerline_support import (
    UTM,
    UTM_SCALE_FACTOR,
    local_to_crs,
    make_straight_line,
    write_features,
    write_towers,
)

import mmgdv
from mmgdv.errors import VectorError
from mmgdv.vector.coordinate_parser import parse_column, parse_coordinate
from mmgdv.vector.readers import read_layer
from mmgdv.vector.writers import write_layers

LINE = make_straight_line((0, 0), (300, 100), 8)
FOUND = [*LINE[:2], LINE[2] + (0, 60), *LINE[4:], (900, 2000)]
STATUSES = ["matched"] * 2 + ["moved"] + ["matched"] * 4 + ["new", "missing"]
ENTRIES = [0, 1, 2, 4, 5, 6, 7, None, 3]
HEADINGS = ["id", "latitude", "longitude", "owner", "height"]
ROWS = [
    [f"0{n}", round(north, 7), round(east, 7), "Müller; Sons, 电", 30.5 + n]
    for n, (east, north) in enumerate(local_to_crs(LINE, "EPSG:4326").tolist())
]


def format_csv(
    delimiter=",", decimal=".", headings=HEADINGS, preamble="", newline="\n", format_angle=None
):
    def format_cell(value, column):
        if isinstance(value, float):
            value = (
                format_angle(value, column) if format_angle and column < 3 else str(value)
            ).replace(".", decimal)
        return (
            '"{}"'.format(value.replace('"', '""'))
            if {*value} & {*delimiter.strip(" "), '"'}
            else value
        )

    rows = ([format_cell(value, n) for n, value in enumerate(row)] for row in (headings, *ROWS))
    return preamble + newline.join(map(delimiter.join, rows)) + newline


def format_sexagesimal(value, column):
    minutes, seconds = divmod(value * 3600, 60)
    return f"{minutes // 60:.0f}°{minutes % 60:02.0f}'{seconds:06.3f}\" {' NE'[column]}"


CSV_DIALECTS = {
    "default": format_csv().encode(),
    "Excel in German": format_csv(";", ",", newline="\r\n").encode("utf-8-sig"),
    "Excel's Unicode text": format_csv("\t", newline="\r\n").encode("utf-16"),
    "CR line endings": format_csv(newline="\r").encode(),
    "quoted decimal commas": format_csv(",", ",").encode(),
    "pipe delimiters": format_csv("|").encode(),
    "spaces": format_csv(", ").encode(),
    "a title": format_csv(";", ",", preamble="Towers, 2026;;;;\n;;;;\n").encode(),
    "a title that names coordinates": format_csv(
        preamble="Towers, by latitude, longitude\n\n"
    ).encode(),
    "an Excel sep= line": format_csv(";", preamble="sep=;\n").encode(),
    "letter case": format_csv(headings=["ID", "Lat", "LONGITUDE", "Owner", "HEIGHT"]).encode(),
    "long headings": format_csv(
        headings=["Tower No.", "GpsLat (°)", "Long_DD", *HEADINGS[3:]]
    ).encode(),
    "y and x": format_csv(headings=["id", "Y", "X", *HEADINGS[3:]]).encode(),
    **{
        f"{y} and {x}": format_csv(headings=["id", y, x, *HEADINGS[3:]]).encode()
        for y, x in [("N", "E"), ("UTM_N", "E (m)"), ("YCOORD", "XCOORD"), ("LATDD", "LONDD")]
    },
    "empty rows": format_csv(";", ",", newline="\n\n;;;;\n").encode(),
    "trailing delimiters": format_csv(newline=",,\n").encode(),
    "minutes and seconds": format_csv(";", format_angle=format_sexagesimal).encode(),
    "headings in two rows": format_csv(
        preamble="id,Place,,owner,height\n", headings=["", "Lat", "Lon", "", ""]
    ).encode(),
    "repeated headings": (format_csv() + ",".join(HEADINGS)).encode(),
}


@pytest.fixture
def found(tmp_path):
    return write_towers(tmp_path / "found.gpkg", FOUND)


def assert_changes(result, get_id=lambda n: f"0{n}"):
    changes = result.changes
    assert list(changes.fields["status"]) == STATUSES
    assert changes.fields["tower_id"].tolist() == [*range(100, 108), None]
    assert changes.fields["register_id"].tolist() == [
        None if n is None else get_id(n) for n in ENTRIES
    ]
    assert changes.fields["distance_m"][:3] == pytest.approx(
        [0, 0, 60 / UTM_SCALE_FACTOR], abs=0.05
    )
    assert changes.get_field("owner").tolist()[-2:] == [None, ROWS[3][3]]
    assert changes.get_field("height").tolist()[-2:] == [None, 33.5]


@pytest.mark.parametrize("dialect", CSV_DIALECTS)
def test_csv_dialects_are_read(found, dialect):
    (register := found.with_name("données 1.CSV")).write_bytes(CSV_DIALECTS[dialect])
    assert_changes(mmgdv.compare(found, register))


def write_workbook(file, **worksheets):
    workbook = openpyxl.Workbook()
    for name, rows in worksheets.items():
        worksheet = workbook.create_sheet(name)
        for row in rows:
            worksheet.append(row)
    workbook.save(file)
    return file


@pytest.mark.parametrize(
    "rows",
    [
        [HEADINGS, *ROWS],
        [["Towers"], [], [None, "ID", "Lat", "LONGITUDE", "Owner", "Height"]]
        + [row for cells in ROWS for row in ([None, *cells], [])],
        [HEADINGS, *([str(value).replace(".", ",") for value in row] for row in ROWS)],
    ],
)
def test_workbook_layouts_are_read(found, rows):
    workbook = write_workbook(found.with_name("r.xlsx"), Notes=[["No coordinates"]], Towers=rows)
    assert_changes(mmgdv.compare(found, workbook))


def test_multiple_worksheets_require_a_layer_name(found):
    workbook = write_workbook(
        found.with_name("r.xlsx"), Old=[HEADINGS, ROWS[0]], New=[HEADINGS, *ROWS]
    )
    with pytest.raises(VectorError, match=r"r\.xlsx has the worksheets Old, New"):
        mmgdv.compare(found, workbook)
    assert_changes(mmgdv.compare(found, f"{workbook}|layername=new"))


@pytest.mark.parametrize(
    ("name", "crs"),
    [("r.gpkg", "EPSG:3857"), ("r.geojson", "EPSG:4326"), ("r.shp", UTM), ("r.fgb", UTM)],
)
def test_gis_formats_are_read(found, name, crs):
    ids, _, _, owners, heights = map(list, zip(*ROWS, strict=True))
    points, fields = (
        shapely.points(local_to_crs(LINE, crs)),
        dict(owner=owners, height=np.array(heights)),
    )
    register = write_features(
        found.with_name(name), points, crs, geometry_type="Point", id=ids, **fields
    )
    assert_changes(mmgdv.compare(found, register))


def test_kml_layers_are_merged_without_style_fields(found):
    placemarks = [
        f"<Placemark><name>{name}</name><Point><coordinates>{east},{north}</coordinates></Point>"
        "</Placemark>"
        for name, north, east, *_ in ROWS
    ]
    placemarks = "".join(
        f"<Folder><name>Towers</name>{''.join(placemarks[n : n + 4])}</Folder>" for n in (0, 4)
    )
    (register := found.with_name("r.kml")).write_text(
        f"<kml><Document>{placemarks}</Document></kml>"
    )
    changes = mmgdv.compare(found, register).changes
    result_fields = ["tower_id", "register_id", "distance_m", "status", "uncorrected_distance_m"]
    assert list(changes.fields) == [*result_fields, "Name"]
    assert list(changes.fields["status"]) == STATUSES


def test_osm_extract_yields_only_line_supports(found):
    def format_node(number, north, east, **tags):
        elements = "".join(f'<tag k="{key}" v="{value}"/>' for key, value in tags.items())
        return f'<node id="{number}" lat="{north}" lon="{east}">{elements}</node>'

    others = format_node(1, *ROWS[0][1:3], power="transformer") + format_node(
        2, *ROWS[1][1:3], natural="tree"
    )
    towers = "".join(
        format_node(
            9_000_000_009 - n,
            north,
            east,
            power=("tower", "pole")[n % 2],
            owner=owner,
            height=height,
        )
        for n, (_, north, east, owner, height) in enumerate(ROWS)
    )
    way = '<way id="1"><nd ref="1"/><nd ref="2"/><tag k="power" v="line"/></way>'
    register = found.with_name("r.osm")
    register.write_text(f'<osm version="0.6">{others}{towers}{way}</osm>', "utf-8")
    assert_changes(mmgdv.compare(found, register), lambda n: str(9_000_000_009 - n))
    register.write_text(f'<osm version="0.6">{others}{way}</osm>')
    with pytest.raises(VectorError, match=r"r\.osm has no node tagged power=tower"):
        mmgdv.compare(found, register)


@pytest.mark.parametrize("suffix", [".gpkg", ".geojson", ".csv", ".kml"])
def test_output_formats_round_trip(found, suffix):
    write_layers(
        towers := found.with_name(f"again{suffix}"), [replace(read_layer(found), name="towers")]
    )
    (register := found.with_name("r.csv")).write_bytes(CSV_DIALECTS["default"])
    assert_changes(mmgdv.compare(towers, register))


def test_projected_coordinates_require_a_crs(found):
    rows = (
        f'{row[0]};{east:,.2f};{north:,.2f};"{row[3]}";{row[4]}'
        for row, (east, north) in zip(ROWS, local_to_crs(LINE), strict=True)
    )
    register = found.with_name("r.csv")
    register.write_text("\n".join(["id;Easting;Northing;owner;height", *rows]), "utf-8")
    with pytest.raises(VectorError, match=r"r\.csv has no CRS.*--crs"):
        mmgdv.compare(found, register)
    assert_changes(mmgdv.compare(found, register, crs=UTM))


@pytest.mark.parametrize(
    "content",
    [
        'x,y\n"500,250","8,180,250"\n"500,500","8,180,500"',
        "Rechtswert;Hochwert;Länge;Breite\n500.250;8.180.250;4;4\n500.500;8.180.500;5;5",
        "WKT,x,y\nPOINT (500250 8180250),500250,8180250\nPOINT (500500 8180500),,",
    ],
)
def test_thousands_separators_and_wkt_give_equal_coordinates(tmp_path, content):
    (table := tmp_path / "r.csv").write_text(content, "utf-8")
    shapes = read_layer(table, crs="EPSG:32719").shapes
    assert shapely.get_coordinates(shapes).tolist() == [[500250, 8180250], [500500, 8180500]]


def test_primary_keys_and_list_fields_are_read(found):
    feature = dict(type="Feature", geometry=dict(type="Point", coordinates=ROWS[0][2:0:-1]))
    content = dict(
        type="FeatureCollection", features=[{**feature, "properties": dict(kV=[110, 220])}]
    )
    (register := found.with_name("r.geojson")).write_text(json.dumps(content))
    mmgdv.compare(found, register, out := found.with_name("out.csv"))
    assert '"[110, 220]"' in out.read_text("utf-8")

    points, keys = shapely.to_wkb(shapely.points(local_to_crs(LINE[:2]))), [np.array([71, 75])]
    options = dict(crs=UTM, geometry_type="Point", layer_options=dict(FID="mast_nr"))
    pyogrio.raw.write(register := found.with_name("r.gpkg"), points, keys, ["mast_nr"], **options)
    changes = mmgdv.compare(found, register, id_field="mast_nr").changes
    assert changes.fields["register_id"].tolist()[:2] == [71, 75]


def test_rows_without_coordinates_are_logged(found, capsys):
    invalid_rows = "08,,,x,1\n\n09,n/a,15,x,1\n10,0,0,x,1\nTotal\n"
    (register := found.with_name("r.csv")).write_text(format_csv() + invalid_rows, "utf-8")
    assert_changes(mmgdv.compare(found, register))
    assert "left out 4 rows without coordinates: 10, 12, 13, 14." in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("r.csv", b"", "no coordinate headings"),
        ("r.csv", b"1,47.85,15.0\n2,47.86,15.0", "no coordinate headings"),
        ("r.csv", b"id,lat,lon\n1,47,85,15,01", "Row 2 .* decimal marks"),
        ("r.csv", b"id,lat,lon,note\n1,47,85,15,01,", "Row 2 .* decimal marks"),
        ("r.csv", b"id,lat,lon\n1,,\n2,?,?", "no valid coordinates"),
        ("r.csv", b"old lat,old lon,new lat,new lon\n1,2,3,4", "columns old lon and new lon"),
        ("r.csv", "id;lat;lon\nMüller;47,8;15".encode("cp1252"), "not UTF-8"),
        ("r.csv", b'lat,lon,note\n47,15,"big\n47,15,a\n47,15,b\n', "Row 2 .* quotation mark"),
        ("r.csv", b"Lat,Min,Sec,Long,Min,Sec\n47,51,9,15,0,1", "separate columns"),
        (
            "r.csv",
            b"X,Y,lat,lon\n15,47,47,15\n15,48,48,15\n15,49,49.1,15",
            "Row 4 .* two different",
        ),
        ("r.xlsx", b"id,lat,lon", "as a table"),
        ("r.XLS", b"\xd0\xcf\x11\xe0", "legacy XLS format"),
        ("r.osm", b'<osm version="0.6"><node id="1" lat', "Cannot read"),
    ],
)
def test_invalid_file_error_names_the_file_and_cause(found, name, content, cause):
    (register := found.with_name(name)).write_bytes(content)
    with pytest.raises(VectorError, match=cause) as error:
        mmgdv.compare(found, register)
    assert name in str(error.value)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("-16,5", -16.5),
        ("\N{MINUS SIGN}16.5", -16.5),
        ("\N{MINUS SIGN}65.249", -65.249),
        ("'65,249", 65.249),
        ("－１６．５", -16.5),  # noqa: RUF001
        ("5\N{THIN SPACE}300\N{THIN SPACE}000", 5_300_000),
        ("16.5° S", -16.5),
        ("\N{EN DASH}16˚30´", -16.5),  # noqa: RUF001
        ("W 68 15", -68.25),
        ("-0°30'36\"", -0.51),
        ("16°30,6'N", 16.51),
        ("5 300 000,5", 5_300_000.5),
        ("5.300.000,5", 5_300_000.5),
        ("42-3-10.8N", 42.053),
        ("-42-03-10,8", -42.053),
        ("W42-3.18", -42.053),
        ("42d 3m 10.8s N", 42.053),
        ("42d3m10.8s", 42.053),
        ("42d 3m 10.8S", -42.053),
        ("42D 3M 10.8S S", -42.053),
        ("42 deg 3' 10.8\" W", -42.053),
        ("68°15' O", -68.25),
        ("2024-01-05", math.nan),
        ("16°75'", math.nan),
        ("16.5.3", math.nan),
    ],
)
def test_parse_coordinate_notations(text, value):
    assert parse_coordinate(text) == pytest.approx(value, nan_ok=True)


@given(st.lists(st.text("-.,01e 9", max_size=5).map(str.strip), max_size=4))
def test_parse_column_is_lossless(cells):
    for cell, value in zip(cells, parse_column(cells).tolist(), strict=True):
        assert str(value) in ((cell, f"{cell}.0") if cell else ("None",))


def test_line_with_a_nan_vertex_is_left_out(tmp_path):
    lines = [[[8, 47], [math.nan, 47.1], [8.1, 47.2]], [[9, 47], [9, 48]]]
    features = [
        dict(type="Feature", geometry=dict(type="LineString", coordinates=c)) for c in lines
    ]
    file = tmp_path / "lines.geojson"
    file.write_text(json.dumps(dict(type="FeatureCollection", features=features)))
    assert shapely.get_coordinates(read_layer(file).shapes).tolist() == lines[1]
