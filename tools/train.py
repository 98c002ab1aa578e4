"""``mmgdv train``, with the flags of MMDetection's script of this name."""

from mmgdv.cli.mmdet_style import train_main

if __name__ == "__main__":
    raise SystemExit(train_main())
