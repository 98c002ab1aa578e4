"""Pascal VOC: one XML file per image, and lists of names in ``ImageSets/Main``.

Corners are read without a one-pixel offset, which makes SRSPTD's XML and YOLO files agree.
"""

import math
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import fromstring

from mmgdv.datasets.file_index import FileIndex
from mmgdv.datasets.labels import Box, LabelSet, Sample
from mmgdv.utils.text_parsing import (
    enclose_rotated,
    parse_class_name,
    parse_flag,
    parse_image_size,
    parse_number,
    read_text,
)


def parse_xml(file: Path) -> Element:
    """Return the root element, with all tags in lower case and without namespaces."""
    try:
        root = fromstring(read_text(file).lstrip())
    except ParseError as error:
        raise ValueError(f"the file is not valid XML ({error})") from None
    except DefusedXmlException:
        raise ValueError(
            "the file declares XML entities, which are forbidden; remove them"
        ) from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    return root


def is_voc(index: FileIndex, root: Element) -> bool:
    return root.tag == "annotation"


def read_voc(labels: LabelSet, index: FileIndex, file: Path, root: Element) -> None:
    with labels.collect_errors(file):
        boxes = []
        for position, element in enumerate(root.findall("object"), 1):
            with labels.collect_errors(file, f"object {position}"):
                if not parse_flag(element.findtext("deleted")):
                    boxes.append(_parse_box(element))
        image = index.find_image(file, root.findtext("filename") or "")
        size = parse_image_size(root.findtext("size/width"), root.findtext("size/height"))
        split = index.get_directory_split(file) or index.get_directory_split(image)
        labels.samples.append(Sample(image, file, boxes, split, size))


def _parse_box(element: Element) -> Box:
    attributes = {  # written by CVAT
        attribute.findtext("name"): attribute.findtext("value")
        for attribute in element.findall("attributes/attribute")
    }
    rotated = {child.tag: child.text for child in element.findall("robndbox/*")}  # roLabelImg
    if rotated and element.find("bndbox") is None:
        x, y, width, height, radians = (
            parse_number(rotated[k]) for k in ("cx", "cy", "w", "h", "angle")
        )
        x1, y1, x2, y2 = x - width / 2, y - height / 2, x + width / 2, y + height / 2
    else:
        corners = {child.tag: child.text for child in element.findall("bndbox/*")}
        x1, y1, x2, y2 = (parse_number(corners[side]) for side in ("xmin", "ymin", "xmax", "ymax"))
        radians = math.radians(parse_number(attributes.get("rotation") or 0))
    name, difficult = (
        parse_class_name(element.findtext("name")),
        parse_flag(element.findtext("difficult")),
    )
    return Box(name, enclose_rotated((x1, y1, x2, y2), radians), difficult)
