"""Compares the estimate of ``train --dry-run`` with the duration of the run.

python benchmarks/time_estimate.py DATA [CONFIG ...] [--epochs N]
"""

import argparse
import time
from tempfile import TemporaryDirectory

import mmgdv


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("configs", nargs="*", default=["yolov9_gdv_plus_s", "yolo11_s"])
    parser.add_argument("--epochs", type=int, default=10)
    args = parser.parse_args()
    options = dict(epochs=args.epochs, weights="none", cfg_options=dict(calibration=False))
    print("| Config | Estimated seconds | Measured seconds |\n|---|---|---|")
    for config in args.configs:
        with TemporaryDirectory() as directory:
            estimate = mmgdv.train(config, args.data, directory, dry_run=True, **options).estimate
            start_time = time.monotonic()
            mmgdv.train(config, args.data, directory, **options)
            seconds = time.monotonic() - start_time
        print(f"| {config} | {estimate.total_seconds:.0f} | {seconds:.0f} |", flush=True)


if __name__ == "__main__":
    main()
