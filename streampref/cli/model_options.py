"""The options of every command that builds a model."""

from collections.abc import Callable, Iterable
from functools import wraps
from pathlib import Path
from typing import Any

import click

from streampref.core.errors import OptionError
from streampref.settings import load_section, read_config

_NAME_LISTS = ("categorical", "controls")
_WORDS = {"none": None, "true": True, "false": False}


config_option = click.option(
    "--config",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    envvar="STREAMPREF_CONFIG",
    callback=lambda _context, _option, path: read_config(path) if path else {},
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
        flags = _by_model([*settings, *lists])
        given = {name: load_section(name, config.get(name), flags[name]) for name in flags}
        model = {name: {key: _value(key, one) for key, one in given[name].items()} for name in given}
        return command(*args, config=config, model=model, **kwargs)

    return with_model


def _by_model(settings: Iterable[str]) -> dict[str, dict[str, str]]:
    """A name without a model goes to each model that has it."""
    from streampref.learner.options import MODELS, option_names

    flags: dict[str, dict[str, str]] = {model: {} for model in MODELS}
    for setting in settings:
        key, equals, text = setting.partition("=")
        if not equals:
            raise OptionError(f"--set takes NAME=VALUE, such as window=none, not {setting!r}")
        prefix, _, name = key.strip().replace("-", "_").rpartition(".")
        models = [model for model in MODELS if prefix in ("", model) and name in option_names(model)]
        if not models:
            known = ", ".join(f"{model}.{name}" for model in MODELS for name in option_names(model))
            raise OptionError(f"there is no model option {key!r}; choose from {known}")
        for model in models:
            flags[model][name] = text
    return flags


def _value(name: str, given: Any) -> Any:
    """What a text stands for. The estimators check it."""
    if not isinstance(given, str):
        return given
    text = given.strip()
    if name in _NAME_LISTS:
        return [part.strip() for part in text.split(",") if part.strip()] or None
    if name == "kinds":
        pairs = [part.rpartition(":") for part in text.split(",") if part.strip()]
        return {kind.strip(): _value("", worth) for kind, _, worth in pairs}
    try:
        number = float(text)
    except ValueError:
        return _WORDS.get(text.lower(), text)
    return int(text) if text.isdecimal() else int(number) if number.is_integer() else number
