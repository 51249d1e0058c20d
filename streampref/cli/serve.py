"""`streampref serve`."""

import gc
import os
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from streampref.cli.common_options import checkpoint_options, host_option, state_option
from streampref.cli.model_options import model_options
from streampref.cli.serving import load_kernels, require_http
from streampref.core.errors import OptionError

_ONLY_FOR_LEARNING = (
    "checkpoint_seconds",
    "checkpoint_events",
    "keep",
    "settings",
    "categorical",
    "controls",
)


@click.command("serve", short_help="Answer queries over HTTP, and with --learn take events.")
@state_option
@click.option("--learn", is_flag=True, help="Also learn from POST /events, and save to the state.")
@click.option(
    "--http",
    "port",
    type=click.IntRange(0, 65535),
    default=8000,
    show_default=True,
    metavar="PORT",
    help="0 takes any free port.",
)
@host_option
@checkpoint_options
@model_options
def command(
    state: Path,
    learn: bool,
    port: int,
    host: str,
    model: dict[str, Any],
    config: dict[str, Any],
    **saving: Any,
) -> None:
    """Answer queries from a state, and follow it as it changes. The report is at /, and the routes at /docs.

    With --learn it learns the events that are posted to /events, each exactly once, and makes the state if
    there is none. Where reading needs STREAMPREF_TOKEN, posting needs STREAMPREF_WRITE_TOKEN.
    """
    require_http()
    token = os.environ.get("STREAMPREF_TOKEN")
    if learn:
        _learn(
            state, host, port, token, model, {name: one for name, one in saving.items() if one is not None}
        )
        return
    from streampref.web.service import start
    from streampref.web.sources import SavedState

    context = click.get_current_context()
    for option in context.command.params:
        if (
            option.name in _ONLY_FOR_LEARNING
            and context.get_parameter_source(option.name) is ParameterSource.COMMANDLINE
        ):
            raise OptionError(f"{option.opts[0]} needs --learn; without it the state is only read")
    source = SavedState(state)
    with start(source, host, port, token) as service:
        service.wait(each_second=source.reload)


def _learn(
    state: Path, host: str, port: int, token: str | None, model: dict[str, Any], saving: dict[str, Any]
) -> None:
    from streampref.live.receiver import Receiver
    from streampref.web.service import checked_tokens, start

    # Before the state is claimed, so that a mistake here unseats nobody.
    token, write_token = checked_tokens(host, token, os.environ.get("STREAMPREF_WRITE_TOKEN"), learns=True)
    if token and token == write_token:
        raise OptionError(
            "STREAMPREF_WRITE_TOKEN must differ from STREAMPREF_TOKEN, or every reader could write"
        )
    with Receiver(state, model, **saving) as receiver:
        load_kernels()
        with start(receiver, host, port, token, write_token=write_token):
            gc.freeze()  # a full collection of all that has been loaded would hold up queries
            receiver.run()
