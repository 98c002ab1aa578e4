_base_ = "mmgdv::yolov9_gdv/yolov9_gdv_plus_s.py"
reference_lr = 0.003
