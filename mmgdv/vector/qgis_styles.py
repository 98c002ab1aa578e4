"""The table ``layer_styles``, from which QGIS loads the default style of a GeoPackage's layers."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np

from mmgdv.utils.text import remove_control_characters
from mmgdv.vector.layers import Layer
from mmgdv.vector.review_status import ACCEPTED, REJECTED, STATUS_FIELD
from mmgdv.vector.symbology import DEFAULT_COLOR, REJECTED_COLOR, get_category_colors

_TRANSPARENT, _OUTLINE_COLOR = "0,0,0,0", "#202124"
_CONFIDENCE_FIELDS = ("score", "confidence")
_MARKER_SHAPES = dict(gaps="diamond", unconnected="square", false_negatives="triangle")
# The rule of `resolve_review_status`, as a QGIS expression.
_REVIEW_STATUS = (
    f"""coalesce(nullif(lower(trim("{STATUS_FIELD}")), ''), """
    f"""if("score" IS NULL, '{ACCEPTED}', 'unreviewed'))"""
)


class _Rule(NamedTuple):
    """A legend entry, which draws the features that match the QGIS expression ``condition``."""

    label: str
    condition: str
    color: str
    is_filled: bool = True
    marker_shape: str = "circle"


def build_style_table(layers: Sequence[Layer]) -> Layer:
    """Return a table with the QML style of each of ``layers`` that has geometries."""
    styled = [layer for layer in layers if layer.shapes is not None]
    names = [layer.name for layer in styled]
    columns = dict(
        f_table_catalog="",
        f_table_schema="",
        f_table_name=names,
        f_geometry_column="geom",
        styleName=names,
        styleQML=list(map(_build_qml, styled)),
        styleSLD="",
        description="",
        owner="",
        ui="",
    )
    fields = {name: np.full(len(styled), values, object) for name, values in columns.items()}
    fields["useAsDefault"] = np.ones(len(styled), bool)
    fields["update_time"] = np.zeros(len(styled), "datetime64[s]")  # older than any user's style
    return Layer("layer_styles", None, fields, None)


def _build_qml(layer: Layer) -> str:
    root = Element("qgis", version="3.28.0", styleCategories="Symbology|Forms")
    renderer = SubElement(root, "renderer-v2", type="RuleRenderer")
    rules, symbols = SubElement(renderer, "rules", key="root"), SubElement(renderer, "symbols")
    for index, rule in enumerate(_iter_rules(layer)):
        key = str(index)
        SubElement(rules, "rule", key=key, symbol=key, label=rule.label, filter=rule.condition)
        _add_symbol(symbols, key, layer, rule)
    if layer.name == "towers":  # The attribute form offers the valid statuses in a drop-down list.
        field = SubElement(SubElement(root, "fieldConfiguration"), "field", name=STATUS_FIELD)
        widget = SubElement(SubElement(field, "editWidget", type="ValueMap"), "config")
        _add_options(widget, dict(map=dict(unreviewed="", accepted=ACCEPTED, rejected=REJECTED)))
    return remove_control_characters(tostring(root, "unicode"))


def _iter_rules(layer: Layer) -> Iterator[_Rule]:
    field, colors = get_category_colors(layer)
    shape = _MARKER_SHAPES.get(layer.name, "circle")
    is_filled = shape == "circle"  # The other markers may lie on a tower, and must not hide it.
    for value, color in colors.items():
        literal = value.replace("\\", "\\\\").replace("'", "''")
        condition = f""""{field}" = '{literal}'"""
        if layer.name == "towers":
            for status in (ACCEPTED, "unreviewed"):
                status_condition = f"{condition} AND {_REVIEW_STATUS} = '{status}'"
                yield _Rule(f"{value}, {status}", status_condition, color, status == ACCEPTED)
        else:
            yield _Rule(value, condition, color, is_filled, shape)
    if layer.name == "towers":
        yield _Rule(REJECTED, f"{_REVIEW_STATUS} = '{REJECTED}'", REJECTED_COLOR, False, "cross2")
    yield _Rule("other" if colors else layer.name, "ELSE", DEFAULT_COLOR, is_filled, shape)


def _add_symbol(symbols: Element, name: str, layer: Layer, rule: _Rule) -> None:
    """Add the symbol of ``rule``. Its size in millimetres rises with the feature's confidence."""
    confidence = next((field for field in _CONFIDENCE_FIELDS if field in layer.fields), None)
    sizes = {}  # For each property: its minimum, plus a range that the confidence multiplies.
    if layer.geometry_type == "Point":
        symbol_type, class_name, sizes = "marker", "SimpleMarker", dict(size="1 + 3.5")
        options = dict(
            name=rule.marker_shape,
            size="4.5" if layer.name == "unconnected" else "2.8",
            color=rule.color if rule.is_filled else _TRANSPARENT,
            outline_color=_OUTLINE_COLOR if rule.is_filled else rule.color,
            outline_width="0.2" if rule.is_filled else "0.6",
        )
    elif layer.geometry_type == "LineString":
        symbol_type, class_name, sizes = "line", "SimpleLine", dict(outlineWidth="0.15 + 0.65")
        options = dict(line_color=rule.color, line_width="0.5")
    else:
        symbol_type, class_name = "fill", "SimpleFill"
        options = dict(style="no", outline_color=rule.color, outline_width="0.25")
    symbol = SubElement(symbols, "symbol", name=name, type=symbol_type, alpha="1")
    symbol_layer = SubElement(symbol, "layer", {"class": class_name, "enabled": "1"})
    _add_options(symbol_layer, options)
    properties = {
        key: dict(active="true", type="3", expression=f'{size} * coalesce("{confidence}", 1)')
        for key, size in sizes.items()
        if confidence
    }
    collection = dict(type="collection", properties=properties)
    _add_options(SubElement(symbol_layer, "data_defined_properties"), collection)


def _add_options(parent: Element, value: dict[str, Any] | str, **attributes: str) -> None:
    """Add a string or a nested dictionary in QGIS's ``Option`` serialization."""
    if isinstance(value, str):
        SubElement(parent, "Option", attributes, type="QString", value=value)
        return
    option = SubElement(parent, "Option", attributes, type="Map")
    for key, item in value.items():
        _add_options(option, item, name=key)
