"""Label assignment by distance to the box center, for objects with imprecise box labels."""

import torch
from mmdet.structures.bbox import bbox_overlaps
from torch import Tensor

from mmgdv.models.task_modules.task_aligned_assigner import Positives, get_group_max, rank_in_group
from mmgdv.registry import TASK_UTILS

_MAX_SIGMAS = 2.5


@TASK_UTILS.register_module()
class CenterAssigner:
    """Assign a Gaussian soft target to the cells near each box's center.

    Args:
        sigma: The Gaussian's standard deviation, as a fraction of the box's width and height.
        min_sigma_px: The minimum standard deviation, so that a small box still has a positive cell.
        cells_per_box: A box is assigned to the finest level on which its longer side spans at
            most this many cells.
        topk: If set, each box keeps only this many cells, those with the highest targets.
        alpha: With ``beta``, multiplies the Gaussian by score^alpha * IoU^beta, which is the metric
            of `TaskAlignedAssigner`.
    """

    def __init__(
        self,
        sigma: float = 0.2,
        min_sigma_px: float = 4.0,
        cells_per_box: float = 8.0,
        topk: int | None = None,
        alpha: float = 0.0,
        beta: float = 0.0,
    ) -> None:
        self.topk, self.alpha, self.beta = topk, alpha, beta
        self.sigma, self.min_sigma_px = sigma, min_sigma_px
        self.cells_per_box = cells_per_box

    @torch.no_grad()
    def __call__(
        self, logits: Tensor, boxes: Tensor, priors: Tensor, ground_truth: Tensor
    ) -> Positives:
        """See `TaskAlignedAssigner` for the arguments. Column 2 of ``priors`` is the stride."""
        centers, strides = priors[:, :2], priors[:, 2]
        top_left, bottom_right = ground_truth[:, None, 2:].chunk(2, 2)
        sigmas = (self.sigma * (bottom_right - top_left)).clamp(min=self.min_sigma_px)
        offsets = (centers - (top_left + bottom_right) / 2) / sigmas
        distances = offsets.square().sum(2)  # (G, cells), in squared sigmas
        fits = (bottom_right - top_left).amax(2) <= self.cells_per_box * strides
        on_level = strides == torch.where(fits, strides, strides.max()).amin(1, keepdim=True)
        gt_index, cell = (on_level & (distances < _MAX_SIGMAS**2)).nonzero().unbind(1)
        image, label = ground_truth[gt_index, :2].long().unbind(1)
        iou = bbox_overlaps(boxes[image, cell], ground_truth[gt_index, 2:], is_aligned=True)
        alignment = logits[image, cell, label].sigmoid() ** self.alpha * iou**self.beta
        metric = torch.exp(-distances[gt_index, cell] / 2) * alignment
        target = metric / get_group_max(gt_index, metric, len(ground_truth)).clamp(min=1e-12)
        # A cell that is a candidate for several boxes is assigned to the highest target.
        keep = rank_in_group(image * len(centers) + cell, target) == 0
        if self.topk:
            keep &= rank_in_group(gt_index, target) < self.topk
        return Positives(cell[keep], gt_index[keep], target[keep])
