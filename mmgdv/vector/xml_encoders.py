"""Encoders of KMZ, for Google Earth, and of OSM XML, for JOSM.

GDAL cannot write OSM XML, and cannot embed the white icon that a colored KMZ marker needs.
"""

import html
import io
import zipfile
from collections.abc import Iterator
from xml.etree.ElementTree import Element, SubElement, tostring

import shapely

from mmgdv.utils.text import remove_control_characters
from mmgdv.vector.layers import Layer
from mmgdv.vector.review_status import REJECTED, STATUS_FIELD, is_blank
from mmgdv.vector.symbology import DEFAULT_COLOR, REJECTED_COLOR, get_category_colors

_ICON_FILE, _ICON_PX = "marker.png", 32
_NAME_FIELDS = dict(changes=("status", "register_id"), spans=("from_id", "to_id"))
_OSM_POWER_TAGS = {
    "Point": dict(DT="pole", TT="tower"),
    "LineString": dict(DT="minor_line", TT="line"),
}


def encode_kmz(layer: Layer) -> bytes:
    """Encode points or lines in WGS 84 as named, colored placemarks with their fields."""
    root = Element("kml", xmlns="http://www.opengis.net/kml/2.2")
    document = SubElement(root, "Document")
    field, colors = get_category_colors(layer)
    for color in dict.fromkeys([*colors.values(), DEFAULT_COLOR, REJECTED_COLOR]):
        _add_kml_style(document, color)
    container = SubElement(document, "Folder")
    SubElement(container, "name").text = layer.name
    name_fields = _NAME_FIELDS.get(layer.name, ("class", "tower_id"))
    for coordinates, values in _iter_features(layer):
        color = colors.get(values.get(field, ""), DEFAULT_COLOR)
        color = REJECTED_COLOR if values.get(STATUS_FIELD) == REJECTED else color
        placemark = SubElement(container, "Placemark")
        separator = " - " if layer.name == "spans" else " "
        name = separator.join(values[key] for key in name_fields if key in values)
        SubElement(placemark, "name").text = name
        # A balloon renders its text as HTML, so it shows this escaped copy of the fields.
        SubElement(placemark, "description").text = "<br>".join(
            html.escape(f"{key}: {value}") for key, value in values.items()
        )
        SubElement(placemark, "styleUrl").text = f"#c{color[1:]}"
        extended_data = SubElement(placemark, "ExtendedData")
        for key, value in values.items():
            SubElement(SubElement(extended_data, "Data", name=key), "value").text = value
        geometry = SubElement(placemark, layer.geometry_type)
        if layer.geometry_type == "LineString":
            SubElement(geometry, "tessellate").text = "1"  # The line follows the terrain.
        SubElement(geometry, "coordinates").text = " ".join(map(",".join, coordinates))
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("doc.kml", _encode_xml(root))
        archive.writestr(_ICON_FILE, _render_icon())
    return content.getvalue()


def _add_kml_style(document: Element, color: str) -> None:
    style = SubElement(document, "Style", id=f"c{color[1:]}")
    alpha_bgr = "ff" + bytes.fromhex(color[1:])[::-1].hex()
    icon = SubElement(style, "IconStyle")
    SubElement(icon, "color").text, SubElement(icon, "scale").text = alpha_bgr, "0.7"
    SubElement(SubElement(icon, "Icon"), "href").text = _ICON_FILE
    SubElement(SubElement(style, "LabelStyle"), "scale").text = "0.7"
    line = SubElement(style, "LineStyle")
    SubElement(line, "color").text, SubElement(line, "width").text = alpha_bgr, "3"
    SubElement(SubElement(style, "BalloonStyle"), "text").text = "$[description]"


def _render_icon() -> bytes:
    """Return the PNG of a white disc, which a viewer multiplies by the style's color."""
    from PIL import Image, ImageDraw

    image = Image.new("RGBA", (_ICON_PX, _ICON_PX))
    ImageDraw.Draw(image).ellipse((1, 1, _ICON_PX - 2, _ICON_PX - 2), "white", "black", 2)
    image.save(content := io.BytesIO(), "png")
    return content.getvalue()


def encode_osm(layer: Layer) -> bytes:
    """Encode points or lines in WGS 84 as a layer that JOSM refuses to upload.

    Each field becomes a tag ``mmgdv:FIELD``. Lines share the nodes at which they meet.
    """
    root = Element("osm", version="0.6", generator="mmgdv", upload="never", download="never")
    node_ids: dict[tuple[str, str], str] = {}
    ways: list[Element] = []

    def add_node(position: tuple[str, str]) -> Element:
        node_ids[position] = node_id = str(-len(root) - 1)
        return SubElement(root, "node", id=node_id, lon=position[0], lat=position[1])

    for coordinates, values in _iter_features(layer):
        if values.get(STATUS_FIELD) == REJECTED:
            continue
        if layer.geometry_type == "Point":
            element = add_node(coordinates[0])
        else:
            ways.append(element := Element("way", id=str(-len(ways) - 1)))
            for position in coordinates:
                if position not in node_ids:
                    add_node(position)
                SubElement(element, "nd", ref=node_ids[position])
        if power := _OSM_POWER_TAGS[layer.geometry_type].get(values.get("class", "")):
            SubElement(element, "tag", k="power", v=power)
        for key, value in values.items():
            SubElement(element, "tag", k=f"mmgdv:{key}", v=value)
    root.extend(ways)
    return _encode_xml(root)


def _iter_features(layer: Layer) -> Iterator[tuple[list[tuple[str, str]], dict[str, str]]]:
    """Yield the longitudes and latitudes of each feature, and its non-blank fields, as text."""
    columns = (values.tolist() for values in layer.fields.values())
    for shape, *row in zip(layer.shapes, *columns, strict=True):
        positions = shapely.get_coordinates(shape).tolist()
        cells = zip(layer.fields, row, strict=True)
        yield (
            [(f"{(x + 180) % 360 - 180:.8f}", f"{y:.8f}") for x, y in positions],
            {name: str(value) for name, value in cells if not is_blank(value)},
        )


def _encode_xml(root: Element) -> bytes:
    declaration = '<?xml version="1.0" encoding="UTF-8"?>\n'
    return (declaration + remove_control_characters(tostring(root, "unicode"))).encode()
