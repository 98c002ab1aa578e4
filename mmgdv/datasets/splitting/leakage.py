"""Detection of leakage: images and scenes that occur in two splits."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from operator import attrgetter

from mmgdv.datasets.labels import Sample
from mmgdv.datasets.scene_names import infer_scene
from mmgdv.utils.text import format_count


@dataclass(frozen=True)
class Leak:
    """The overlap of the held-out split ``into`` with the split ``source``.

    Attributes:
        identical: The names of the images in ``into`` that are copies of images in ``source``.
        same_scene: The names of the images in ``into`` whose scene also occurs in ``source``.
    """

    source: str
    into: str
    identical: list[str]
    same_scene: list[str]

    def __str__(self) -> str:
        overlaps = (
            (self.identical, "are copies of images"),
            (self.same_scene, "share a scene with images"),
        )
        clauses = (
            f"{format_count(len(names), 'image')} of {self.into} ({names[0]}"
            f"{', ...' if len(names) > 1 else ''}) {relation} in {self.source}"
            for names, relation in overlaps
            if names
        )
        return f"Leak: {'; '.join(clauses)}. Scores on {self.into} will be too high."


def find_leaks(splits: Mapping[str, Sequence[Sample]]) -> list[Leak]:
    """Return a `Leak` for each pair of splits that has an image or a scene in common."""

    def list_overlap(source: str, into: str, get_key: Callable[[Sample], str | None]) -> list[str]:
        source_keys = set(map(get_key, splits[source])) - {None}
        return [sample.image.name for sample in splits[into] if get_key(sample) in source_keys]

    leaks = (
        Leak(*pair, list_overlap(*pair, attrgetter("digest")), list_overlap(*pair, infer_scene))
        for pair in combinations(splits, 2)
    )
    return [leak for leak in leaks if leak.identical or leak.same_scene]
