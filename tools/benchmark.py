"""``mmgdv benchmark``, beside MMDetection's other scripts."""

import sys

from mmgdv.cli import main

if __name__ == "__main__":
    sys.argv.insert(1, "benchmark")
    raise SystemExit(main())
