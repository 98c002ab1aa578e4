"""The in-memory vector layer: geometries, attribute fields and a CRS."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from mmgdv.errors import VectorError
from mmgdv.vector.crs import PIXELS, Geometries, reproject_geometries

Fields = dict[str, NDArray[Any]]
"""An array of shape (N,) for each field name. A null is None in text, NaN in floats, or masked."""


@dataclass(frozen=True)
class Layer:
    """N features, stored by column.

    Attributes:
        name: The layer name to write, or the source that the layer was read from.
        shapes: Shapely geometries of shape (N,), or None for a table without geometry.
        crs: None if the file declares no CRS that can be transformed to WGS 84.
        geometry_type: The OGR geometry type to write, such as ``"Point"``.
        feature_ids: The id of each feature in the source file, as QGIS displays it.
        without_geometry: The source features that had no coordinates, if any. For a table, their
            ``feature_ids`` are row numbers.
    """

    name: str
    shapes: Geometries
    fields: Fields
    crs: str | None
    geometry_type: str = "Unknown"
    feature_ids: NDArray[np.int64] | None = None
    without_geometry: Layer | None = None

    def select_rows(self, rows: Any) -> Self:
        """Return the features that ``rows``, a boolean mask or an index array, selects."""
        fields = {name: values[rows] for name, values in self.fields.items()}
        feature_ids = None if self.feature_ids is None else self.feature_ids[rows]
        return replace(self, shapes=self.shapes[rows], fields=fields, feature_ids=feature_ids)

    def get_field(self, name: str) -> NDArray[Any] | None:
        """Return the field ``name``, matched case-insensitively if there is no exact match."""
        matches = (self.fields[key] for key in self.fields if key.casefold() == name.casefold())
        return self.fields.get(name, next(matches, None))

    def resolve_crs(self, target_crs: str) -> str:
        """Return the source CRS for a transformation of this layer to ``target_crs``.

        If the target is `PIXELS`, the layer's coordinates are interpreted as pixels too.
        """
        if target_crs == PIXELS:
            return PIXELS
        if self.crs is None:
            raise VectorError(
                f"{self.name} has no CRS. Export it with a CRS; a shapefile needs its .prj file."
            )
        return self.crs

    def reproject_shapes(self, crs: str) -> Geometries:
        return reproject_geometries(self.shapes, self.resolve_crs(crs), crs)
