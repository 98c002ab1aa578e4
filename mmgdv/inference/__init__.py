"""Sliding-window detection on rasters. Start reading at `pipeline.run_detection`."""
