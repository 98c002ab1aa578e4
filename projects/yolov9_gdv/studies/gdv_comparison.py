# The YOLOv9-GDV paper's Table 1 on SRSPTD, and its Table 2 on GFTD.
detectors = [
    "faster_rcnn_vgg16",
    "ssd512",
    "retinanet_r101",
    "yolov4",
    "yolov5_s",
    "yolov7_tiny",
    "yolox_s",
    "tph_yolo_s",
    "yolov8_s",
    "deformable_detr",
    "gold_yolo_s",
    "lskf_like_s",
    "yolov9_s",
    "yolov10_s",
    "yolo11_s",
    "yolov9_gdv_s",
]
baseline = "yolov9_gdv_s"
recipe = "paper"
by = "image"
