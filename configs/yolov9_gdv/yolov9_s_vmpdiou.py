# Replaces the CIoU loss with VMPDIoU.
_base_ = "yolov9_s.py"

model = dict(
    bbox_head=dict(
        loss_bbox=dict(
            _delete_=True, type="mmgdv.VMPDIoULoss", k=2.0, min_diagonal=1.0, loss_weight=7.5
        )
    )
)
