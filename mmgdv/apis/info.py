"""``mmgdv info``: the size of a model, and the metadata of its checkpoint."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from mmgdv.checkpoint.format import read_checkpoint
from mmgdv.checkpoint.metadata import ModelInfo
from mmgdv.checkpoint.work_dir import resolve_checkpoint_path
from mmgdv.config.loading import ConfigOptions, apply_options, import_modules, load_config
from mmgdv.deploy.model_info import describe_checkpoint, describe_config
from mmgdv.errors import ConfigError
from mmgdv.utils.fileio import StrPath, validate_output_paths, write_json
from mmgdv.utils.image import STRIDE_PX
from mmgdv.utils.overwrite import match_record, validate_replacement

GFLOPS_SIZE = 640
_CONFIG_SUFFIXES = ("", ".py", ".json", ".yaml", ".yml")


def info(
    config_or_model: StrPath,
    *,
    classes: int | None = None,
    size: int = GFLOPS_SIZE,
    json: StrPath | None = None,
    imports: Sequence[str] = (),
    cfg_options: ConfigOptions | None = None,
    overwrite: bool = False,
) -> ModelInfo:
    """Count a model's parameters and GFLOPs, and read its metadata. Nothing is downloaded.

    Args:
        config_or_model: A config, a checkpoint, a run's directory or a pretrained model's name.
        classes: The number of classes. Only a config accepts it.
        size: The side of the input that GFLOPs are counted on, in pixels.
        json: The path of a JSON file to write the result to.
        imports: The modules that register custom blocks.
        cfg_options: Overrides of the config, by dotted key.
        overwrite: Whether ``json`` may replace a file that is not an earlier result of `info`.
    """
    path = Path(config_or_model)
    is_checkpoint = path.suffix not in _CONFIG_SUFFIXES or resolve_checkpoint_path(path) != path
    if classes is not None and is_checkpoint:
        raise ConfigError(f"--classes is only for a config, and {path} is a checkpoint. Omit it.")
    if classes is not None and classes < 1:
        raise ConfigError(f"--classes must be above 0; got {classes}.")
    if size < STRIDE_PX or size % STRIDE_PX:
        raise ConfigError(f"--size must be a positive multiple of {STRIDE_PX}; got {size}.")
    import_modules(imports)
    checkpoint = read_checkpoint(path) if is_checkpoint else None
    if checkpoint:
        config = apply_options(checkpoint.parse_config(), cfg_options, path)
    else:
        config = load_config(config_or_model, cfg_options)
    validate_output_paths([Path(config.filename)], json)
    is_result = match_record(ModelInfo, "params_deployed", "gflops_size")
    validate_replacement(json, is_result, "--json", overwrite)

    if checkpoint:
        result = describe_checkpoint(checkpoint, config, size)
    else:
        result = describe_config(config, classes, size)
    if json is not None:
        write_json(Path(json), asdict(result))
    return result
