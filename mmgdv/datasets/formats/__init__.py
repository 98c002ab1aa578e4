"""Readers of label files and split lists, which add samples, classes and errors to a `LabelSet`.

To add a label format, write a module like `voc`, and add a row to `table.FORMATS`.
"""
