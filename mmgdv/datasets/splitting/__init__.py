"""Assignment of images to the train, val and test splits.

The split rule is in `rule`, and the group splitter that it calls is in `grouping`. The splits that
a data set's own files define are read in `mmgdv.datasets.formats`.
"""
