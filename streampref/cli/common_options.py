"""The single options that several commands have."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
report_option = click.option(
    "--report", type=click.Path(dir_okay=False, path_type=Path), help="Write an HTML report."
)
state_option = click.option(
    "--state", required=True, type=click.Path(path_type=Path), help="The folder of checkpoints."
)
price_option = click.option(
    "--price", metavar="FEATURE", help="The unit of willingness to pay.  [default: the feature called price]"
)
host_option = click.option(
    "--host", default="127.0.0.1", show_default=True, help="Any but loopback needs STREAMPREF_TOKEN."
)
keep_option = click.option(
    "--keep",
    metavar="N,AGE,...",
    help="Keep the last N checkpoints, and two for each age.  [default: as before, or 3,1h,1d]",
)


def checkpoint_options(command: Callable[..., Any]) -> Callable[..., Any]:
    seconds = click.option(
        "--checkpoint-seconds", type=float, metavar="SECONDS", help="Save this often.  [default: 60]"
    )
    events = click.option(
        "--checkpoint-events", type=int, help="Or after this many events.  [default: 5000000]"
    )
    return seconds(events(keep_option(command)))
