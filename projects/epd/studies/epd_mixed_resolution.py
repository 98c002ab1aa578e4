# The EPD paper's Tables 7, 8, 11 and 12: trained on the mix of resolutions of its Table 6.
_base_ = "epd.py"

detectors = [
    dict(name=name, cfg_options={"train_dataloader.batch_size": 16 if name == "yolov3" else 4})
    for name in _base_.detectors
]
train_gsd_m = [(1.0, 23.7), (1.2, 12.4), (1.4, 8.1), (1.6, 4.4), (1.8, 3.2), (2.0, 48.2)]
_epd_c = [(1.0, 32), (1.2, 2), (1.4, 12), (1.6, 8), (1.8, 6), (2.0, 40)]
conditions = [
    dict(name="test_mixed", gsd_m=train_gsd_m),
    dict(name="epd_c_mixed", images="test_only", gsd_m=_epd_c),
    *_base_.conditions[2:],
]
