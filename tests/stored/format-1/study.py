detectors = ["plus.py", "gdv.py"]
rounds, epochs = 1, 70
