"""Compare streampref's defaults with the best of each peer's grid: predict each event, then learn it."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import click
import numpy as np

from simulate import online, scores
from simulate.curves import draw_curves
from simulate.peers import Run
from simulate.streams import ChoiceStream, RatingStream, Stream, read_streams
from simulate.tables import DATA_FOLDER, print_table, verdict
from simulate.tuning import best_runs

BARS = {
    "camera": 0.374,
    "cars": 0.425,
    "cars-us": 0.460,
    "electricity": 0.437,
    "llmfao": 0.528,
    "movie-pairs": 0.607,
    "sushi-a": 0.451,
    "sushi-b": 0.538,
    "jester5k": 4.240,
    "ml-100k": 0.920,
    "ml-1m": 0.885,
    "movietweetings": 1.590,
    "netflix-sample": 0.896,
}
HELD_OUT_BARS = {"sushi-a-small": (0.735, 0.535), "sushi-a": (0.856, 0.310), "sushi-b": (0.785, 0.442)}
CALIBRATION_BAR, CALIBRATION_FROM = 0.03, 20_000
COVERAGE_BAR = (0.87, 0.93)


@dataclass(frozen=True)
class Comparison:
    stream: Stream
    delay: int
    ours: Run
    peers: dict[str, Run]

    def score(self, run: Run) -> float:
        return scores.final_score(self.stream, run.predictions)

    def best_peer(self) -> str:
        return min(self.peers, key=lambda name: self.score(self.peers[name]))

    def gain(self) -> float:
        return 1 - self.score(self.ours) / self.score(self.peers[self.best_peer()])

    def row(self) -> list[str]:
        ours, bar = self.score(self.ours), None if self.delay else BARS.get(self.stream.name)
        cells = [self.stream.name, f"{len(self.stream):,}", f"{ours:.4f}"]
        if self.peers:
            cells += [f"{self.score(run):.4f}" for run in self.peers.values()]
            cells += [f"`{self.peers[self.best_peer()].setting}`", f"{self.gain():.1%}"]
        return [*cells, verdict(f"{bar:.3f}", ours <= bar) if bar else ""]


def print_scores(title: str, comparisons: list[Comparison]) -> None:
    peers = list(comparisons[0].peers)
    versus = [*peers, "Best peer's setting", "Under best peer"] if peers else []
    print_table(title, ["Stream", "Events", "streampref", *versus, "Bar"], (c.row() for c in comparisons))
    if peers:
        click.echo(f"\nOn average {np.mean([c.gain() for c in comparisons]):.1%} under the best peer.")


def held_out_rows(comparisons: list[Comparison]) -> Iterator[list[str]]:
    for comparison in comparisons:
        stream = comparison.stream
        if not isinstance(stream, ChoiceStream) or not stream.test:
            continue
        results = [
            (
                scores.accuracy(run.held_out, stream.test.outcomes),
                scores.log_loss(run.held_out, stream.test.outcomes),
            )
            for run in (comparison.ours, *comparison.peers.values())
        ]
        bar, (accuracy, loss) = HELD_OUT_BARS.get(stream.name), results[0]
        mark = verdict("{:.3f} / {:.3f}".format(*bar), accuracy >= bar[0] and loss <= bar[1]) if bar else ""
        yield [stream.name, *("{:.4f} / {:.4f}".format(*result) for result in results), mark]


def honesty_row(comparison: Comparison) -> list[str]:
    """Whether the stated uncertainty is true: calibration for choices, coverage for ratings."""
    stream = comparison.stream
    if isinstance(stream, RatingStream):
        coverage, (low, high) = online.interval_coverage(stream), COVERAGE_BAR
        mark = verdict(f"{low:.0%} to {high:.0%}", low <= coverage <= high)
        return [stream.name, "coverage of 90% intervals", f"{coverage:.1%}", mark]
    error = scores.calibration_error(comparison.ours.predictions, stream.outcomes)
    mark = verdict(CALIBRATION_BAR, error < CALIBRATION_BAR) if len(stream) >= CALIBRATION_FROM else ""
    return [stream.name, "calibration error", f"{error:.4f}", mark]


@click.command(help=__doc__)
@click.argument("data", type=DATA_FOLDER)
@click.argument("streams", nargs=-1)
@click.option("--alone", is_flag=True, help="Run streampref only.")
@click.option("--delay", type=click.IntRange(0), default=0, help="Labels arrive this many events late.")
@click.option("--cache", type=click.Path(path_type=Path), help="Keep the peers' best runs in this folder.")
@click.option("--plot", type=click.Path(path_type=Path), help="Draw the learning curves in this image file.")
def main(
    data: Path, streams: tuple[str, ...], alone: bool, delay: int, cache: Path | None, plot: Path | None
) -> None:
    comparisons = [
        Comparison(stream, delay, online.run(stream, delay), {} if alone else best_runs(stream, delay, cache))
        for stream in read_streams(data, streams)
    ]
    late = f", labels {delay:,} events late" if delay else ""
    for kind, title in ((ChoiceStream, "Choices: log loss"), (RatingStream, "Ratings: RMSE")):
        if group := [comparison for comparison in comparisons if isinstance(comparison.stream, kind)]:
            print_scores(title + late, group)
    if not delay:
        if rows := list(held_out_rows(comparisons)):
            header = ["Stream", "streampref", *comparisons[0].peers, "Bar"]
            print_table("Held-out choices: accuracy / log loss", header, rows)
        print_table("Uncertainty", ["Stream", "Measure", "streampref", "Bar"], map(honesty_row, comparisons))
    if plot:
        draw_curves([(c.stream, {"streampref": c.ours, **c.peers}) for c in comparisons], plot)


if __name__ == "__main__":
    main()
