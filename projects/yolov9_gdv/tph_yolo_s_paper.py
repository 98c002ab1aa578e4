_base_ = ["mmgdv::baselines/tph_yolo_s.py#model", "_base_/recipe.py"]
