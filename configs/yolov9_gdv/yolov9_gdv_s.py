# YOLOv9-GDV: GPA, DBB and VMPDIoU.
_base_ = "yolov9_s_dbb_vmpdiou.py"

model = dict(neck=dict(attention=dict(type="mmgdv.GPA")))
