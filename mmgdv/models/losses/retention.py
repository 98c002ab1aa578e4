"""Targets and a loss that retain the initial model's outputs where the labels state nothing."""

from typing import NamedTuple

from torch import Tensor
from torch.nn import functional as F

from mmgdv.datasets.transforms.label_masks import LabelState


class Retention(NamedTuple):
    """The initial model's outputs for one batch.

    Attributes:
        logits: Its class logits, shape (N, cells, classes).
        is_known: Whether it has each class, shape (classes,).
        is_absent: Whether each class is known, but absent from the training images.
        weight: The weight of `compute_loss`.
    """

    logits: Tensor
    is_known: Tensor
    is_absent: Tensor
    weight: float

    def compute_targets(self, states: Tensor) -> Tensor:
        """Return the targets for cells without an object, whose ``states`` are (N, cells, 1).

        A target of 0 would unlearn a missed tower or an absent class, and no loss at all would let
        false positives spread. Their target is therefore the initial score.
        """
        is_retained = (states == LabelState.UNLABELLED) & self.is_known | self.is_absent
        return self.logits.sigmoid() * is_retained

    def compute_loss(self, logits: Tensor) -> Tensor:
        """Return the mean squared change of the absent classes' logits, summed over the images.

        Their scores are near 0 on nearly every cell, where the cross-entropy has no gradient.
        """
        errors = F.mse_loss(logits, self.logits, reduction="none") * self.is_absent
        return self.weight * errors.mean(1).sum()
