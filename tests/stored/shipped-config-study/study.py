detectors = ["yolov9_gdv_plus_s", "inheriting.py"]
rounds, epochs = 1, 2
cfg_options = {
    "model.backbone.widths": (8, 16, 16, 16, 16),
    "model.neck.in_channels": (16, 16, 16),
    "model.neck.out_channels": 16,
    "model.bbox_head.head_module.in_channels": (16, 16),
    "train_dataloader.num_workers": 0,
    "val_dataloader.num_workers": 0,
    "test_dataloader.num_workers": 0,
}
