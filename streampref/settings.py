"""Settings come in sections. Flags win over the environment, and the environment over a TOML file."""

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from streampref.core.errors import OptionError

_SECTIONS = ("choices", "ratings", "recommender", "kafka")


def read_config(path: Path) -> dict[str, dict[str, Any]]:
    """The file's table for each section that it has."""
    try:
        config = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise OptionError(f"{path} is not a TOML file: {error}") from None
    for name, table in config.items():
        if name not in _SECTIONS or not isinstance(table, dict):
            tables = ", ".join(f"[{section}]" for section in _SECTIONS)
            raise OptionError(f"{path}: {name!r} is not one of the tables {tables}")
    return config


def variable(section: str, name: str = "") -> str:
    """A setting's name in the environment."""
    return f"STREAMPREF_{section}_{name}".upper()


def load_section(section: str, table: Mapping[str, Any] | None, flags: Mapping[str, Any]) -> dict[str, Any]:
    """The values as they were given. An empty variable, or a flag that is None, sets nothing."""
    prefix = variable(section)
    environment = {
        name.removeprefix(prefix).lower(): text
        for name, text in os.environ.items()
        if name.startswith(prefix) and text
    }
    return {**(table or {}), **environment, **{name: one for name, one in flags.items() if one is not None}}
