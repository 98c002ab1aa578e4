# A detector with few, narrow layers. The tests of studies build, save and load it dozens of times.
_base_ = "mmgdv::yolov9_gdv/yolov9_gdv_plus_s.py"

model = dict(
    backbone=dict(widths=(8, 16, 16, 16, 16)),
    neck=dict(in_channels=(16, 16, 16), out_channels=16),
    bbox_head=dict(head_module=dict(in_channels=(16, 16))),
)
train_dataloader = dict(num_workers=0)
val_dataloader = dict(num_workers=0)
test_dataloader = dict(num_workers=0)
