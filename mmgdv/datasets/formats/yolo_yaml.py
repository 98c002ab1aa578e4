"""The metadata of a YOLO data set: its YAML file, or a plain list of class names."""

import os
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from mmgdv.datasets.file_index import FileIndex, parse_split_name, parse_stored_path
from mmgdv.datasets.labels import LabelSet
from mmgdv.errors import DataError
from mmgdv.utils.text_parsing import parse_class_name, read_lines, read_text

YAML_SUFFIXES = (".yaml", ".yml")


@dataclass
class YoloMetadata:
    """The class names by index, and the splits of each image or directory in the YAML file."""

    has_keypoints: bool = False
    class_names: dict[int, str] = field(default_factory=dict)
    splits: dict[Path, list[str]] = field(default_factory=lambda: defaultdict(list))

    def get_splits(self, image: Path) -> list[str]:
        paths = (image, *image.parents)
        return next((self.splits[path] for path in paths if path in self.splits), [])


def read_yolo_metadata(
    labels: LabelSet, index: FileIndex, yaml_file: Path | None = None
) -> YoloMetadata:
    """Read ``yaml_file``, or by default the only data set YAML file in ``index``."""
    contents: dict[Path, dict[str, Any]] = {}
    for file in [yaml_file] if yaml_file else index.list_files(*YAML_SUFFIXES):
        with labels.collect_errors(file):
            if "names" in (content := _load_yaml(file)) or "train" in content:
                contents[file] = content
    if len(contents) > 1:
        raise DataError(
            f"{labels.path} contains several YOLO data sets: {', '.join(map(str, contents))}. "
            "Pass one of these files as the data."
        )
    metadata = YoloMetadata()
    for file, content in contents.items():
        metadata.has_keypoints = "kpt_shape" in content
        with labels.collect_errors(file, "names"):
            metadata.class_names = _parse_class_names(content.get("names") or [])
        for key, entries in content.items():
            if key.isalpha() and (split := parse_split_name(key)) and entries not in ("", "null"):
                for entry in entries if isinstance(entries, list) else [entries]:
                    with labels.collect_errors(file, key):
                        for path in _expand_entry(labels, file, content.get("path", ""), entry):
                            metadata.splits[path].append(split)
    metadata.class_names = metadata.class_names or dict(enumerate(read_class_list(labels, index)))
    return metadata


def read_class_list(labels: LabelSet, index: FileIndex) -> list[str]:
    """Return the names in ``classes.txt`` or a Darknet ``.names`` or ``.labels`` file, if any."""
    class_lists: dict[tuple[str, ...], Path] = {}
    for file in index.list_files(".txt", ".names", ".labels"):
        if file.stem.lower() in ("classes", "names") or file.suffix.lower() != ".txt":
            with labels.collect_errors(file):
                class_lists.setdefault(tuple(map(parse_class_name, read_lines(file))), file)
    longest = max(class_lists, key=len, default=())
    if any(names != longest[: len(names)] for names in class_lists):
        files = " and ".join(map(str, class_lists.values()))
        raise DataError(f"{files} list different classes. List the same classes in the same order.")
    return list(longest)


def _load_yaml(file: Path) -> dict[str, Any]:
    """Return the top-level mapping with lower-case keys, or an empty dict for another type."""
    try:  # The base loader builds only strings, so a class called "no" or "010" keeps its name.
        content = yaml.load(read_text(file), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise ValueError(f"the file is not valid YAML ({' '.join(str(error).split())})") from None
    if not isinstance(content, dict):
        return {}
    return {key.lower(): value for key, value in content.items()}


def _parse_class_names(names: Any) -> dict[int, str]:
    if isinstance(names, dict):
        return dict(sorted((int(index), parse_class_name(name)) for index, name in names.items()))
    return dict(enumerate(map(parse_class_name, [names] if isinstance(names, str) else names)))


def _expand_entry(labels: LabelSet, file: Path, base: str, entry: str) -> list[Path]:
    """Return the directory that a split's ``entry`` names, or the images in the list it names."""
    path = _locate_path(file.parent, base, entry)
    if path is None:
        labels.notes.append(f"{file} refers to {entry}, which does not exist.")
        return []
    if path.is_dir():
        return [path]
    images = []
    for line in read_lines(path):
        with labels.collect_errors(path):
            image = _locate_path(path.parent, "", line) or _locate_path(file.parent, base, line)
            if image is None:
                raise ValueError(f"the image {line} is missing")
            images.append(image)
    return list(dict.fromkeys(images))


def _locate_path(directory: Path, base: str, entry: str) -> Path | None:
    """Return ``base / entry`` or ``entry``, relative to ``directory``, if that path exists.

    Paths often come from another machine, so the fallback is the longest trailing part of
    ``entry`` that exists in ``directory``.
    """
    path = parse_stored_path(entry)
    literal_paths = (parse_stored_path(base) / path, path)
    tails = (path.parts[start:] for start in range(len(path.parts) or 1))
    candidates = [
        *(Path(os.path.normpath(directory / literal)) for literal in literal_paths),
        *(directory.joinpath(*tail) for tail in tails if not {"..", "/"} & set(tail)),
    ]
    return next((candidate for candidate in candidates if candidate.exists()), None)
