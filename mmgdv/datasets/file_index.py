"""An index of a data set's files, which finds the image of a label in any directory layout."""

import filecmp
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import takewhile
from pathlib import Path, PurePath, PurePosixPath

from mmgdv.errors import DataError

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".webp", ".jp2")
MAX_FILES = 5_000_000
MAX_DEPTH = 32
_SPLIT_WORDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_GENERIC_WORD = re.compile("obj|data|(data)?set|split|(image|img|label|annotation)s?")


def parse_split_name(name: str) -> str | None:
    """Return the split in a name such as ``instances_val2017``, unless it has none or several."""
    splits = {_SPLIT_WORDS.get(word) for word in re.findall("[a-z]+", name.lower())} - {None}
    return splits.pop() if len(splits) == 1 else None


def _parse_split_directory(name: str) -> str | None:
    """Return the split of ``train2017`` or ``obj_valid_data``, but None for ``test_site``."""
    words = re.findall("[a-z]+", name.lower())
    is_split_name = all(word in _SPLIT_WORDS or _GENERIC_WORD.fullmatch(word) for word in words)
    return parse_split_name(name) if is_split_name else None


def count_common_trailing_parts(first: PurePath, second: PurePath) -> int:
    pairs = zip(first.parts[::-1], second.parts[::-1], strict=False)
    return len(list(takewhile(lambda pair: pair[0].lower() == pair[1].lower(), pairs)))


def parse_stored_path(text: str) -> PurePosixPath:
    """Parse a path in a label file, which may have been written on Windows or in another locale."""
    return PurePosixPath(os.fsdecode(text.strip().replace("\\", "/").encode()))


class FileIndex:
    """The files below ``root`` and ``extra_directories``, which are scanned once, on first use."""

    def __init__(self, root: Path, *extra_directories: Path) -> None:
        self.root, self._extra_directories = root, extra_directories

    @cached_property
    def files(self) -> list[Path]:
        files: dict[Path, None] = {}
        for directory in (self.root, *self._extra_directories):
            for file in _walk_files(directory, (directory.resolve(),)):
                files[file] = None
                if len(files) > MAX_FILES:
                    raise DataError(
                        f"{directory} has more than {MAX_FILES:,} files. Pass the subdirectory "
                        "that contains the data set."
                    )
        return list(files)

    def list_files(self, *suffixes: str) -> list[Path]:
        """Return the files with one of the lower-case ``suffixes``, in any letter case."""
        return [file for file in self.files if file.suffix.lower() in suffixes]

    def get_directory_split(self, file: Path) -> str | None:
        """Return the split that the innermost split directory between the root and a file names."""
        names = file.parent.parts[len(self.root.parts) :] if self.root in file.parents else ()
        return next(filter(None, map(_parse_split_directory, reversed(names))), None)

    def find_listed_image(self, label_file: Path, stored_path: str, split: str | None) -> Path:
        """Return the image that a label file for many images refers to as ``stored_path``.

        Raises:
            ValueError: If the image is missing or ambiguous.
        """
        path = parse_stored_path(stored_path)
        relative_path = PurePath(path.name) if path.is_absolute() else path
        bases = (*self._extra_directories, label_file.parent, label_file.parent / "images")
        for candidate in (*(base / relative_path for base in bases), self.root / path):
            if candidate.is_file():
                return candidate
        suffix = path.suffix.lower()
        images = [image for image in self._list_images(path.stem) if image.suffix.lower() == suffix]
        # If the stored directory exists, a file of the same name elsewhere is a different image.
        if path.parent.name in self._image_directory_names:
            images = [image for image in images if image.parent.name == path.parent.name]
        elif split in self._directory_splits:
            images = [image for image in images if self.get_directory_split(image) in (split, None)]
        return self._select_closest(images, label_file, path, split)

    def find_image(self, label_file: Path, stored_path: str = "") -> Path:
        """Return the image with the stem of a per-image label file, or else of ``stored_path``.

        Raises:
            ValueError: If the image is missing or ambiguous.
        """
        path = parse_stored_path(stored_path or label_file.name)
        split, parent = self.get_directory_split(label_file), label_file.parent
        conventional = (
            parent,
            get_yolo_directory(parent, "images"),
            parent.parent / "images",
            parent.parent / "JPEGImages",
        )
        directories = [d for d in conventional if d in self._image_directories]
        for stem in (label_file.stem, path.stem):
            by_directory = self._images_by_stem.get(stem.lower(), {})
            images = next((by_directory[d] for d in directories if d in by_directory), [])
            if not images:
                # If a conventional directory exists, files outside it, such as masks, never match.
                images = [
                    image
                    for image in self._list_images(stem)
                    if (not directories or any(d in image.parents for d in directories))
                    and (not split or self.get_directory_split(image) in (split, None))
                ]
            if images:
                break
        return self._select_closest(images, label_file, path, split)

    @cached_property
    def _images_by_stem(self) -> dict[str, dict[Path, list[Path]]]:
        """The images by lower-case stem, then by directory."""
        images: dict[str, dict[Path, list[Path]]] = defaultdict(lambda: defaultdict(list))
        for image in self.list_files(*IMAGE_SUFFIXES):
            images[image.stem.lower()][image.parent].append(image)
        return images

    def _list_images(self, stem: str) -> list[Path]:
        by_directory = self._images_by_stem.get(stem.lower(), {})
        return [image for images in by_directory.values() for image in images]

    @cached_property
    def _image_directories(self) -> dict[Path, Path]:
        """One image of each directory that contains images."""
        return {image.parent: image for image in self.list_files(*IMAGE_SUFFIXES)}

    @cached_property
    def _image_directory_names(self) -> set[str]:
        return {directory.name for directory in self._image_directories}

    @cached_property
    def _directory_splits(self) -> set[str | None]:
        return set(map(self.get_directory_split, self._image_directories.values())) - {None}

    def _select_closest(
        self, images: list[Path], label_file: Path, stored_path: PurePath, split: str | None
    ) -> Path:
        if not images:
            has_suffix = stored_path.suffix.lower() in IMAGE_SUFFIXES
            expected_name = stored_path.name if has_suffix else f"{stored_path.stem}.*"
            raise ValueError(f"the image {expected_name} is missing from {self.root}")
        if len(images) == 1:
            return images[0]

        def score_image(image: Path) -> tuple[int, ...]:
            return (
                count_common_trailing_parts(image, stored_path),
                split is not None and self.get_directory_split(image) == split,
                len(set(image.parent.parts) & set(label_file.parent.parts)),
                image.stem == stored_path.stem,
                image.parent.name.lower() in ("images", "jpegimages"),
            )

        max_score = max(map(score_image, images))
        closest = [image for image in images if score_image(image) == max_score]
        return choose_copy(closest, "the image")


def is_copy(first: Path, second: Path) -> bool:
    return filecmp.cmp(first, second, shallow=False)


def choose_copy(images: Sequence[Path], subject: str) -> Path:
    """Return the first of ``images``; raise ValueError about ``subject`` if their bytes differ."""
    first, *others = images
    if other := next((image for image in others if not is_copy(first, image)), None):
        raise ValueError(f"{subject} could be {first} or {other}; rename one of them")
    return first


def get_yolo_directory(directory: Path, name: str) -> Path:
    """Return ``directory`` with its last ``images`` or ``labels`` part replaced by ``name``."""
    parts = list(directory.parts)
    if indices := [i for i, part in enumerate(parts) if part.lower() in ("images", "labels")]:
        parts[indices[-1]] = name
    return Path(*parts)


def _walk_files(directory: Path, ancestors: tuple[Path, ...]) -> Iterator[Path]:
    """Yield all but hidden files. Symbolic links are followed unless they lead to an ancestor."""
    if len(ancestors) > MAX_DEPTH:
        raise DataError(
            f"{directory} is nested more than {MAX_DEPTH} levels deep. Pass the subdirectory that "
            "contains the data set."
        )
    try:
        entries = sorted(os.scandir(directory), key=lambda entry: entry.name)
    except OSError as error:
        raise DataError(f"Cannot list {directory}: {error.strerror}.") from error
    for entry in entries:
        path = directory / entry.name
        if entry.name.startswith(".") or entry.name == "__MACOSX":
            continue
        if not entry.is_dir():
            yield path
        elif (real_path := path.resolve()) not in ancestors:
            yield from _walk_files(path, (*ancestors, real_path))
