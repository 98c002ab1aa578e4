"""OpenStreetMap support: the query for power nodes, their tags, and deletion marks."""

import re
from collections import Counter
from pathlib import Path
from typing import Any
from xml.parsers import expat

import numpy as np
from numpy.typing import NDArray

from mmgdv.vector.coordinate_parser import parse_column
from mmgdv.vector.layers import Fields

OSM_SUFFIXES = (".osm", ".pbf")
OSM_QUERY = dict(
    sql="""SELECT * FROM points WHERE other_tags LIKE '%"power"=>%'""",
    USE_CUSTOM_INDEXING="NO",  # That index needs increasing ids; Overpass and JOSM do not sort.
)
OSM_ID_FIELDS = ("osm_id", "@id", "osmid", "element")  # as GDAL, Overpass and OSMnx name them
_SUPPORT_VALUES = ("tower", "pole", "portal")
_MAX_TAG_FIELDS = 50
_TAG = re.compile(r'"((?:[^"\\]|\\.)*)"=>"((?:[^"\\]|\\.)*)"')


def expand_tags(fields: Fields) -> Fields:
    """Return ``fields`` with a field for each frequent tag in GDAL's field ``other_tags``.

    Empty fields are dropped. ``other_tags`` is kept only if it has tags that get no field.
    """
    if "other_tags" not in fields:
        return fields
    node_tags = [dict(_TAG.findall(str(text))) for text in fields["other_tags"]]
    key_counts = Counter(key for tags in node_tags for key in tags)
    tag_fields = {
        key: parse_column([re.sub(r"\\(.)", r"\1", tags.get(key, "")) for tags in node_tags])
        for key, _ in key_counts.most_common(_MAX_TAG_FIELDS)
    }
    non_empty = {name: values for name, values in fields.items() if any(values.tolist())}
    if len(key_counts) <= _MAX_TAG_FIELDS:
        non_empty.pop("other_tags", None)
    return non_empty | {key: values for key, values in tag_fields.items() if key not in non_empty}


def read_deleted_node_ids(file: Path) -> set[str]:
    """Return the ids of the nodes that ``file`` marks as deleted. GDAL ignores those marks."""
    node_ids = set()

    def visit_element(name: str, attributes: dict[str, str]) -> None:
        is_deleted = attributes.get("action") == "delete" or attributes.get("visible") == "false"
        if is_deleted and name == "node":
            node_ids.add(attributes.get("id", ""))

    parser = expat.ParserCreate()
    parser.StartElementHandler = visit_element
    try:
        with file.open("rb") as stream:
            parser.ParseFile(stream)
    except expat.ExpatError as error:
        raise ValueError(error) from error
    return node_ids


def is_line_support(power_tags: NDArray[Any]) -> NDArray[np.bool_]:
    """Return whether each value of the tag ``power`` denotes a tower, a pole or a portal."""
    return np.array([str(tag).casefold() in _SUPPORT_VALUES for tag in power_tags.tolist()], bool)
