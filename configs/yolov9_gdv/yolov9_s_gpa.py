# Adds Global Pyramid Attention after SPPELAN.
_base_ = "yolov9_s.py"

model = dict(neck=dict(attention=dict(type="mmgdv.GPA")))
