# A stand-in for LSKF-YOLO, whose model is not published: YOLOv5-S with the three changes that its
# abstract names, in this project's own design.
_base_ = "yolov5_s.py"

note = "LSKF-like is mmgdv's own stand-in, and not a reproduction of LSKF-YOLO."
model = dict(
    backbone=dict(
        out_indices=(1, 2, 3, 4),
        plugins=[dict(cfg=dict(type="mmgdv.LSKFLikeBlock"), stages=(False, False, False, True))],
    ),
    neck=dict(type="mmgdv.LSKFLikeNeck"),
    bbox_head=dict(
        type="mmgdv.LSKFLikeHead",
        loss_bbox=dict(
            _delete_=True, type="mmgdv.MPDIoULoss", img_scale="auto", loss_weight="auto"
        ),
    ),
)
