"""The options of every command that builds a model. Flags win over the environment, and that over a file."""

import os
import tomllib
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click

from streampref.core.errors import OptionError

_MODELS = ("choices", "ratings")
_NAME_LISTS = ("categorical", "controls")
_WORDS = {"none": None, "true": True, "false": False}


def _read_config(_context: click.Context, _option: click.Parameter, path: Path | None) -> dict[str, Any]:
    try:
        config = tomllib.loads(path.read_text(encoding="utf-8-sig")) if path else {}
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise OptionError(f"{path} is not a TOML file: {error}") from None
    for name, table in config.items():
        if name not in (*_MODELS, "kafka") or not isinstance(table, dict):
            raise OptionError(f"{path}: {name!r} is not one of the tables [choices], [ratings] and [kafka]")
    return config


config_option = click.option(
    "--config",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    envvar="STREAMPREF_CONFIG",
    callback=_read_config,
    help="A TOML file of settings.",
)


def model_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Pass the command `config`, the whole TOML file, and `model`, for `Learner.from_options`."""

    @config_option
    @click.option(
        "--set",
        "settings",
        multiple=True,
        metavar="NAME=VALUE",
        help="A model option, such as window=none or ratings.order=3. May be repeated.",
    )
    @click.option("--categorical", metavar="NAMES", help="Features whose numbers are only labels.")
    @click.option("--controls", metavar="NAMES", help="Features that are fitted but left out of rankings.")
    @wraps(command)
    def with_model(*args: Any, config: dict[str, Any], settings: tuple[str, ...], **kwargs: Any) -> Any:
        lists = [f"{name}={names}" for name in _NAME_LISTS if (names := kwargs.pop(name)) is not None]
        model = {name: _from_table(config, name) for name in _MODELS}
        for setting in [*_from_environment(), *settings, *lists]:
            _apply(setting, model)
        return command(*args, config=config, model=model, **kwargs)

    return with_model


def _from_table(tables: dict[str, Any], model: str) -> dict[str, Any]:
    table = tables.get(model, {})
    return {name: _value(name, value) if isinstance(value, str) else value for name, value in table.items()}


def _from_environment() -> list[str]:
    return [
        f"{model}.{name.removeprefix(prefix).lower()}={value}"
        for model in _MODELS
        for name, value in os.environ.items()
        if name.startswith(prefix := f"STREAMPREF_{model.upper()}_")
    ]


def _apply(setting: str, options: dict[str, dict[str, Any]]) -> None:
    """A name without a model goes to each model that has it."""
    from streampref.learner.options import option_names

    key, equals, text = setting.partition("=")
    if not equals:
        raise OptionError(f"--set takes NAME=VALUE, such as window=none, not {setting!r}")
    prefix, _, name = key.strip().replace("-", "_").rpartition(".")
    models = [model for model in _MODELS if prefix in ("", model) and name in option_names(model)]
    if not models:
        known = ", ".join(f"{model}.{name}" for model in _MODELS for name in option_names(model))
        raise OptionError(f"there is no model option {key!r}; choose from {known}")
    for model in models:
        options[model][name] = _value(name, text.strip())


def _value(name: str, text: str) -> Any:
    if name in _NAME_LISTS:
        return [part.strip() for part in text.split(",") if part.strip()] or None
    try:
        number = float(text)
    except ValueError:
        return _WORDS.get(text.lower(), text)
    return int(text) if text.isdecimal() else int(number) if number.is_integer() else number
