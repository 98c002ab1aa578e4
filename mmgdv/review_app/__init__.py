"""The web app of ``mmgdv review``. Its page, scripts and styles are in ``static``."""
