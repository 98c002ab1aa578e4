"""Special cases for the directory layouts of the published pylon data sets.

SRSPTD (Zhang and others, doi:10.1109/TGRS.2024.3389056): 2,740 tiles of up to 512 px. Its
repository holds the same tiles three times. The VOC copy is read, since it has class names and
three splits. That copy has one XML file without an image, and one image without an XML file.

EPD (Qiao, Sun and Zhang, doi:10.3390/rs12111857): VOC, 1 m. EPD-S is the main subset. EPD-C is for
testing only, so it is read only when its own directory is passed.
"""

import re
from pathlib import Path

SRSPTD_CLASSES = {0: "DT", 1: "TT"}
# Metres per pixel by region. They are not published, so these are estimates from cars and lanes.
_SRSPTD_GSD_M = {
    "USA_CT_Hartford": 0.075,
    "NZ_Tauranga": 0.125,
    "NZ_Dunedin": 0.125,
    "USA_AZ_Tucson": 0.15,
    "USA_KS_Colwich_Maize": 0.15,
}
_PRIMARY_SUBSETS = (
    ("SRSPTD(VOC)", "The copies of SRSPTD hold the same tiles"),
    ("SRSPTD Dataset", "The copies of SRSPTD hold the same tiles"),
    ("EPD-S*", "EPD-C is for testing only"),
    ("EPD*/EPD-S*", "EPD-C is for testing only"),
)


def find_primary_subset(root: Path) -> tuple[Path, str] | None:
    """Return the subdirectory to read in a complete download, and a note with the reason."""
    for pattern, reason in _PRIMARY_SUBSETS:
        for subset in sorted([*root.glob(pattern), *root.glob(f"LSKF-YOLO*/{pattern}")]):
            if subset.is_dir():
                return subset, f"{reason}, so only {subset.name} is read."
    return None


def is_srsptd(path: Path) -> bool:
    return any(part.startswith(("SRSPTD Dataset", "SRSPTD(")) for part in path.parts)


def get_gsd_m(image: Path) -> float | None:
    """Return the resolution of a tile in the SRSPTD download, or None for any other image."""
    gsd_m = _SRSPTD_GSD_M.get(image.stem.rpartition("_")[0])
    return gsd_m if gsd_m and is_srsptd(image) else None


def is_srsptd_tile(image: Path) -> bool:
    """Return whether ``image`` is a tile of the SRSPTD download, each of which has an object."""
    return get_gsd_m(image) is not None


def get_dataset_name(image: Path) -> str | None:
    """Return the published data set that the image's directory names indicate, if any."""
    if is_srsptd(image):
        return "SRSPTD"
    names = (
        re.match(r"(EPD(?=-S\b)|GFTD(?=([ _-]DATASET)?$))", part.upper())
        for part in image.parent.parts
    )
    return next((name[1] for name in names if name), None)


def find_test_only_subset(image: Path) -> Path | None:
    """Return the EPD-C directory next to the EPD-S directory that contains ``image``, if any."""
    roots = (directory.parent for directory in image.parents if directory.name.startswith("EPD-S"))
    return next((path for root in roots for path in root.glob("EPD-C*") if path.is_dir()), None)


def is_test_only(path: Path) -> bool:
    return any(re.match(r"EPD-C\b", part) for part in path.parts)
