"""VGG (Simonyan and Zisserman, 2015) as the backbone of the original Faster R-CNN."""

import mmcv.cnn
from torch import Tensor

from mmgdv.registry import MODELS


@MODELS.register_module()
class VGG(mmcv.cnn.VGG):
    """Output one feature map of 512 channels at stride 16.

    Args:
        frozen_stages: The number of stages, out of five, whose parameters are frozen.
        init_cfg: Names the ImageNet weights. ``mmgdv train`` loads them, not this class.
    """

    def __init__(self, depth: int = 16, frozen_stages: int = -1, init_cfg: object = None) -> None:
        super().__init__(depth, out_indices=(4,), frozen_stages=frozen_stages, with_last_pool=False)
        self.train()  # Freezes the stages before an optimizer collects the parameters.

    def forward(self, x: Tensor) -> tuple[Tensor]:
        return (self.features(x),)
