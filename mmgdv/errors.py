"""Errors that a user can correct. Each message names the file, the cause and the remedy."""


class MMGDVError(Exception):
    """The base class. The command line prints its message without a traceback."""


class DataError(MMGDVError):
    """Training labels or images are invalid."""


class ConfigError(MMGDVError):
    """A config or an option is invalid."""


class CheckpointError(MMGDVError):
    """A checkpoint is unreadable, unsafe, or does not match the model."""


class OutputError(MMGDVError):
    """An output cannot be written, or would replace a user's file."""


class RasterError(MMGDVError):
    """A raster is unreadable, or unsuitable for the model."""


class VectorError(MMGDVError):
    """A vector layer, a table of coordinates or a CRS is invalid."""
