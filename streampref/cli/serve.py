"""`streampref serve`, and what the other commands need to serve."""

import os
from importlib.util import find_spec
from pathlib import Path

import click

from streampref.core.errors import OptionError

state_option = click.option(
    "--state", required=True, type=click.Path(path_type=Path), help="The folder of `replay` or `consume`."
)
price_option = click.option(
    "--price", metavar="FEATURE", help="The unit of willingness to pay.  [default: the feature called price]"
)
host_option = click.option(
    "--host", default="127.0.0.1", show_default=True, help="Any but loopback needs STREAMPREF_TOKEN."
)


def require_http() -> None:
    needed = ("fastapi", "fastapi_swagger", "uvicorn", "prometheus_client")
    if missing := [name for name in needed if not find_spec(name)]:
        raise OptionError(
            f"the HTTP service needs {', '.join(missing)}. Install the http extra with: "
            "pip install 'streampref[http]' (in a checkout: pip install '.[http]')"
        )


@click.command("serve", short_help="Answer queries over HTTP from a saved state.")
@state_option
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
def command(state: Path, port: int, host: str) -> None:
    """Answer queries from the newest checkpoint of each shard, and switch to newer ones as they appear.

    The report is at /, and the routes are described at /docs.
    """
    require_http()
    from streampref.web.service import start
    from streampref.web.sources import SavedState

    source = SavedState(state)
    with start(source, host, port, os.environ.get("STREAMPREF_TOKEN")) as service:
        service.wait(each_second=source.reload)
