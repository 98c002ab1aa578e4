# YOLOv8-S.
_base_ = ["mmyolo::yolov8/yolov8_s_syncbn_fast_8xb16-500e_coco.py#model", "../_base_/recipe.py"]
