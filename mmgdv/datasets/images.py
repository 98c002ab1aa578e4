"""Decoding of labelled images. An unusable image raises ``ValueError`` with the cause."""

import io
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps

from mmgdv.raster.rescale import Decoding
from mmgdv.utils.image import PAD_VALUE, Pixels

if TYPE_CHECKING:  # GDAL is loaded only for data that needs it.
    from mmgdv.datasets.raster_images import RasterHeader

MAX_PIXELS = 100_000_000
MAX_BYTES = 1 << 30
_TOO_LARGE_MESSAGE = f"the image exceeds the limit of {MAX_PIXELS:,} pixels; cut it into tiles"
_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


class ImageInfo(NamedTuple):
    """The properties of an image file.

    Attributes:
        size: The width and height in pixels, before ``orientation`` is applied.
        orientation: The EXIF orientation, from 1 to 8, where 1 is the identity.
        header: The raster header, if GDAL decodes the image.
    """

    size: tuple[int, int]
    orientation: int
    header: RasterHeader | None = None


def read_image(file: Path, upright: bool = True, decoding: Decoding | None = None) -> Pixels:
    """Return the 8-bit pixels in BGR order, shape (height, width, 3).

    Args:
        upright: Whether to apply the EXIF orientation.
        decoding: The `Sample.decoding` that `validate_labels` chose for the image, if any.
    """
    content = file.read_bytes()
    if not (decoding or content.startswith(_TIFF_SIGNATURES)):
        return _require_8_bits(_decode_image(content, upright))
    from mmgdv.datasets.raster_images import read_raster

    rgb, valid = read_raster(file, decoding)
    _require_8_bits(rgb)
    if valid is not None:
        rgb[valid == 0] = PAD_VALUE
    if upright and (orientation := _read_tiff_orientation(content)) != 1:
        image = Image.fromarray(rgb)
        image.getexif()[ExifTags.Base.Orientation] = orientation
        rgb = np.asarray(ImageOps.exif_transpose(image))
    return np.ascontiguousarray(rgb[..., ::-1])


def inspect_image(file: Path) -> ImageInfo:
    """Return the properties of an image. It is decoded in full, to detect corrupt data."""
    if file.stat().st_size > MAX_BYTES:
        raise ValueError(_TOO_LARGE_MESSAGE)
    content = file.read_bytes()
    if content.startswith(_TIFF_SIGNATURES):
        return _inspect_raster(file)
    try:
        with Image.open(io.BytesIO(content)) as header:
            if header.width * header.height > MAX_PIXELS:
                raise ValueError(_TOO_LARGE_MESSAGE)
            # Pillow would decode a PNG to look for a tag after the pixel data.
            has_exif = "exif" in header.info
            orientation = header.getexif().get(ExifTags.Base.Orientation, 1) if has_exif else 1
    except Image.DecompressionBombError:
        raise ValueError(_TOO_LARGE_MESSAGE) from None
    except OSError, SyntaxError:
        raise ValueError("the file is corrupt, or is not an image with 1, 3 or 4 bands") from None
    if (pixels := _decode_image(content, upright=False)).dtype != np.uint8:
        return _inspect_raster(file)
    height, width, _ = pixels.shape
    return ImageInfo((width, height), orientation if orientation in range(1, 9) else 1)


def _inspect_raster(file: Path) -> ImageInfo:
    """Inspect an image with GDAL. The size is that after a TIFF's orientation tag is applied."""
    from mmgdv.datasets.raster_images import read_header, read_raster

    width, height = (header := read_header(file)).size
    if width * height > MAX_PIXELS:
        raise ValueError(_TOO_LARGE_MESSAGE)
    read_raster(file, None)
    is_transposed = _read_tiff_orientation(file.read_bytes()) >= 5
    return ImageInfo((height, width) if is_transposed else (width, height), 1, header)


def _read_tiff_orientation(content: bytes) -> int:
    """Return the orientation tag, which labelling tools apply but GDAL ignores."""
    if not content.startswith(_TIFF_SIGNATURES[:2]):
        return 1
    (tags := Image.Exif()).load_from_fp(io.BytesIO(content))
    orientation = tags.get(ExifTags.Base.Orientation, 1)
    return orientation if orientation in range(1, 9) else 1


def _decode_image(content: bytes, upright: bool) -> NDArray[Any]:
    flags = (
        cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH | (0 if upright else cv2.IMREAD_IGNORE_ORIENTATION)
    )
    pixels = cv2.imdecode(np.frombuffer(content, np.uint8), flags) if content else None
    if pixels is None:
        raise ValueError("the file is corrupt or truncated")
    return pixels


def _require_8_bits(pixels: NDArray[Any]) -> Pixels:
    if pixels.dtype != np.uint8:  # The high byte of 11-bit values would be nearly black.
        raise ValueError(f"the pixels are {pixels.dtype}, and no `decoding` scales them to 8 bits")
    return pixels.astype(np.uint8, copy=False)
