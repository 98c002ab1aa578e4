"""Matching the classes of a data set with those that a config or a model expects."""

from collections.abc import Collection, Mapping, Sequence

from mmgdv.datasets.labels import LabelSet, Sample
from mmgdv.errors import DataError

ClassMap = Mapping[str, str]
"""The new name of each class that is renamed."""


def find_case_conflicts(
    samples: Sequence[Sample], declarations: Sequence[Collection[str]]
) -> dict[tuple[str, ...], str]:
    """Return a message for each pair of names that differ only in letter case.

    A pair is no conflict if one of the class lists in ``declarations`` contains both names.
    """
    sources = {box.name: sample.source for sample in samples for box in sample.boxes}
    first_spellings: dict[str, str] = {}
    conflicts: dict[tuple[str, ...], str] = {}
    for name, file in sources.items():
        other = first_spellings.setdefault(name.casefold(), name)
        if other != name and not any(name in names and other in names for names in declarations):
            conflicts[other, name] = (
                f"The classes {other!r} ({sources[other].name}) and {name!r} ({file.name}) in "
                f"{file.parent} differ only in letter case. Use one spelling, or merge them with "
                "--class-map."
            )
    return conflicts


def rename_classes(labels: LabelSet, class_map: ClassMap) -> None:
    """Apply ``class_map`` to all classes at once, and raise a conflict that it does not resolve."""
    if unknown := [name for name in class_map if name not in labels.classes]:
        raise DataError(
            f"--class-map names {unknown}, but the classes of {labels.path} are {labels.classes}."
        )
    for names, message in labels.class_conflicts.items():
        if not class_map.keys() & names:
            raise DataError(message)
    labels.class_conflicts = {}
    if not class_map:
        return
    new_names = {name: class_map.get(name, name) for name in labels.classes}
    for sample in labels.samples:
        sample.boxes = [box._replace(name=new_names[box.name]) for box in sample.boxes]
    labels.classes = list(dict.fromkeys(new_names.values()))
    labels.has_numeric_classes = labels.has_numeric_classes and all(
        map(str.isdigit, labels.classes)
    )
    for file, ids in labels.category_ids.items():
        # A merged class has the id of the category with its name, or else of its first member.
        members = sorted(ids, key=lambda name: new_names[name] != name)
        labels.category_ids[file] = {new_names[name]: ids[name] for name in reversed(members)}


def match_classes(labels: LabelSet, expected: Sequence[str], expected_source: str) -> None:
    """Set ``labels.classes`` to ``expected``; raise `DataError` if a box has another class.

    Args:
        expected_source: The origin of ``expected``, such as ``the config``, for the error message.
    """
    used_classes = {box.name for sample in labels.samples for box in sample.boxes}
    names_by_index = {str(index): name for index, name in enumerate(expected)}
    if (
        labels.has_numeric_classes
        and not used_classes <= set(expected)
        and used_classes <= set(names_by_index)
    ):
        for sample in labels.samples:
            sample.boxes = [box._replace(name=names_by_index[box.name]) for box in sample.boxes]
        labels.notes.append(
            f"The labels have no class names, so their indices refer to {list(expected)}."
        )
    elif not used_classes <= set(expected):
        actual = [name for name in labels.classes if name in used_classes]
        raise DataError(
            f"The classes differ: {expected_source} has {list(expected)}, but the labels in "
            f"{labels.path} have {actual}. Rename the latter with --class-map FROM=TO."
        )
    labels.classes = list(expected)
