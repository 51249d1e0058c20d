"""`streampref consume`."""

import os
import sys
from contextlib import ExitStack
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import click

from streampref.cli.common_options import checkpoint_options, host_option
from streampref.cli.kafka_options import connection_options
from streampref.cli.model_options import model_options
from streampref.cli.serving import load_kernels, require_http
from streampref.core.errors import OptionError


@click.command("consume", short_help="Learn from Kafka, each event exactly once.")
@connection_options
@click.option("--topic", "topics", metavar="NAME", multiple=True, help="May be repeated.")
@click.option("--group", metavar="NAME", help="The consumer group. Workers beyond the shards stand by.")
@click.option(
    "--state",
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder of checkpoints, shared by the group.",
)
@click.option("--transform", metavar="MODULE:FUNCTION", help="Maps each message to none, one or more events.")
@click.option(
    "--start-from",
    metavar="TIME",
    help="Where to begin a topic that is new to the state: earliest, latest, an ISO time or Unix seconds.",
)
@click.option("--accept-gap", is_flag=True, help="Go on although a position, or the state, is lost.")
@click.option("--shards", type=int, help="Divide the users among this many models.  [default: 1]")
@click.option("--independent-shards", is_flag=True, help="Share nothing that they learn.")
@checkpoint_options
@click.option("--dead-letter-topic", metavar="NAME", help="[default: <first topic>.dead-letters]")
@click.option("--predictions-topic", metavar="NAME", help="Send each event's prediction here.")
@click.option("--catalogue-topic", metavar="NAME", help="[default with shards: <group>.catalogue]")
@click.option("--max-reject-share", type=float, help="Stop above this share of rejects.  [default: 0.95]")
@click.option("--broker-timeout", type=float, metavar="SECONDS", help="For a lost broker.  [default: 600]")
@click.option("--until-idle", type=float, metavar="SECONDS", help="Stop once nothing has come for this long.")
@click.option("--http", "port", type=click.IntRange(0, 65535), metavar="PORT", help="Also answer queries.")
@host_option
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object at the end.")
@model_options
def command(
    transform: str | None,
    port: int | None,
    host: str,
    as_json: bool,
    config: dict[str, Any],
    model: dict[str, Any],
    **flags: Any,
) -> None:
    """Predict, then learn, each event of the topics, until SIGTERM or Ctrl-C.

    Settings may also come from the [kafka] table of --config, or from STREAMPREF_KAFKA_<NAME>.
    """
    from streampref.cli.output import show_report
    from streampref.kafka import Consumer, Settings
    from streampref.report.report import Report

    unset = {name: flags[name] or None for name in ("topics", "accept_gap", "independent_shards")}
    settings = Settings.load(config.get("kafka"), **flags | unset)
    consumer = Consumer(settings, transform=_import_function(transform) if transform else None, model=model)
    with ExitStack() as stack:
        if port is not None:
            require_http()
            from streampref.web.service import start

            load_kernels()
            stack.enter_context(start(consumer, host, port, os.environ.get("STREAMPREF_TOKEN")))
        summary = consumer.run()
    show_report(Report.of_summary(summary), as_json)


def _import_function(name: str) -> Any:
    sys.path.append(str(Path.cwd()))
    try:
        function = resolve_name(name)
    except Exception as error:  # importing runs the user's module
        raise OptionError(
            f"cannot import --transform {name} ({error}). Write MODULE:FUNCTION, with the module "
            "installed or in the current folder."
        ) from error
    if not callable(function):
        raise OptionError(f"--transform {name} is not a function. Write MODULE:FUNCTION.")
    return function
