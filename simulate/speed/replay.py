"""`streampref replay` beside VW reading its own format and writing predictions.

Both run in this process, so that neither pays for starting Python. Start-up is timed on its own.
`--scores-only` does VW's job. Without it, `replay` ends with a refresh and reports its findings.
"""

import json
import tempfile
from functools import partial
from pathlib import Path

import click
import pandas as pd
from click.testing import CliRunner

from simulate import peers
from simulate.speed.learning import vw_arguments
from simulate.speed.timing import cpu_seconds, print_ratios
from simulate.streams import ChoiceStream, Stream
from simulate.tables import verdict
from streampref.cli.main import main


def _replay(arguments: list[str], events: int) -> None:
    result = CliRunner().invoke(main, ["replay", *arguments, "--json"], catch_exceptions=False)
    if result.exit_code or json.loads(result.stdout)["events"] < events:
        raise RuntimeError(f"replay did not learn the whole stream: {result.output}")


def _measure(stream: Stream) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as name:
        csv, lines, items, vw = (
            Path(name, file) for file in ("events.csv", "events.jsonl", "items.csv", "events.vw")
        )
        table, options = stream.table(), []
        table.to_csv(csv, index=False)
        table.insert(0, "type", "choice" if isinstance(stream, ChoiceStream) else "rating")
        table.to_json(lines, orient="records", lines=True)
        vw.write_text("\n".join(peers.vw_lines(stream)) + "\n", encoding="utf-8")
        if stream.catalogue:
            pd.DataFrame.from_dict(stream.catalogue, "index").to_csv(items, index_label="item")
            options = ["--items", str(items)]
        return {
            "CSV": cpu_seconds(partial(_replay, [str(csv), *options, "--scores-only"], len(stream))),
            "JSON Lines": cpu_seconds(partial(_replay, [str(lines), *options, "--scores-only"], len(stream))),
            "CSV with findings": cpu_seconds(partial(_replay, [str(csv), *options], len(stream)), repeats=1),
            "VW": cpu_seconds(partial(peers.vw_file, vw_arguments(stream), vw, Path(name, "predictions"))),
        }


def print_replay(streams: list[Stream]) -> None:
    ratios = {("CSV", "VW"): 2, ("JSON Lines", "VW"): 2, ("CSV with findings", "VW"): None}
    if short := print_ratios("Replay of a file", streams, _measure, ratios):
        slowest = max(times["CSV with findings"] for times in short)
        click.echo(
            f"- The slowest short stream, with findings: {slowest:.1f} s. Bar {verdict('3 s', slowest < 3)}."
        )
