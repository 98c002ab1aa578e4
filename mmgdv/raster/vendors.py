"""The band orders and product types of Maxar, Airbus (Pléiades, SPOT), Planet and NAIP files."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import PurePosixPath

from defusedxml import ElementTree

from mmgdv.raster.files import RasterFile, get_name, is_remote
from mmgdv.raster.sidecars import read_sibling

_RGB = ("red", "green", "blue")
_COLORS_BY_BAND_ID = dict(R="red", G="green", B="blue", B2="red", B1="green", B0="blue")
_PLANET_COLORS_BY_BAND_COUNT = {
    3: _RGB,
    4: ("blue", "green", "red", "nir"),
    8: ("coastal", "blue", "green_i", "green", "yellow", "red", "rededge", "nir"),
}

# In each pattern, the products of one acquisition share `scene`, and differ in `product`.
_MAXAR_NAME = re.compile(r".*-(?P<product>[SPMA])\d[A-Z]{2}(_R\d+C\d+)?-(?P<scene>\d+_\d+_P\d+)")
_AIRBUS_NAME = re.compile(
    r"IMG_(?:PHR1[AB]|SPOT[67]|PNEO\d)_(?=.*?(?P<scene>\d{12}))"
    r"(?:.*_(?=NED_R\d))?(?:.*?_)??(?P<product>NED|PMS|PAN|MS|P)[_-]"
)
_PLANET_NAME = re.compile(
    r"(?P<scene>\d{8}_\d{6}_\w*?)_(?:\d[AB]_)?(?:basic_|ortho_)?"
    r"(?P<product>visual|pansharpened|panchromatic|analytic)",
    re.IGNORECASE,
)
_NAIP_NAME = re.compile(r"[mn]_\d{7}_[ns][ew]_\d\d_", re.IGNORECASE)
# Towers need resolution more than color, so panchromatic precedes multispectral.
_PRODUCT_PREFERENCE = (
    *("visual", "pansharpened", "s", "pms"),
    *("panchromatic", "pan", "p"),
    *("analytic", "ms", "m", "ned", "a"),
)


def find_redundant_products(relative_paths: Iterable[str]) -> set[str]:
    """Return the files of a delivery whose acquisition it also contains in a preferred product."""
    ranks_by_scene = defaultdict[tuple[str, str], dict[str, int]](dict)
    for path in relative_paths:
        directory, _, name = path.rpartition("/")
        if match := _MAXAR_NAME.match(name) or _AIRBUS_NAME.match(name) or _PLANET_NAME.match(name):
            # Maxar and Airbus put each product in its own directory, and Planet each order.
            order = directory if match.re is _PLANET_NAME else directory.rpartition("/")[0]
            rank = _PRODUCT_PREFERENCE.index(match["product"].lower())
            ranks_by_scene[order, match["scene"]][path] = rank
    return {
        path
        for ranks in ranks_by_scene.values()
        for best_rank in [min(ranks.values())]
        for path, rank in ranks.items()
        if rank > best_rank
    }


def read_band_colors(file: RasterFile, band_count: int) -> Sequence[str | None]:
    """Return the color of each band of a vendor's product, or nothing for any other file."""
    name = get_name(file)
    if band_count < 3:
        return ()
    if _NAIP_NAME.match(name):
        return _RGB
    if match := _PLANET_NAME.match(name):
        is_visual = match["product"].lower() == "visual"
        return _RGB if is_visual else _PLANET_COLORS_BY_BAND_COUNT.get(band_count, ())
    stem = re.sub(r"_R\d+C\d+", "", PurePosixPath(name).stem)  # All tiles share one metadata file.
    band_ids = []
    if _AIRBUS_NAME.match(name):
        metadata_name = re.sub(r"^IMG_(.*?)(_RGBN?|_NED)?$", r"DIM_\1.XML", stem)
        band_ids = _parse_dimap(read_sibling(file, metadata_name) or b"", name)
    elif _MAXAR_NAME.match(name) or not is_remote(file):
        names = (f"{stem}.{suffix}" for suffix in ("IMD", "imd", "XML", "xml"))
        band_ids = next(
            filter(None, (_parse_imd(read_sibling(file, name) or b"") for name in names)), []
        )
    # With another band count, the file was derived from the product.
    return list(map(_COLORS_BY_BAND_ID.get, band_ids)) if len(band_ids) == band_count else ()


def _parse_imd(content: bytes) -> list[str]:
    """Return the band ids in Maxar's image metadata (IMD), in its text or XML form."""
    text = content.decode(errors="replace")
    if re.search(r'bandId\s*=\s*"RGB"|<BANDID>RGB<', text):
        return list("RGB")
    return re.findall(r"(?:BEGIN_GROUP\s*=\s*|<)BAND_([A-Z]{1,2}\d?)\b", text)


def _parse_dimap(content: bytes, image_name: str) -> list[str]:
    """Return the ids of the bands that ``image_name`` stores, from Airbus's DIMAP V2 metadata."""
    with suppress(ElementTree.ParseError, ValueError):
        root = ElementTree.fromstring(content)
        for group in root.iter("Data_Files"):  # Pléiades Neo has one for each set of bands.
            names = [path.get("href") for path in group.iter("DATA_FILE_PATH")]
            if image_name in names and (indices := group.findall(".//Raster_Index")):
                indices.sort(key=lambda index: int(index.findtext("BAND_INDEX", "")))
                return [index.findtext("BAND_ID", "").strip() for index in indices]
        # Pléiades 1 and SPOT store the bands in their display order.
        channels = (f"{color}_CHANNEL" for color in ("RED", "GREEN", "BLUE", "ALPHA"))
        band_ids = (root.findtext(f".//Band_Display_Order/{channel}") for channel in channels)
        return [band_id.strip() for band_id in band_ids if band_id]
    return []
