"""The ``mmgdv`` logger, which prints to standard error unless the caller reconfigures it."""

import logging

from rich.console import Console

# Markup is off because messages contain users' file and class names.
console = Console(stderr=True, markup=False, highlight=False, emoji=False)


class _ConsoleHandler(logging.Handler):
    """Prints each message above the progress bar. ``RichHandler`` would wrap long paths."""

    def emit(self, record: logging.LogRecord) -> None:
        console.print(self.format(record), soft_wrap=True)


logger = logging.getLogger("mmgdv")
logger.addHandler(_ConsoleHandler())
logger.setLevel(logger.level or logging.INFO)
logger.propagate = False
