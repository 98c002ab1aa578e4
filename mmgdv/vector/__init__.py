"""Vector input and output, and coordinate reference systems. No module here imports PyTorch.

`readers` reads a `Layer` from a GIS file or a table, and `writers` defines the output formats.
"""
