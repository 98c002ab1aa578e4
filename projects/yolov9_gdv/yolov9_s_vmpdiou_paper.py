_base_ = ["mmgdv::yolov9_gdv/yolov9_s_vmpdiou.py#model", "_base_/recipe.py"]
