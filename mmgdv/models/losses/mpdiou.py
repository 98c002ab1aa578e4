"""Corner-distance box losses: MPDIoU (Ma and Xu, 2023) and the YOLOv9-GDV paper's VMPDIoU.

Both are ``1 - IoU + (d1² + d2²) / D²``, where d1 is the distance between the top-left corners and
d2 between the bottom-right corners. The paper's equation 17 misprints this: it omits the IoU and
flips a sign.
"""

from abc import ABC, abstractmethod

import torch
from mmdet.models.losses.utils import weight_reduce_loss
from mmdet.structures.bbox import bbox_overlaps
from torch import Tensor, nn

from mmgdv.errors import ConfigError
from mmgdv.registry import MODELS


class _CornerLoss(nn.Module, ABC):
    def __init__(self, reduction: str, loss_weight: float) -> None:
        super().__init__()
        self.reduction, self.loss_weight = reduction, loss_weight

    @abstractmethod
    def compute_penalty(self, squared_distance: Tensor, target: Tensor) -> Tensor:
        """Return ``(d1² + d2²) / D²`` from its numerator ``squared_distance``, shape (N,)."""

    def forward(
        self,
        pred: Tensor,
        target: Tensor,
        weight: Tensor | None = None,
        avg_factor: float | Tensor | None = None,
        reduction_override: str | None = None,
    ) -> Tensor:
        """Return the loss of xyxy boxes of shape (N, 4). ``weight`` is (N,), (N, 1) or (N, 4)."""
        pred, target = pred.float(), target.detach().float()  # Squared pixels overflow float16.
        iou = bbox_overlaps(pred, target, is_aligned=True)
        loss = 1 - iou + self.compute_penalty((pred - target).square().sum(-1), target)
        if weight is not None and weight.dim() > 1:
            weight = weight.mean(-1)
        reduction = reduction_override or self.reduction
        return self.loss_weight * weight_reduce_loss(loss, weight, reduction, avg_factor)


@MODELS.register_module()
class VMPDIoULoss(_CornerLoss):
    """The loss in which D is ``k`` times the diagonal of the ground-truth box.

    Args:
        k: The paper does not give this factor. For small shifts, √2 matches DIoU.
        log_tail: Replace a penalty P above 1 with 1 + ln P. Otherwise P grows quadratically.
        min_diagonal: The lower bound of the diagonal, in the units of the boxes. The default is one
            pixel at stride 32, because MMYOLO's heads pass boxes in strides. Use 1 for pixels.
    """

    def __init__(
        self,
        k: float = 2.0,
        log_tail: bool = False,
        min_diagonal: float = 1 / 32,
        reduction: str = "mean",
        loss_weight: float = 1.0,
    ) -> None:
        super().__init__(reduction, loss_weight)
        if k <= 0:
            raise ConfigError(f"VMPDIoULoss's `k` must be above 0; got {k}.")
        self.k, self.log_tail, self.min_diagonal = k, log_tail, min_diagonal

    def compute_penalty(self, squared_distance: Tensor, target: Tensor) -> Tensor:
        squared_diagonal = (target[..., 2:] - target[..., :2]).square().sum(-1)
        penalty = squared_distance / (self.k**2 * squared_diagonal.clamp(min=self.min_diagonal**2))
        if self.log_tail:
            return torch.where(penalty > 1, 1 + penalty.clamp(min=1).log(), penalty)
        return penalty


@MODELS.register_module()
class MPDIoULoss(_CornerLoss):
    """The loss in which D is the diagonal of ``img_scale``, the input size in the boxes' units."""

    def __init__(
        self, img_scale: tuple[float, float], reduction: str = "mean", loss_weight: float = 1.0
    ) -> None:
        super().__init__(reduction, loss_weight)
        self.img_scale = img_scale

    def compute_penalty(self, squared_distance: Tensor, target: Tensor) -> Tensor:
        return squared_distance / (self.img_scale[0] ** 2 + self.img_scale[1] ** 2)
