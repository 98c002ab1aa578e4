# Two small detectors and two short rounds, to see on any data what a study gives.
detectors = ["yolov9_t", "yolov9_gdv_t"]
rounds = 2
minutes = 1
