# The ablation of Table 3 at a size that a CPU can train: narrow, shallow networks learn from
# crops at one ground resolution, with the recommended model's optimizer and assigner.
_base_ = "gdv_ablation.py"

detectors = ["yolov9_t", "yolov9_t_gpa", "yolov9_t_dbb", "yolov9_t_vmpdiou", "yolov9_gdv_t"]
baseline = "yolov9_t"
recipe = "default"
rounds = 3
epochs = 12
metrics = ["AP50"]

_test_pipeline = [
    dict(type="mmgdv.LoadImage"),
    dict(type="mmgdv.ResizeToResolution", img_scale="auto"),
    dict(type="mmdet.Pad", size="auto", pad_val=dict(img=(114, 114, 114))),
    dict(type="LoadAnnotations", with_bbox=True),
    dict(type="mmdet.PackDetInputs"),
]
cfg_options = {
    "input_size": 512,  # 0.15 m per pixel on SRSPTD
    "model.backbone.depth": 1,
    "model.neck.depth": 1,
    "model.neck.auxiliary": False,
    "model.bbox_head.auxiliary_weight": 0.0,
    "model.bbox_head.loss_cls.loss_weight": 2.0,
    "model.train_cfg.assigner": dict(_delete_=True, type="mmgdv.CenterAssigner"),
    # The crops form one input of the test size, because GPA's output depends on the input size.
    "train_dataloader.batch_size": 16,
    "train_dataloader.collate_fn": dict(_delete_=True, type="mmgdv.collate_crops", mosaic_side=4),
    "train_dataloader.dataset.pipeline": [
        dict(type="mmgdv.LoadImage", cache_mb=2000),
        dict(type="mmgdv.CropAroundObjects", img_scale="auto", crop_px=128),
    ],
    "train_dataloader.dataset.late_pipeline": None,
    "val_dataloader.dataset.pipeline": _test_pipeline,
    "test_dataloader.dataset.pipeline": _test_pipeline,
    "train_cfg.val_interval": 6,
    "optim_wrapper.optimizer.type": "mmgdv.Muon",
    "optim_wrapper.optimizer.lr": 0.007,
}
