"""Reading predefined splits from lists of images, such as VOC's ``ImageSets/Main/train.txt``.

A list may have a tool-specific name, such as ``autosplit_val.txt``, or be declared in a Darknet
``.data`` file. `json_split_lists` finds the lists in JSON files. A list of images whose split is
unknown is reported in a note.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Container
from contextlib import suppress
from functools import cache, partial
from pathlib import Path, PurePath
from typing import NamedTuple

from mmgdv.datasets.file_index import (
    IMAGE_SUFFIXES,
    FileIndex,
    choose_copy,
    count_common_trailing_parts,
    parse_split_name,
    parse_stored_path,
)
from mmgdv.datasets.formats.json_split_lists import find_json_lists
from mmgdv.datasets.labels import LabelSet
from mmgdv.errors import DataError
from mmgdv.utils.text_parsing import read_lines

_LIST_SUFFIXES = (".txt", ".lst", ".list", ".csv")

ListFiles = dict[Path, dict[str, Path]]
"""The list file of each split, by directory."""


class _SplitList(NamedTuple):
    """The images below ``root`` that ``file`` assigns to ``split``."""

    file: Path
    root: Path
    split: str
    images: set[Path]


def apply_split_lists(labels: LabelSet, index: FileIndex) -> bool:
    """Assign the samples to the splits that list them. Without lists, leave them unchanged.

    Returns:
        Whether the lists define ``train``, and each of their entries matches a sample.
    """
    stems = {_normalize_name(path.stem) for s in labels.samples for path in (s.image, s.source)}
    index_images = cache(partial(_index_images, labels))

    def resolve_list(root: Path, file: Path, split: str, entries: list[str]) -> _SplitList:
        images = set()
        for entry in entries:
            with labels.collect_errors(file):
                images.add(_resolve_entry(entry, index_images(root)))
        return _SplitList(file, root, split, images)

    lists = [
        resolve_list(root, file, split, _read_entries(labels, file))
        for root, files in _find_text_lists(labels, index, stems).items()
        for split, file in files.items()
    ]
    json_lists = find_json_lists(
        labels, index, lambda name: _parse_entry(name, stems) is not None, bool(lists)
    )
    for file, split, entries in json_lists:
        resolved = resolve_list(_find_root(labels, file.parent), file, split, entries)
        for other in lists:
            _validate_agreement(other, resolved)
        lists.append(resolved)
    splits = defaultdict(list)
    for split_list in lists:
        for image in split_list.images:
            splits[image].append(split_list.split)
    if splits:
        labels.assign_splits(lambda image: splits.get(image, []))
    has_errors = {error.file for error in labels.errors} & {item.file for item in lists}
    return any(item.split == "train" and item.images for item in lists) and not has_errors


def _read_entries(labels: LabelSet, file: Path) -> list[str]:
    with labels.collect_errors(file):
        return read_lines(file)
    return []


def _validate_agreement(first: _SplitList, second: _SplitList) -> None:
    """Raise `DataError` if two lists of one split differ on an image below both of their roots."""
    if first.split != second.split:
        return
    for image in sorted(first.images ^ second.images):
        if first.root in image.parents and second.root in image.parents:
            if first.file == second.file:
                raise DataError(
                    f"{first.file} has several different {first.split} lists, such as those of "
                    "cross-validation folds. Keep one list for each split."
                )
            raise DataError(
                f"{first.file} and {second.file} disagree on whether {image.name} is in "
                f"{first.split}. Move one of them out of the data directory."
            )


def _find_text_lists(labels: LabelSet, index: FileIndex, stems: set[str]) -> ListFiles:
    """Return the lists by the root of the images they split, and add a note on unused lists."""
    sources = {sample.source for sample in labels.samples}
    candidates = [file for file in index.list_files(*_LIST_SUFFIXES) if file not in sources]
    image_lists = {file: names for file in candidates if (names := _read_image_list(file, stems))}
    lists = _group_by_root(labels, _select_list_files(index, candidates, image_lists))
    used = {file for files in lists.values() for file in files.values()}
    unused = (f for f in image_lists if f not in used and not (used and _is_redundant(f)))
    labels.add_file_note(unused, "Lists of images that are not used as splits")
    return lists


def _read_image_list(file: Path, stems: set[str]) -> frozenset[str]:
    """Return the stems that ``file`` lists, or none if under half of its lines name an image."""
    with suppress(OSError, ValueError):
        lines = read_lines(file)
        paths = [path for line in lines if (path := _parse_entry(line, stems))]
        if 2 * len(paths) >= len(lines):
            return frozenset(map(_get_stem, paths))
    return frozenset()


def _is_redundant(file: Path) -> bool:
    """Return whether ``file`` is a VOC list for one class or task, or of both train and val."""
    return "imagesets" in map(str.lower, file.parts[-3:]) and bool(_get_split(file.stem))


def _get_split(name: str) -> str | None:
    return "trainval" if "trainval" in name.lower() else parse_split_name(name)


def _select_list_files(
    index: FileIndex, candidates: list[Path], image_lists: dict[Path, frozenset[str]]
) -> ListFiles:
    """Return the list of each split in each directory. A standard name takes precedence."""
    by_directory: ListFiles = defaultdict(dict)
    for file in (file for file in candidates if file.suffix.lower() == ".txt"):
        name = re.sub(r"[-_\d]+|list", "", file.stem.lower())
        split = name if name == "trainval" else name.isalpha() and parse_split_name(name)
        if split and by_directory[file.parent].setdefault(split, file) != file:
            raise _make_conflict_error(by_directory[file.parent][split], file)
    standard = {file for files in by_directory.values() for file in files.values()}
    declared = _read_darknet_splits(index)
    for file, names in image_lists.items():
        split = declared.get(file.name) or _get_split(file.stem)
        # If there are standard lists, the lists in other directories belong to other data.
        is_extra = standard and file.parent not in {other.parent for other in standard}
        if split and file not in standard and file.suffix.lower() != ".csv" and not is_extra:
            other = by_directory[file.parent].setdefault(split, file)
            if other not in standard and image_lists[other] != names:
                raise _make_conflict_error(other, file)
    return by_directory


def _read_darknet_splits(index: FileIndex) -> dict[str, str]:
    """Return the split of each file name in lines such as ``valid = data/5k.txt``."""
    splits: dict[str, str] = {}
    for file in index.list_files(".data"):
        with suppress(OSError, ValueError):  # Other programs use this suffix too.
            for key, _, value in (line.partition("=") for line in read_lines(file)):
                if split := parse_split_name(key):
                    splits.setdefault(parse_stored_path(value).name, split)
    return splits


def _group_by_root(labels: LabelSet, by_directory: ListFiles) -> ListFiles:
    """Return the lists by `_find_root`, with ``trainval`` as ``train`` if it has no parts."""
    by_root: ListFiles = {}
    for directory, files in by_directory.items():
        trainval_file = files.pop("trainval", None)
        if trainval_file and not {"train", "val"} & set(files):
            files["train"] = trainval_file
        is_voc_task = directory.parent.name.lower() == "imagesets"
        if not files or (is_voc_task and directory.name.lower() != "main"):
            continue
        if (root := _find_root(labels, directory)) in by_root:
            raise _make_conflict_error(min(by_root[root].values()), min(files.values()))
        by_root[root] = files
    return by_root


def _find_root(labels: LabelSet, directory: Path) -> Path:
    """Return the first of ``directory`` and its two nearest parents that contains images."""
    for path in (directory, *directory.parents[:2]):
        if any(path in sample.image.parents for sample in labels.samples):
            return path
    return directory


def _make_conflict_error(first: Path, second: Path) -> DataError:
    return DataError(
        f"{first} and {second} split the same images. Move one of them out of the data directory."
    )


def _index_images(labels: LabelSet, root: Path) -> dict[str, list[Path]]:
    """Return the images below ``root`` by the normalized stem of the image and its label file."""
    images_by_stem = defaultdict(list)
    for sample in labels.samples:
        if root in sample.image.parents:
            for stem in {_normalize_name(path.stem) for path in (sample.image, sample.source)}:
                images_by_stem[stem].append(sample.image)
    return images_by_stem


def _normalize_name(name: str) -> str:
    """Return ``name`` in lower case and in NFC, since macOS may store file names in NFD."""
    return unicodedata.normalize("NFC", name.lower())


def _get_stem(path: PurePath) -> str:
    has_suffix = path.suffix.lower() in (*IMAGE_SUFFIXES, ".xml", ".json", ".txt")
    return _normalize_name(path.stem if has_suffix else path.name)


def _parse_entry(entry: str, stems: Container[str]) -> PurePath | None:
    """Return the image path in an entry, where a label file or a class flag may follow it."""
    paths = map(parse_stored_path, (entry, re.split(r"[\s,;]", entry)[0]))
    return next((path for path in paths if _get_stem(path) in stems), None)


def _resolve_entry(entry: str, images_by_stem: dict[str, list[Path]]) -> Path:
    """Return the image with the entry's stem whose directories best match the entry's."""
    if (path := _parse_entry(entry, images_by_stem)) is None:
        raise ValueError(f"the entry {entry} matches no usable image")
    scores = {
        image: count_common_trailing_parts(image.parent, path.parent)
        for image in images_by_stem[_get_stem(path)]
    }
    max_score = max(scores.values())
    return choose_copy([image for image, score in scores.items() if score == max_score], entry)
