"""Images without a label file, in the formats that have one label file per image."""

from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from mmgdv.datasets.file_index import IMAGE_SUFFIXES, FileIndex, is_copy
from mmgdv.datasets.labels import LabelSet, Sample, ValidationError


def add_unlabelled_images(
    labels: LabelSet, index: FileIndex, is_listed: Callable[[Path], bool] = lambda image: False
) -> None:
    """Add a sample without boxes for each unlabelled image in a directory of labelled images.

    Labelling tools write no file for an image without objects. A second label file for one image
    is recorded as an error.

    Args:
        is_listed: Returns whether an image in another directory belongs to the data set.
    """
    sources: dict[Path, Path] = {}
    for sample in labels.samples:
        if (first_source := sources.setdefault(sample.image, sample.source)) != sample.source:
            cause = f"{first_source} also labels {sample.image.name}"
            labels.errors.append(ValidationError(sample.source, cause))
    labels.samples = [sample for sample in labels.samples if sources[sample.image] == sample.source]

    invalid_stems = {error.file.stem.lower() for error in labels.errors}
    images = [
        image
        for image in index.list_files(*IMAGE_SUFFIXES)
        if image not in sources and image.stem.lower() not in invalid_stems
    ]
    labelled_by_name = defaultdict(list)
    for image in sources:
        labelled_by_name[image.name.lower()].append(image)
    copies = {
        image
        for image in images
        if any(is_copy(image, labelled) for labelled in labelled_by_name[image.name.lower()])
    }
    images = [image for image in images if image not in copies]
    labels.add_file_note(sorted(copies), "Copies of labelled images are not used")

    labelled_directories = {image.parent for image in sources}
    empty = [image for image in images if image.parent in labelled_directories or is_listed(image)]
    labels.samples += [Sample(path, path, split=index.get_directory_split(path)) for path in empty]
    unused = sorted(set(images) - set(empty))
    labels.add_file_note(unused, "Images in directories without labelled images are not used")
