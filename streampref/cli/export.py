"""`streampref export`."""

import json
import logging
from pathlib import Path

import click

from streampref.cli.common_options import price_option, state_option

log = logging.getLogger(__name__)


@click.command("export", short_help="Write a saved state's findings as CSV tables.")
@state_option
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="FOLDER",
    help="An earlier export in it is replaced.",
)
@click.option("--user", metavar="ID", help="Instead, give all that is held about one person, as JSON.")
@click.option(
    "--top",
    type=click.IntRange(0, 10_000),
    default=10,
    show_default=True,
    metavar="N",
    help="Recommendations for each user. 0 leaves them out.",
)
@price_option
@click.option("--verbatim", is_flag=True, help="For programs: do not guard text against a spreadsheet.")
def command(
    state: Path, out: Path | None, user: str | None, top: int, price: str | None, verbatim: bool
) -> None:
    """Write the leaderboard, the survey findings, the segments, and each user's worths and recommendations.

    The state is not changed. A table for which it has no figures is left out.
    """
    if user is not None:
        return _export_user(state, user, out)
    if out is None:
        raise click.UsageError("give --out FOLDER for the tables, or --user ID for one person's data")
    from streampref.report.saved import saved_report
    from streampref.report.spreadsheets import spooled, write_folder
    from streampref.report.tables import about, recommendations_of, tables_of
    from streampref.report.terminal import printable
    from streampref.snapshot import StateFolder

    checkpoints = StateFolder(state).read()
    learners = [checkpoint.learner for checkpoint in checkpoints]
    # Before the findings refresh the models, so that the lists are those that `serve` gives.
    with spooled(recommendations_of(learners, top), out) as recommendations:
        report = saved_report(checkpoints, price=price)
        if why := report.findings.survey.why_no_price:
            log.warning("there is no willingness to pay: %s", why)
        for name in write_folder(out, tables_of(report, learners, recommendations), about(report), verbatim):
            click.echo(printable(out / name))
    return None


def _export_user(state: Path, user: str, out: Path | None) -> None:
    from streampref.learner.user_export import add_strays
    from streampref.report.saved import add_posted
    from streampref.report.terminal import printable
    from streampref.snapshot import StateFolder

    checkpoints = (folder := StateFolder(state)).read()
    learners = [checkpoint.learner for checkpoint in checkpoints]
    exported = learners.pop(checkpoints[0].routing.shard_of(user)).export_user(user)
    add_strays(exported, learners)
    add_posted(exported, folder)
    if not exported["known"]:
        log.warning("nothing is held about the user %r", user)
    text = json.dumps(exported, indent=1)
    if out:
        out.mkdir(parents=True, exist_ok=True)
        (out / "user.json").write_text(text + "\n")
    click.echo(printable(out / "user.json") if out else text)
