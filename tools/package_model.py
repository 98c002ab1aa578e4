"""Copies a run's calibrated best.pth into the package, under a name and without local paths."""

import argparse
from dataclasses import replace
from pathlib import Path

from mmgdv.checkpoint.attachments import METADATA_FILE
from mmgdv.checkpoint.format import read_checkpoint
from mmgdv.checkpoint.metadata import InferenceMetadata
from mmgdv.config.nodes import iter_nodes
from mmgdv.utils.package_data import PRETRAINED_DIRECTORY


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="a run's directory")
    parser.add_argument("name", help="the name that commands will accept, such as towers_v2")
    args = parser.parse_args()
    checkpoint = read_checkpoint(args.run)
    config = checkpoint.parse_config()
    # A run of 0 epochs only calibrates its initial weights.
    trained = (
        checkpoint if checkpoint.metadata.epochs else read_checkpoint(config.load_from)
    ).metadata
    for node in iter_nodes([config._cfg_dict]):
        for key in node.keys() & {"data_root", "data_sources", "load_from", "work_dir"}:
            del node[key]
    metadata = replace(
        InferenceMetadata.from_json(checkpoint.attachments[METADATA_FILE], args.run), name=args.name
    )
    PRETRAINED_DIRECTORY.mkdir(exist_ok=True)
    replace(
        checkpoint,
        file=PRETRAINED_DIRECTORY / f"{args.name}.pth",
        config_text=config.pretty_text,
        metadata=replace(
            checkpoint.metadata, name=args.name, data="", epochs=trained.epochs, seed=trained.seed
        ),
        attachments={**checkpoint.attachments, METADATA_FILE: metadata.to_json().encode()},
    ).write()


if __name__ == "__main__":
    main()
