# The paper's recipe on GFTD, which it splits 7:2:1 by image.
_base_ = "yolov9_gdv_s_paper.py"

gsd_m = 1.0
split = dict(ratios=(7, 2, 1), redraw=True, by="image")
