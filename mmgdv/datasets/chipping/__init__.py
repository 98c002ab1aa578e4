"""Cropping labelled rasters into training tiles. `pipeline.chip_rasters` runs all the steps."""
