"""Conversion of the ``--slurm`` options to the parameters of ``submitit.SlurmExecutor``."""

import re
import shlex
from collections.abc import Mapping
from typing import Any

import submitit

from mmgdv.errors import ConfigError

# submitit computes with these values. It writes every other value to the batch script as text.
_INTEGER_KEYS = ("array_parallelism", "nodes", "ntasks_per_node", "signal_delay_s")
_BOOLEAN_KEYS = ("stderr_to_stdout", "use_srun")
_LIST_KEYS = ("setup", "teardown", "srun_args")
_RESERVED_KEYS = ("array", "error", "open_mode", "output", "signal", "wrap")
_TIME_PATTERN = re.compile(r"(?:([0-9]{1,5})-)?([0-9]{1,7}(?::[0-9]{1,2}){0,2})")


def convert_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Convert options whose values are typed text or Python objects.

    A key that submitit does not define is passed to sbatch as a long option.
    """
    parameters: dict[str, Any] = {}
    for name, value in options.items():
        key = name.replace("-", "_")
        if not re.fullmatch(r"[a-z]\w*", key, re.ASCII):
            raise ConfigError(f"--slurm takes KEY=VALUE pairs, as in partition=gpu; got {name!r}.")
        if key in _RESERVED_KEYS:
            raise ConfigError(f"`{name}` cannot be set in --slurm, because mmgdv sets it.")
        if (value := _convert_value(key, value)) is not None:
            parameters[key] = value
    unknown_keys = parameters.keys() - submitit.SlurmExecutor._valid_parameters()
    additional = {key: parameters.pop(key) for key in unknown_keys}
    parameters["additional_parameters"] = additional | parameters.get("additional_parameters", {})
    return parameters


def parse_minutes(text: str) -> int | None:
    """Convert a duration in any of Slurm's formats to whole minutes, or return None."""
    if not (match := _TIME_PATTERN.fullmatch(text)):
        return None
    fields = [int(field) for field in match[2].split(":")]
    if not match[1] and len(fields) < 3:  # Without days, M and M:S start at the minutes.
        fields.insert(0, 0)
    hours, minutes, seconds = (*fields, 0, 0)[:3]
    return (24 * int(match[1] or 0) + hours) * 60 + minutes + (seconds + 59) // 60


def _convert_value(key: str, value: Any) -> Any:
    """Return the value for submitit, or None to omit the option."""
    if value is None or (key == "additional_parameters" and isinstance(value, dict)):
        return value
    if key in _LIST_KEYS:
        return _split_list(key, value) if isinstance(value, str) else list(value)
    text = ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    flag = {"true": True, "false": False}.get(text.lower())
    if key == "time":
        converted, expected = parse_minutes(text) or None, "minutes, H:MM:SS or D-HH:MM"
    elif key in _INTEGER_KEYS:
        is_valid = re.fullmatch(r"[1-9][0-9]{0,8}", text)
        converted, expected = int(text) if is_valid else None, "a positive integer"
    elif key in _BOOLEAN_KEYS:
        converted, expected = flag, "true or false"
    elif key == "additional_parameters":
        converted, expected = None, "a dict; on the command line, pass each option as KEY=VALUE"
    elif flag is not None:  # An sbatch option without a value, such as --exclusive.
        return flag or None
    elif text and text.isprintable():  # A line break would end the #SBATCH comment.
        return text
    else:
        converted, expected = None, "one line of text"
    if converted is None:
        raise ConfigError(f"`{key}` in --slurm must be {expected}; got {value!r}.")
    return converted


def _split_list(key: str, text: str) -> list[str]:
    """Split ``[a,b]`` at its commas. Other text is one shell command, or the arguments of srun."""
    if match := re.fullmatch(r"\[(\S.*)\]", text):
        return match[1].split(",")
    try:
        return shlex.split(text) if key == "srun_args" else [text]
    except ValueError as error:
        raise ConfigError(f"`{key}` in --slurm cannot be parsed: {error}; got {text!r}.") from error
