"""Measure what streampref claims beyond its prequential scores, each claim against its bar."""

from functools import partial
from pathlib import Path

import click

from simulate.claims import answers, populations, questions, votes
from simulate.tables import DATA_FOLDER, print_table

SIMULATED = {
    "clusters": populations.cluster_recovery,
    "drift": populations.drift_recovery,
    "questions": questions.on_the_papers_population,
    "one-user": questions.for_one_user,
    "crowd": questions.for_the_crowd,
    "coverage": votes.coverage,
    "part-worths": populations.part_worths,
}
PUBLIC = {
    "sushi-questions": questions.on_sushi,
    "segments": answers.segments,
    "decide": answers.abstention,
    "tasks": answers.whole_tasks,
    "ratings": answers.ratings_inform_choices,
    "ties": votes.ties,
    "leaderboard": votes.leaderboard,
}


@click.command(help=__doc__)
@click.argument("data", type=DATA_FOLDER)
@click.option("--only", multiple=True, type=click.Choice([*SIMULATED, *PUBLIC]), help="May be repeated.")
@click.option(
    "--seeds", type=click.IntRange(1), default=10, show_default=True, help="Runs of each simulation."
)
def main(data: Path, only: tuple[str, ...], seeds: int) -> None:
    checks = {name: partial(check, seeds) for name, check in SIMULATED.items()}
    checks |= {name: partial(check, data) for name, check in PUBLIC.items()}
    print_table(
        "Claims", ["Claim", "Measured", "Bar"], (row for name in only or checks for row in checks[name]())
    )


if __name__ == "__main__":
    main()
