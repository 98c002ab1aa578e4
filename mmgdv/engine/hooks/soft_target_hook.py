"""Distillation from the initial weights, for whatever the labels of a fine-tuning run omit."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import torch
from mmengine.hooks import Hook
from mmengine.runner import Runner

from mmgdv.checkpoint.initial_weights import read_initial_weights
from mmgdv.checkpoint.load_model import load_initial_weights
from mmgdv.config.classes import find_shared_classes
from mmgdv.deploy.merge import merge
from mmgdv.engine.components import get_detector
from mmgdv.models.dense_heads.yolov9_head import flatten_levels
from mmgdv.models.losses.retention import Retention
from mmgdv.registry import HOOKS


@HOOKS.register_module()
class SoftTargetHook(Hook):
    """Runs the initial weights on each batch, and gives the head their outputs as a `Retention`.

    The model needs a `YOLOv9Head`, and its batches must come from `collate_crops`.

    Args:
        source: The checkpoint of the initial weights.
        absent_classes: The classes that the training images lack.
        weight: The weight of the loss that retains ``absent_classes``.
    """

    def __init__(self, source: str, absent_classes: Sequence[str] = (), weight: float = 2) -> None:
        self.source, self.absent_classes, self.weight = source, absent_classes, weight

    def before_train(self, runner: Runner) -> None:
        self._detector, classes = get_detector(runner), runner.cfg.classes
        initial, teacher = read_initial_weights(self.source, False), deepcopy(self._detector)
        load_initial_weights(teacher, initial, classes)
        self._teacher, device = merge(teacher), teacher.data_preprocessor.device
        self._is_known, self._is_absent = (
            torch.tensor([name in names for name in classes], device=device)
            for names in (find_shared_classes(classes, initial.classes), self.absent_classes)
        )

    @torch.no_grad()
    def before_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None) -> None:
        teacher, head = self._teacher, self._teacher.bbox_head
        images = teacher.data_preprocessor(data_batch, True)["inputs"]
        with runner.optim_wrapper.optim_context(teacher):
            logits, _ = head.head_module(teacher.extract_feat(images)[: head.num_levels])
        self._detector.bbox_head.retention = Retention(
            flatten_levels(logits), self._is_known, self._is_absent, self.weight
        )
