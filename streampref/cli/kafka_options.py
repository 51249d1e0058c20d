"""The options with which a command reaches Kafka."""

from collections.abc import Callable
from typing import Any

import click


def _named_values(context: click.Context, option: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    if not all("=" in pair for pair in pairs):
        raise click.BadParameter("write NAME=VALUE, as in security_protocol=SASL_SSL")
    return dict(pair.split("=", 1) for pair in pairs)


def connection_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds `bootstrap_servers` and `client`, which `streampref.kafka.Connection.load` takes."""
    servers = click.option("--bootstrap-servers", metavar="HOST:PORT", help="Brokers, separated by commas.")
    client = click.option(
        "--client",
        metavar="NAME=VALUE",
        multiple=True,
        callback=_named_values,
        help="A setting of kafka-python. Give secrets in the environment, as STREAMPREF_CLIENT_<NAME>.",
    )
    return servers(client(command))
