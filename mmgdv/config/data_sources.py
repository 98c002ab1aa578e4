"""Reads the dataset that a command's arguments or its config name."""

from mmengine.config import Config

from mmgdv.config.upstream_data import get_label_files
from mmgdv.datasets.labels import LabelSet
from mmgdv.datasets.reading import read_sources
from mmgdv.datasets.sources import DataPaths
from mmgdv.datasets.split_files import read_label_files
from mmgdv.datasets.validation import assign_digests
from mmgdv.errors import DataError


def load_labels(data: DataPaths | LabelSet | None, config: Config, split: str = "") -> LabelSet:
    """Read ``data``, or else the config's dataset, and record its sources in ``config``.

    The images have digests but are not validated. The caller must call `rename_classes`.

    Args:
        split: If the config names one label file for each split, the only split to read.
    """
    stored_files, sources = config.pop("label_files", None), config.pop("data_sources", None)
    if isinstance(data, LabelSet):  # A study passes labels that it has read already.
        return data
    if data is None and (files := stored_files or get_label_files(config)):
        config.label_files = files  # The resolved config no longer has the upstream datasets.
        labels = read_label_files({split: files[split]} if split in files else files)
    elif (paths := data or config.get("data_root")) is not None:
        # A run's data_root is the first of its data_sources, unless an option has replaced it.
        labels = read_sources(sources if not data and sources and sources[0] == paths else paths)
        if labels.other_paths:
            config.data_sources = list(map(str, labels.paths))
    else:
        raise DataError("No dataset is specified. Pass --data with a directory or a label file.")
    assign_digests(labels)
    return labels
