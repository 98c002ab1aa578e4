"""Labelled images: reading, validation, splitting and augmentation.

`reading` turns a directory or label file into a `labels.LabelSet` with the readers in `formats`,
`validation` checks it against the images, and `splitting` assigns them to train, val and test.
Only `dataset` and `transforms` import PyTorch.
"""
