_base_ = ["mmgdv::baselines/yolo11_s.py#model", "_base_/recipe.py"]
