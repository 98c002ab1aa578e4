_base_ = ["mmgdv::baselines/yolov8_s.py#model", "_base_/recipe.py"]
