# The recommended model as a CPU without bfloat16 trains it, for train_vs_ultralytics.py.
_base_ = "mmgdv::yolov9_gdv/yolov9_gdv_plus_s.py"

optim_wrapper = dict(precision="float32")
