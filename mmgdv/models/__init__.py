"""The modules of YOLOv9 and YOLOv9-GDV. A config selects each with ``type="mmgdv.<Name>"``."""

from mmgdv.models.attention.gpa import GPA
from mmgdv.models.backbones.gelan import YOLOv9Backbone
from mmgdv.models.backbones.residual import ResidualBackbone
from mmgdv.models.dense_heads.head_modules import LightHeadModule, YOLOv9HeadModule
from mmgdv.models.dense_heads.yolov9_head import YOLOv9Head
from mmgdv.models.layers.dbb import DiverseBranchBlock
from mmgdv.models.losses.mpdiou import MPDIoULoss, VMPDIoULoss
from mmgdv.models.necks.top_down import TopDownNeck
from mmgdv.models.necks.yolov9 import YOLOv9Neck
from mmgdv.models.task_modules.anchors import fit_anchors
from mmgdv.models.task_modules.center_assigner import CenterAssigner
from mmgdv.models.task_modules.task_aligned_assigner import TaskAlignedAssigner

__all__ = [
    "GPA",
    "CenterAssigner",
    "DiverseBranchBlock",
    "LightHeadModule",
    "MPDIoULoss",
    "ResidualBackbone",
    "TaskAlignedAssigner",
    "TopDownNeck",
    "VMPDIoULoss",
    "YOLOv9Backbone",
    "YOLOv9Head",
    "YOLOv9HeadModule",
    "YOLOv9Neck",
    "fit_anchors",
]
