"""The table of label formats. A new format needs a module like `voc`, and a row in `FORMATS`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from mmgdv.datasets.file_index import FileIndex
from mmgdv.datasets.formats.coco import is_coco, read_coco, read_coco_directory
from mmgdv.datasets.formats.labelme import is_labelme, read_labelme
from mmgdv.datasets.formats.voc import is_voc, parse_xml, read_voc
from mmgdv.datasets.formats.yolo import is_yolo, read_yolo, read_yolo_directory
from mmgdv.datasets.labels import LabelSet
from mmgdv.utils.text_parsing import read_json


class LabelFormat(NamedTuple):
    """The functions that recognise and read one label format.

    Attributes:
        suffix: The lower-case suffix of the label files.
        parse: Returns the content of a file, or raises ``ValueError`` with the cause. Formats with
            the same suffix share this function, so that a directory's files are parsed once.
        matches: Returns whether the content is of this format.
        read_file: Appends the samples of one file, inside `LabelSet.collect_errors`.
        read_directory: Reads a directory from the content of each label file, and sets
            `LabelSet.format`. A format with one file per image needs none: `reading` then calls
            ``read_file`` for each file, adds the unlabelled images and applies the split lists.
    """

    suffix: str
    parse: Callable[[Path], Any]
    matches: Callable[[FileIndex, Any], bool]
    read_file: Callable[[LabelSet, FileIndex, Path, Any], None]
    read_directory: Callable[[LabelSet, FileIndex, dict[Path, Any]], None] | None = None


def _parse_json_object(file: Path) -> dict[str, Any]:
    """Return the top-level object, or an empty dict if the file holds another type."""
    if not isinstance(content := read_json(file), dict):
        return {}
    content.pop("imageData", None)  # LabelMe embeds the whole image.
    return content


FORMATS = {
    "COCO": LabelFormat(".json", _parse_json_object, is_coco, read_coco, read_coco_directory),
    "VOC": LabelFormat(".xml", parse_xml, is_voc, read_voc),
    "LabelMe": LabelFormat(".json", _parse_json_object, is_labelme, read_labelme),
    # A YOLO file is recognised by its path, which therefore serves as its content.
    "YOLO": LabelFormat(".txt", Path, is_yolo, read_yolo, read_yolo_directory),
}
