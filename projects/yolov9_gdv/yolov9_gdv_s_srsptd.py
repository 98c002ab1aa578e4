# The paper's recipe on SRSPTD, which it splits 8:1:1 by image.
_base_ = "yolov9_gdv_s_paper.py"

classes = ("DT", "TT")
split = dict(ratios=(8, 1, 1), redraw=True, by="image")
