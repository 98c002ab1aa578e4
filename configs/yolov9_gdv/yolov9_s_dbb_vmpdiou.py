# Adds Diverse Branch Blocks: YOLOv9-GDV without GPA.
_base_ = "yolov9_s_vmpdiou.py"

model = dict(backbone=dict(dbb=dict(sites=["rep"])), neck=dict(dbb=dict(sites=["rep"])))
