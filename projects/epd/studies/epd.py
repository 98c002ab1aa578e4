# The EPD paper's Tables 4, 5, 9 and 10: trained at 1 m.
detectors = [
    "faster_rcnn_r101",
    "cascade_rcnn_r101",
    "grid_rcnn_r101",
    "libra_rcnn_r101",
    "retinanet_r101",
    "yolov3",
    "yolov4",
    "free_anchor_r101",
    "fcos_r101",
    "fsaf_r101",
]
recipe = "epd"
by = "image"
gsd = 1.0
metrics = ["AP50_area"]
conditions = [
    dict(name="test"),
    dict(name="epd_c", images="test_only"),
    dict(name="epd_c_2m", images="test_only", gsd_m=2),
    dict(name="epd_c_4m", images="test_only", gsd_m=4),
]
