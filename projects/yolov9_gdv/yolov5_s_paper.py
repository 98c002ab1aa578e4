_base_ = ["mmgdv::baselines/yolov5_s.py#model", "_base_/recipe.py"]
