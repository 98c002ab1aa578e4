"""The footprint file that accompanies a result in a single-layer format."""

from pathlib import Path

from mmgdv.errors import OutputError

DESCRIPTION = "Area searched by mmgdv detect"
_HEADER_BYTES = 512


def get_footprint_path(file: Path) -> Path:
    """Return the path of the footprint of ``file``, a result in a single-layer format."""
    return file.with_name(f"{file.name}.footprint.geojson")


def validate_footprint_path(file: Path) -> None:
    """Raise `OutputError` if a file that mmgdv did not write exists at the footprint path."""
    if (sidecar := get_footprint_path(file)).is_file():
        with sidecar.open("rb") as stream:
            if DESCRIPTION.encode() not in stream.read(_HEADER_BYTES):
                raise OutputError(
                    f"{sidecar} exists, and mmgdv did not write it. That name is reserved for the "
                    f"footprint of {file.name}. Rename it, or choose another --out."
                )
