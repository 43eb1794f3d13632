"""`--settings`: a file's values become the defaults of a command's options."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import typer

from orveil.cli import terminal
from orveil.core.errors import InputError
from orveil.formats import settings_file
from orveil.formats.sheets import suggestion

_PATHS = {"DIR", "FILE", "OUT", "SITE", "WORK"}  # as --help shows them
_MAYBE_PATHS = {"detector", "pose", "appearance", "student"}
_LIMITS = {"start", "end", "zones"}  # without which more is shown than the user meant
_Options = Mapping[str, Any]  # by their long names, without the dashes in front


def from_file(context: typer.Context, path: Path | None) -> None:
    """Keys at the top go to each command that has them. A table, such as [live], goes to one."""
    if path is None:
        return
    commands = context.find_root().command.commands  # type: ignore[attr-defined]
    options = {name: own for name, command in commands.items() if (own := _options_of(command))}
    content = settings_file.read(path)
    tables = {name: content.pop(name) for name in options if isinstance(content.get(name), dict)}
    anywhere = {key: option for own in options.values() for key, option in own.items()}
    top = _by_option(path, content, anywhere, list(options))
    by_command = {name: _by_option(path, table, options[name]) for name, table in tables.items()}
    name = str(context.command.name)
    for key in sorted(_LIMITS & top.keys() - options[name].keys()):
        terminal.warn(f"{path}: {key} is not used, since `orveil {name}` has no such option.")
    context.default_map = {
        options[name][key].name: _value(path, key, value, options[name][key], context)
        for key, value in (top | by_command.get(name, {})).items()
        if key in options[name]
    }


def _options_of(command: Any) -> _Options:
    """Empty for a command that takes no settings."""
    found = {
        flag.removeprefix("--"): option
        for option in command.params
        for flag in option.opts
        if flag.startswith("--")
    }
    return found if found.pop("settings", None) else {}


def _by_option(
    path: Path, table: dict[str, Any], options: _Options, tables: list[str] | None = None
) -> dict[str, Any]:
    values = {}
    for written, value in table.items():
        key = written.strip().casefold().replace("_", "-").lstrip("-")
        if key not in options:
            known = [*(tables or []), *options] if isinstance(value, dict) else list(options)
            raise InputError(f"{path}: there is no setting {written!r}. {suggestion(key, known)}")
        if key in values:
            raise InputError(f"{path}: {key} is set twice. Delete one.")
        values[key] = value
    return values


def _value(path: Path, key: str, value: Any, option: Any, context: typer.Context) -> Any:
    if key == "offset" and isinstance(value, dict):
        value = [f"{name}={seconds}" for name, seconds in value.items()]
    values = value if option.multiple and isinstance(value, list) else [value]
    if any(isinstance(one, dict | list) for one in values):
        raise InputError(f"{path}: {key} takes a single value.")
    typed = [_beside(path, key, settings_file.as_typed(one), option) for one in values]
    try:
        checked = option.process_value(context, typed if option.multiple else typed[0])
    except typer.BadParameter as error:
        raise InputError(f"{path}: bad {key}: {error.message}") from None
    return typed if option.multiple else checked if option.is_flag else typed[0]


def _beside(path: Path, key: str, value: str, option: Any) -> str:
    """A path counts from the file, so that it means the same wherever the command is run."""
    if not value.strip():
        raise InputError(f"{path}: {key} is empty. Give it a value, or delete the line.")
    place = path.parent / os.path.expanduser(value)  # noqa: PTH111, which fails on "~nobody"
    is_path = option.metavar in _PATHS or (key in _MAYBE_PATHS and place.exists())
    return str(place) if is_path and "://" not in value else value
