"""The colors of result layers, which the QGIS styles and KMZ files share."""

from itertools import cycle

from mmgdv.vector.layers import Layer
from mmgdv.vector.review_status import is_blank

DEFAULT_COLOR, REJECTED_COLOR = "#ffffff", "#9aa0a6"
# Saturated colors, which stand out on vegetation, soil and roofs.
_CLASS_COLORS = dict(DT="#00d5ff", TT="#ff3ddb")
_OTHER_CLASS_COLORS = ("#ffd500", "#ff7a00", "#7cff4f", "#9d7bff", "#ff5252", "#00e0a4")
_CHANGE_COLORS = dict(
    matched="#2ecc71", moved="#ffb000", new="#00a2ff", missing="#ff2e2e", not_covered=REJECTED_COLOR
)
_MAX_CLASS_COUNT = 50


def get_category_colors(layer: Layer) -> tuple[str, dict[str, str]]:
    """Return the field by which ``layer`` is colored, and the ``#rrggbb`` color of its values.

    A value that is not in the result has `DEFAULT_COLOR`.
    """
    if layer.name == "changes":
        return "status", _CHANGE_COLORS
    values = set(layer.fields["class"].tolist()) if "class" in layer.fields else set()
    names = sorted(str(value) for value in values if not is_blank(value))[:_MAX_CLASS_COUNT]
    other_colors = cycle(_OTHER_CLASS_COLORS)
    return "class", {name: _CLASS_COLORS.get(name) or next(other_colors) for name in names}
