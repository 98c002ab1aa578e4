# The baseline: YOLOv9-S with its PGI branch.
_base_ = ["../_base_/yolov9.py", "../_base_/recipe.py"]
