# Makes each RepConvN a Diverse Branch Block.
_base_ = "yolov9_s.py"

model = dict(backbone=dict(dbb=dict(sites=["rep"])), neck=dict(dbb=dict(sites=["rep"])))
