"""``mmgdv test``, with the flags of MMDetection's script of this name."""

from mmgdv.cli.mmdet_style import run_test_tool

if __name__ == "__main__":
    raise SystemExit(run_test_tool())
