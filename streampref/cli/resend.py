"""`streampref resend`."""

import json
from typing import Any

import click

from streampref.cli.common_options import json_option
from streampref.cli.kafka_options import connection_options
from streampref.cli.model_options import config_option

_OUTCOMES = {
    "sent_before": "sent by an earlier run",
    "failed_again": "refused a second time; once the cause is mended, give --again",
    "too_large": "too large for their topic; raise its max.message.bytes, and run this again",
    "unusable": "letters that do not hold their message, as those of release 0.1 do not",
}


@click.command("resend", short_help="Send the messages in the dead letters again, each once.")
@connection_options
@click.option("--topic", "topics", metavar="NAME", multiple=True, help="As given to consume.")
@click.option("--dead-letter-topic", metavar="NAME", help="[default: <first topic>.dead-letters]")
@click.option("--group", metavar="NAME", help="Only the letters of this consumer group.")
@click.option("--reason", metavar="TEXT", default="", help="Only the letters whose reason holds this text.")
@click.option("--again", is_flag=True, help="Also those that were sent again, and refused again.")
@click.option("--dry-run", is_flag=True, help="Only count them.")
@json_option
@config_option
def command(
    reason: str, again: bool, dry_run: bool, as_json: bool, config: dict[str, Any], **flags: Any
) -> None:
    """Send each refused message back to its topic, with its key and headers.

    Mend the cause and restart the consumer first. Settings are found as by consume.
    """
    from streampref.kafka import resend
    from streampref.kafka.settings import Resending

    settings = Resending.load(config.get("kafka"), **flags | {"topics": flags["topics"] or None})
    counts = resend(
        settings.dead_letter_topic,
        settings,
        group=settings.group,
        reason=reason,
        again=again,
        dry_run=dry_run,
    )
    if as_json:
        click.echo(json.dumps({name: counts[name] for name in ("sent", *_OUTCOMES)}))
    else:
        click.echo(f"{'Would send' if dry_run else 'Sent'} {counts['sent']:,} again.")
        for name in filter(counts.get, _OUTCOMES):
            click.echo(f"Left {counts[name]:,}: {_OUTCOMES[name]}.")
    if counts["too_large"]:
        raise SystemExit(1)
