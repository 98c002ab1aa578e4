"""The size, GFLOPs and time per image of each comparison detector, for two classes at 640 px.

The time is of the deployed network in float32, on one image, without the last decoding and NMS,
whose cost depends on what a trained model finds.
"""

import argparse
import statistics
import timeit

from measure import describe_machine

import mmgdv
from mmgdv.apis.info import GFLOPS_SIZE
from mmgdv.compat.upstream_warnings import suppress_upstream_warnings
from mmgdv.config.loading import load_config
from mmgdv.config.model_builder import build_model, run_dummy_forward
from mmgdv.deploy.merge import merge
from mmgdv.utils.hardware import disable_malloc_trimming
from mmgdv.utils.package_data import BASELINE_NAMES


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("detectors", nargs="*", default=["yolov9_gdv_s", *BASELINE_NAMES])
    disable_malloc_trimming()
    print(describe_machine())
    print("\n| Detector | Trained | Deployed | GFLOPs | ms |\n|---|---|---|---|---|")
    for name in parser.parse_args().detectors:
        info = mmgdv.info(name, classes=2)
        with suppress_upstream_warnings():
            model = merge(build_model(load_config(name), 2, GFLOPS_SIZE))
            times = timeit.repeat(
                lambda m=model: run_dummy_forward(m, GFLOPS_SIZE), number=1, repeat=7
            )
        sizes = f"{info.params / 1e6:.2f} | {info.params_deployed / 1e6:.2f} | {info.gflops:.1f}"
        print(f"| `{name}` | {sizes} | {1000 * statistics.median(times[2:]):,.0f} |", flush=True)


if __name__ == "__main__":
    main()
