"""The MMEngine dataset for samples of any label format."""

import pickle
import random
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.dataset import BaseDataset, Compose

from mmgdv.datasets.classes import match_classes, rename_classes
from mmgdv.datasets.hard_negatives import HardNegatives
from mmgdv.datasets.labels import Sample
from mmgdv.datasets.reading import read_sources
from mmgdv.datasets.resolutions import apply_gsd
from mmgdv.datasets.split_files import LabelFiles, read_label_files, select_listed_samples
from mmgdv.datasets.splitting.rule import SplitRule, make_training_splits
from mmgdv.datasets.validation import assign_digests, validate_labels
from mmgdv.errors import DataError
from mmgdv.registry import DATASETS

Pipeline = Sequence[dict[str, Any]]
_samples_by_split: ContextVar[Mapping[str, Sequence[Sample]]] = ContextVar("samples_by_split")


@contextmanager
def use_samples(splits: Mapping[str, Sequence[Sample]]) -> Iterator[None]:
    """Let the datasets built in this context use ``splits``, instead of reading them again."""
    with _samples_by_split.set(splits):
        yield


@DATASETS.register_module()
class LabelledImages(BaseDataset):
    """One split of a dataset directory or label file.

    After `set_stage`, an item's augmentation depends only on ``seed``, the epoch and the item's
    index, so a run is identical with any number of workers, and after resuming.

    Args:
        data_root: The directory or label file.
        split: ``train``, ``val`` or ``test``.
        split_rule: The arguments of `SplitRule`.
        split_file: A run's ``split.json``, which replaces ``split_rule``.
        late_pipeline: The pipeline for the end of a run, which `set_stage` switches to.
        samples: The samples of the split. By default they are read from ``data_root``.
        data_sources: All the directories or label files, if there are several.
        label_files: One label file for each split, which replace ``data_root``.
        class_map: Pairs of a class name in the labels and its replacement.
        gsd_m: The resolution of the images, as for ``--gsd``.
        skip_bad: Whether to skip invalid boxes and images instead of raising an error.
        options: The arguments of MMEngine's ``BaseDataset``.
    """

    def __init__(
        self,
        data_root: str = "",
        split: str = "train",
        split_rule: dict[str, Any] | None = None,
        seed: int = 0,
        late_pipeline: Pipeline | None = None,
        samples: Sequence[Sample] | None = None,
        data_sources: Sequence[str] = (),
        class_map: Sequence[tuple[str, str]] = (),
        split_file: str | None = None,
        label_files: LabelFiles | None = None,
        gsd_m: float | None = None,
        skip_bad: bool = False,
        **options: Any,
    ) -> None:
        self.split, self.split_rule, self.seed = split, SplitRule(**split_rule or {}), seed
        self.late_pipeline = Compose(late_pipeline) if late_pipeline else None
        self._samples = _samples_by_split.get({}).get(split) if samples is None else samples
        self.data_sources, self.class_map = data_sources, dict(class_map)
        self.split_file, self.label_files = split_file, label_files
        self.gsd_m, self.skip_bad = gsd_m, skip_bad
        self._hard_negatives: HardNegatives | None = None
        # The arguments of `set_stage`, in shared memory so that running workers see them.
        self._stage = torch.tensor([-1, 0]).share_memory_()
        super().__init__(data_root=data_root, **options)

    def __getitem__(self, idx: int) -> Any:
        # MMEngine retries with a random index if a pipeline returns None, which must not reseed.
        if (epoch := int(self._stage[0])) >= 0:
            np.random.seed((self.seed, epoch, idx))
            random.seed(np.random.random())
        return super().__getitem__(idx)

    def enable_hard_negatives(self) -> HardNegatives:
        """Draw some items from the returned hard negatives. Call it before the workers start."""
        self._hard_negatives = self._hard_negatives or HardNegatives(len(self))
        return self._hard_negatives

    def state_dict(self) -> dict[str, Any]:
        return self._hard_negatives.state_dict() if self._hard_negatives else {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if "hard_negatives" in state:
            self.enable_hard_negatives().load_state_dict(state)

    def set_stage(self, epoch: int, is_switched: bool) -> None:
        """Set the epoch that seeds the augmentation, and whether ``late_pipeline`` is used."""
        self._stage.copy_(torch.tensor([epoch, is_switched]))

    def _serialize_data(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the pickled items and their end offsets, without MMEngine's slow gc.collect()."""
        items = [np.frombuffer(pickle.dumps(item), np.uint8) for item in self.data_list]
        self.data_list.clear()
        return np.concatenate(items), np.cumsum([len(item) for item in items])

    def load_data_list(self) -> list[dict[str, Any]]:
        samples = self._read_samples() if self._samples is None else self._samples
        self._samples = None  # Workers use MMEngine's serialized copy instead.
        class_indices = {name: label for label, name in enumerate(self._metainfo["classes"])}
        return [
            self._build_data_info(index, sample, class_indices)
            for index, sample in enumerate(samples)
        ]

    def prepare_data(self, idx: int) -> Any:
        if self.test_mode:
            return self.pipeline(self.get_data_info(idx))
        epoch, is_switched = self._stage.tolist()
        negative = self._hard_negatives.draw_sample(epoch) if self._hard_negatives else None
        idx, focus_xy = negative or (idx, None)
        pipeline = (is_switched and self.late_pipeline) or self.pipeline
        # Mosaic draws its other images from "dataset".
        return pipeline({**self.get_data_info(idx), "dataset": self, "focus_xy": focus_xy})

    def _read_samples(self) -> list[Sample]:
        if self.label_files:
            labels = read_label_files(self.label_files)
        else:
            labels = read_sources(self.data_sources or self.data_root)
        assign_digests(labels)
        validate_labels(labels)
        labels.handle_errors(self.skip_bad)
        rename_classes(labels, self.class_map)
        apply_gsd(labels, self.gsd_m)
        match_classes(labels, self._metainfo.setdefault("classes", labels.classes), "the config")
        if self.split_file:
            samples = select_listed_samples(labels, Path(self.split_file), self.split)
        else:
            splits, _ = make_training_splits(labels, self.split_rule, self.seed)
            samples = splits.get(self.split, [])
        if not samples:
            raise DataError(f"{labels.path} has no {self.split} images. Choose another `split`.")
        return samples

    def _build_data_info(
        self, index: int, sample: Sample, class_indices: dict[str, int]
    ) -> dict[str, Any]:
        width, height = sample.size
        instances = [
            dict(
                bbox=list(box.xyxy)
                if self.test_mode
                else np.clip(box.xyxy, 0, (width, height) * 2).tolist(),
                bbox_label=class_indices[box.name],
                ignore_flag=int(box.difficult or box.crowd),
                iscrowd=box.crowd,
            )
            for box in sample.boxes
        ]
        return dict(
            img_id=index,
            img_path=str(sample.image),
            width=width,
            height=height,
            upright=sample.upright,
            degradation=sample.degradation,
            decoding=sample.decoding,
            gsd_m=sample.gsd_m,
            instances=instances,
            hard_negatives=sample.hard_negatives,
            is_partial=sample.is_partial,
        )
