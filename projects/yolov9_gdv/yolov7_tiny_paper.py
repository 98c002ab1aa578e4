_base_ = ["mmgdv::baselines/yolov7_tiny.py#model", "_base_/recipe.py"]
