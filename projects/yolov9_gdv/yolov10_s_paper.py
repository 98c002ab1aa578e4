_base_ = ["mmgdv::baselines/yolov10_s.py#model", "_base_/recipe.py"]
