"""Georeferenced, windowed raster reading. No module here imports PyTorch."""
