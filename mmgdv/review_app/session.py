"""One review: the queue of candidates, their surroundings, and the edits to them."""

import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mmgdv.review_app.context_layers import ContextLayers, Suggestion, select_unresolved
from mmgdv.review_app.geopackage import Bounds
from mmgdv.review_app.imagery import Imagery
from mmgdv.review_app.tower_table import (
    MAX_FEATURES_IN_VIEW,
    Edit,
    Tower,
    TowerState,
    edit_towers,
    open_towers,
)
from mmgdv.utils.text import replace_surrogates
from mmgdv.vector.crs import LONLAT, PIXELS, transform_points
from mmgdv.vector.review_status import STATUSES, UNREVIEWED

REASONS = ("uncertain", "unconnected", "gap", "missing", "confident", "added")
"""Why a candidate is in the queue, in the order of the queue."""
_UNCERTAIN_FRACTION = 1 / 3  # of the range from the lowest score to 1
_MAX_UNCERTAIN_SCORE = 0.9
_TOWER_PROPERTIES = ("id", "status", "score", "tower_id", "source", "size_m")

type Json = dict[str, Any]


class ReviewSession:
    """The operations of the app. A *candidate* is a tower or a suggestion.

    The GeoPackage is the only record of the decisions, and each method reads it again.
    """

    def __init__(self, file: Path, crs: str, imagery: Imagery, context: ContextLayers) -> None:
        self.file, self.imagery = file, imagery
        self._crs, self._context = crs, context
        with open_towers(file) as table:
            min_score = table.read_min_score()
        limit = min_score + (1 - min_score) * _UNCERTAIN_FRACTION
        self._uncertain_limit = min(limit, _MAX_UNCERTAIN_SCORE)

    def build_queue(self, status: str | None, class_name: str | None, reason: str | None) -> Json:
        """Return the ids that match the filters in review order, and the totals of the file.

        A filter that is None matches every candidate.
        """
        with open_towers(self.file) as table:
            towers = table.read_all()
            suggestions = select_unresolved(self._context.suggestions, table, towers)
        rows = [(t.id, t.status, t.class_name, self._get_reason(t)) for t in towers]
        rows += [(s.id, UNREVIEWED, s.class_name, s.reason) for s in suggestions]
        ids_by_reason: dict[str, list[int]] = {name: [] for name in REASONS}
        for row_id, row_status, row_class, row_reason in rows:
            if status in (None, row_status) and class_name in (None, row_class):
                ids_by_reason[row_reason].append(row_id)
        counts = Counter(row[1] for row in rows)
        model_classes = (name for scene in self.imagery.scenes for name in scene.record.classes)
        other_classes = sorted({row[2] for row in rows if row[2]})
        return dict(
            ids=[i for name, ids in ids_by_reason.items() if reason in (None, name) for i in ids],
            counts={name: counts[name] for name in STATUSES},
            reason_counts={name: len(ids) for name, ids in ids_by_reason.items()},
            classes=list(dict.fromkeys([*model_classes, *other_classes])),
            title=replace_surrogates(self.file.name),
        )

    def read_candidates(self, ids: Sequence[int]) -> list[Json]:
        """Return the candidates with ``ids``, except deleted towers and resolved suggestions."""
        known = self._context.suggestions
        suggestions = [known[-1 - i] for i in ids if -len(known) <= i < 0]
        with open_towers(self.file) as table:
            return self._to_json(table.read_by_ids(ids), select_unresolved(suggestions, table))

    def read_surroundings(self, bounds: Bounds) -> Json:
        """Return the candidates, their boxes by candidate id, and the spans within ``bounds``."""
        with open_towers(self.file) as table:
            towers, boxes = table.read_in_bounds(bounds), table.read_boxes(bounds)
            suggestions = select_unresolved(self._context.find_suggestions(bounds), table)
        return dict(
            candidates=self._to_json(towers, suggestions),
            boxes={tower.id: boxes[tower.tower_id] for tower in towers if tower.tower_id in boxes},
            is_complete=max(len(towers), len(suggestions)) < MAX_FEATURES_IN_VIEW,
            spans=self._context.find_spans(bounds),
        )

    def apply_edits(self, edits: Sequence[Edit]) -> list[Json | None]:
        """Store all of ``edits`` or none, and return the resulting tower of each."""
        with edit_towers(self.file) as table:
            towers = [table.apply_edit(edit) for edit in edits]
        return [tower and self._to_json([tower], [])[0] for tower in towers]

    def _get_reason(self, tower: Tower) -> str:
        if tower.score is None:
            return "added"
        if tower.score < self._uncertain_limit:
            return "uncertain"
        is_unconnected = (tower.x, tower.y) in self._context.unconnected_points
        return "unconnected" if is_unconnected else "confident"

    def _to_json(self, towers: list[Tower], suggestions: list[Suggestion]) -> list[Json]:
        candidates: list[Json] = [
            dict(
                {name: getattr(tower, name) for name in _TOWER_PROPERTIES},
                state=tower.state._asdict(),
                reason=self._get_reason(tower),
            )
            for tower in towers
        ]
        candidates += [
            dict(
                id=item.id,
                status=UNREVIEWED,
                state=TowerState(item.x, item.y, item.class_name, UNREVIEWED)._asdict(),
                reason=item.reason,
                suggestion=item.key,
                register_id=item.register_id,
            )
            for item in suggestions
        ]
        points = [(item["state"]["x"], item["state"]["y"]) for item in candidates]
        for candidate, point in zip(candidates, points, strict=True):
            candidate["scene"] = self.imagery.find_scene(candidate.get("source"), *point)
        if self._crs != PIXELS and points:
            lonlats = transform_points(np.array(points), self._crs, LONLAT).tolist()
            for candidate, lonlat in zip(candidates, lonlats, strict=True):
                candidate["lonlat"] = lonlat if math.isfinite(sum(lonlat)) else None
        return candidates
