"""Discovery of the split lists in JSON files, which `split_lists` applies.

A list is an array of image names. Its split is given by the key above it, as in
``{"train": [...], "val": [...]}``, or else by the file's name, as in ``train.json``. An object that
maps image names to splits is read too. A file with a standard name, such as ``split.json`` or
``train.json``, is never ignored silently if it refers to images.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from mmgdv.datasets.file_index import FileIndex, parse_split_name
from mmgdv.datasets.labels import LabelSet
from mmgdv.errors import DataError
from mmgdv.utils.text import format_list
from mmgdv.utils.text_parsing import read_json, read_text

_GENERIC_WORDS = (
    "(?:(?:image|img|label|annotation|file|name|id|idx|index|indice|path|list|set|data|split)s?)*"
)
_NAME_PATTERN = re.compile(f"^{_GENERIC_WORDS}(.*?){_GENERIC_WORDS}$")
_MAX_DEPTH = 4
_RUN_FILES = ("config.py", "best.pth", "last.pth", "run.json")

IsImageName = Callable[[str], bool]
Keys = tuple[str, ...]
"""The object keys that lead to a JSON value, outermost first."""


class JsonList(NamedTuple):
    """The image names of one split. ``split`` is ``trainval`` for the union of train and val."""

    file: Path
    split: str
    entries: list[str]


def find_json_lists(
    labels: LabelSet, index: FileIndex, is_image_name: IsImageName, has_text_lists: bool
) -> list[JsonList]:
    """Return the lists to use, and add a note on the other lists of images.

    Files without a standard name are used only if there are no other lists, JSON or text.
    """
    label_files = {sample.source for sample in labels.samples}
    standard_lists: list[JsonList] = []
    other_lists: list[JsonList] = []
    unused = []
    for file in index.list_files(".json"):
        if file in label_files or _is_run_output(labels, file):
            continue
        is_standard = _has_standard_name(file)
        # Only a file with a standard name is known to be a split file, and so must be readable.
        with labels.collect_errors(file) if is_standard else suppress(OSError, ValueError):
            if not is_standard and is_image_name(file.name):  # metadata of one image
                continue
            lists, unknown_keys = _read_lists(file, is_image_name, is_standard)
            (standard_lists if is_standard else other_lists).extend(lists)
            unused += [f"{key!r} in {file.name}" if key else file.name for key in unknown_keys]
    if standard_lists or has_text_lists:
        unused += [json_list.file.name for json_list in other_lists]
        other_lists = []
    if unused := list(dict.fromkeys(unused)):
        labels.notes.append(
            f"JSON lists of images that are not used as splits: {format_list(unused, 3)}."
        )
    lists = standard_lists or other_lists
    if any(json_list.split in ("train", "val") for json_list in lists):
        return [json_list for json_list in lists if json_list.split != "trainval"]
    return [item._replace(split="train") if item.split == "trainval" else item for item in lists]


def _read_lists(
    file: Path, is_image_name: IsImageName, is_standard: bool
) -> tuple[list[JsonList], list[str]]:
    """Return the lists whose split is known, and the key of each other list of images."""
    content = read_json(file)
    if isinstance(content, dict) and {"images", "categories"} <= content.keys():
        return [], []  # a COCO file that was not read, such as one without annotations
    lists, unknown_keys, refers_to_images = [], [], False
    for keys, value in _walk_values(content, is_image_name):
        is_array = isinstance(value, list)
        if not (is_array or is_standard):
            continue
        entries = value if is_array else [value]
        names = [entry for entry in entries if isinstance(entry, str)]
        match_count = sum(map(is_image_name, names))
        refers_to_images |= match_count > 0
        split = _get_list_split(keys, file)
        is_image_list = is_array and 0 < len(entries) <= 2 * match_count
        # Its position makes this a split list, even if its images are missing.
        is_declared = is_standard and is_array and (not keys or _parse_split(keys[-1]) is not None)
        if split and (is_image_list or (is_declared and not _is_float_array(entries))):
            if len(names) < len(entries):
                entry = next(entry for entry in entries if not isinstance(entry, str))
                raise DataError(
                    f"The {split} list in {file} contains {entry!r}, which is not a string and "
                    "could be an index, an id or a name. List the images by name, or move the "
                    "file out of the data directory."
                )
            lists.append(JsonList(file, split, [name for name in names if name.strip()]))
        elif is_image_list:
            unknown_keys.append(keys[-1] if keys else "")
        elif split and keys and match_count and is_standard:
            raise _make_layout_error(file)
    if is_standard and refers_to_images and not lists:
        raise _make_layout_error(file)
    return lists, unknown_keys


def _walk_values(
    node: Any, is_image_name: IsImageName, keys: Keys = (), depth: int = 0
) -> Iterator[tuple[Keys, Any]]:
    """Yield each scalar and each array of scalars. A map of names to splits becomes arrays."""
    if depth > _MAX_DEPTH:
        return
    if isinstance(node, dict):
        for key, child in _invert_split_map(node, is_image_name).items():
            yield from _walk_values(child, is_image_name, (*keys, key), depth + 1)
    elif isinstance(node, list) and any(isinstance(child, dict | list) for child in node):
        for child in node:
            yield from _walk_values(child, is_image_name, keys, depth + 1)
    else:
        yield keys, node


def _invert_split_map(node: dict[str, Any], is_image_name: IsImageName) -> dict[str, Any]:
    """Convert ``{name: split}`` to ``{split: [name]}``, and return any other object unchanged."""
    has_string_values = all(isinstance(value, str) for value in node.values())
    if not (has_string_values and any(map(_parse_split, node.values()))):
        return node
    names_by_split = defaultdict(list)
    for name, split in node.items():
        names_by_split[split].append(name)
    return names_by_split if any(map(is_image_name, node)) else node


def _get_list_split(keys: Keys, file: Path) -> str | None:
    """Return the split in the innermost key that is not generic, or else in the file's name."""
    if key := next((key for key in reversed(keys) if _strip_generic_words(key)), None):
        return _parse_split(key)
    return _parse_split(file.stem) or parse_split_name(file.stem)


def _strip_generic_words(name: str) -> str:
    """Return ``train`` for ``train_ids``, ``trainImages`` or ``train2017``."""
    return _NAME_PATTERN.sub(r"\1", re.sub(r"[\W\d_]", "", name.lower()))


def _parse_split(name: str) -> str | None:
    word = _strip_generic_words(name)
    return word if word == "trainval" else parse_split_name(word)


def _has_standard_name(file: Path) -> bool:
    """Match names such as ``val.json``, ``splits.json`` and ``train_test_split.json``."""
    has_only_split_words = re.fullmatch("(train|val|test)*", _strip_generic_words(file.stem))
    return bool(_parse_split(file.stem) or ("split" in file.stem.lower() and has_only_split_words))


def _is_float_array(entries: list[Any]) -> bool:
    """Return whether ``entries`` are measurements, such as the losses on a split."""
    return any(isinstance(entry, float) and not entry.is_integer() for entry in entries)


def _is_run_output(labels: LabelSet, file: Path) -> bool:
    """Return whether ``file`` is the ``split.json`` that ``mmgdv train`` writes into a run."""
    if file.name != "split.json" or not any(file.with_name(name).exists() for name in _RUN_FILES):
        return False
    if not any(file.parent in sample.image.parents for sample in labels.samples):
        return True
    with suppress(OSError, ValueError):  # Next to the images, those files may be the user's.
        return "mmgdv." in read_text(file.with_name("config.py"))
    return False


def _make_layout_error(file: Path) -> DataError:
    return DataError(
        f"{file} refers to images, but does not list them by split. Rewrite it as "
        '{"train": [names], "val": [names]}, or move it out of the data directory.'
    )
