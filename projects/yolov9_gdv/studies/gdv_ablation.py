# The YOLOv9-GDV paper's Table 3.
detectors = ["yolov9_s", "yolov9_s_gpa", "yolov9_s_dbb", "yolov9_s_vmpdiou", "yolov9_gdv_s"]
baseline = "yolov9_s"
recipe = "paper"
by = "image"
