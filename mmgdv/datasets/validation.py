"""Validation of labels against their images."""

from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from mmgdv.datasets.images import ImageInfo, inspect_image
from mmgdv.datasets.labels import Box, LabelSet, Sample, ValidationError
from mmgdv.datasets.scene_names import infer_scene
from mmgdv.errors import DataError
from mmgdv.raster.rescale import DEFAULT_BAND_PERCENTILES
from mmgdv.utils.fileio import compute_file_digest


def assign_digests(labels: LabelSet) -> None:
    """Set `Sample.digest`. An unreadable image is left for `validate_labels` to report."""
    digests = _map_images(compute_file_digest, labels.samples)
    for sample in labels.samples:
        if not digests[sample.image].exception():
            sample.digest = digests[sample.image].result()


def validate_labels(labels: LabelSet) -> None:
    """Move invalid samples and boxes to ``labels.errors``, and convert all boxes to pixels."""
    if labels.is_validated:
        return
    infos = _map_images(inspect_image, labels.samples)
    valid_samples, reoriented_images, overhanging_images = [], [], []
    for sample in labels.samples:
        with labels.collect_errors(sample.image):
            info = infos[sample.image].result()
            _resolve_size(sample, info, labels.format)
            _validate_boxes(sample, labels)
            valid_samples.append(sample)
            if info.orientation != 1 and sample.upright:
                reoriented_images.append(sample.image)
            if any(_measure_overhang_px(box, sample.size) > 1 for box in sample.boxes):
                overhanging_images.append(sample.image)
    labels.samples, labels.is_validated = valid_samples, True
    _assign_decodings(labels, {s.image: infos[s.image].result() for s in valid_samples})
    labels.add_file_note(reoriented_images, "Boxes refer to the image after its EXIF rotation")
    labels.add_file_note(
        overhanging_images, "Boxes extend past the image's edge, and are clipped for training"
    )


def validate_selection(labels: LabelSet, samples: list[Sample], skip_bad: bool) -> None:
    """Reduce ``labels`` to the valid ``samples``. Errors of other label files are dropped."""
    unused_sources = {s.source for s in labels.samples} - {s.source for s in samples}
    labels.samples = samples
    labels.errors = [error for error in labels.errors if error.file not in unused_sources]
    validate_labels(labels)
    labels.handle_errors(skip_bad)
    if not labels.samples:
        raise DataError(
            f"{labels.path} has no valid images to evaluate. Check it with `mmgdv data check`."
        )


def _assign_decodings(labels: LabelSet, infos: dict[Path, ImageInfo]) -> None:
    """Choose the band order and the scaling of the images that GDAL decodes."""
    if not (headers := {file: info.header for file, info in infos.items() if info.header}):
        return
    from mmgdv.datasets.raster_images import choose_decodings

    scenes = {sample.image: infer_scene(sample) for sample in labels.samples}
    percentiles = labels.band_percentiles or DEFAULT_BAND_PERCENTILES
    decodings = choose_decodings(headers, scenes, percentiles)
    for sample in labels.samples:
        sample.decoding = decodings.get(sample.image)
    if scaled := [file for file, decoding in decodings.items() if decoding.scaling]:
        # The checkpoint records the percentiles, so that `detect` scales scenes in the same way.
        labels.band_percentiles = percentiles
        labels.add_file_note(scaled, "Values are scaled to 8 bits")
    reordered = [
        file for file, decoding in decodings.items() if decoding.bands[0] > decoding.bands[-1]
    ]
    labels.add_file_note(reordered, "Blue comes before red, so the bands are reordered")


def _map_images[T](
    function: Callable[[Path], T], samples: Iterable[Sample]
) -> dict[Path, Future[T]]:
    """Call ``function`` once per image file in a thread pool, and return the finished futures."""
    with ThreadPoolExecutor(8) as pool:
        return {image: pool.submit(function, image) for image in {s.image for s in samples}}


def _resolve_size(sample: Sample, info: ImageInfo, label_format: str) -> None:
    """Set ``sample.size`` and ``sample.upright``; raise ValueError if they are inconsistent."""
    upright_size = (info.size[1], info.size[0]) if info.orientation >= 5 else info.size
    has_stated_size = any(sample.size)
    if has_stated_size and sample.size not in (info.size, upright_size):
        raise ValueError(
            "the image is {} x {} px, but {} states {} x {}".format(
                *upright_size, sample.source.name, *sample.size
            )
        )
    # Tools that write YOLO or LabelMe apply the EXIF tag; those that write COCO or VOC may not.
    is_ambiguous = info.orientation != 1 and (info.size == upright_size or not has_stated_size)
    if is_ambiguous and sample.boxes and label_format in ("COCO", "VOC"):
        raise ValueError(
            f"the EXIF tag rotates or mirrors the image, and {sample.source.name} does not show "
            "whether the boxes were drawn before or after that; apply or remove the tag"
        )
    sample.size = sample.size if has_stated_size else upright_size
    sample.upright = sample.size == upright_size


def _validate_boxes(sample: Sample, labels: LabelSet) -> None:
    """Convert the boxes to pixels, and move the invalid ones to ``labels.errors``."""
    width, height = sample.size
    boxes, sample.boxes = sample.boxes, []
    for box in boxes:
        x1, y1, x2, y2 = box.xyxy
        if sample.is_normalized:
            x1, y1, x2, y2 = x1 * width, y1 * height, x2 * width, y2 * height
        visible_area = max(0, min(x2, width) - max(x1, 0)) * max(0, min(y2, height) - max(y1, 0))
        if x2 <= x1 or y2 <= y1:
            cause = "has zero or negative size"
        elif visible_area < 0.5 * (x2 - x1) * (y2 - y1):
            cause = (
                f"lies {'mostly ' if visible_area else ''}outside the {width} x {height} px image"
            )
        else:
            sample.boxes.append(box._replace(xyxy=(x1, y1, x2, y2)))
            continue
        subject = f"the {box.name} box ({x1:g}, {y1:g}, {x2:g}, {y2:g}) of {sample.image.name}"
        labels.errors.append(ValidationError(sample.source, f"{subject} {cause}"))
    sample.is_normalized = False


def _measure_overhang_px(box: Box, size: tuple[int, int]) -> float:
    x1, y1, x2, y2 = box.xyxy
    return max(-x1, -y1, x2 - size[0], y2 - size[1])
