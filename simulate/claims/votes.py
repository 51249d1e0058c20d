"""Votes between language models: ties, and the leaderboard."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import choix
import numpy as np
from scipy.stats import spearmanr

from simulate import online
from simulate.arenas import FIRST_SEED, Arena
from simulate.scores import final_score
from simulate.streams import ChoiceStream, read_choices
from simulate.tables import Rows, verdict
from streampref import GPPref, HPref

SHUFFLES = 5
VOTES = 4000
DESIGNS: dict[str, dict[str, Any]] = {
    "anonymous votes, many ties": {"voters": 0, "ties": 0.5},
    "100 voters, one with 26% of the votes, many ties": {"zeal": 0.26, "tastes": 120, "ties": 0.5},
    "the same, with 95% of the votes in totals": {"zeal": 0.26, "tastes": 120, "ties": 0.5, "window": 200},
    "100 voters, two with half of the votes": {"keen": 2, "zeal": 0.5, "tastes": 120},
    "4 voters": {"voters": 4, "tastes": 80},
    "200 models": {"models": 200, "tastes": 80, "ties": 0.2},
}


def coverage(seeds: int) -> Rows:
    for name, design in DESIGNS.items():
        judged = []
        for seed in range(seeds**2 // 2 or 1):
            arena = Arena(FIRST_SEED + seed, **{key: one for key, one in design.items() if key != "window"})
            model = GPPref(window=design.get("window"), refresh_every=VOTES // 8)
            model.process_pairs(*arena.votes(*arena.random_pairs(VOTES)))
            judged.append(arena.judge(model.leaderboard()))
        errors, reaches, covered, ranked = np.hstack(judged)
        yield (
            f"Intervals and ranges of ranks that hold the truth: {name}",
            f"{covered.mean():.1%} and {ranked.mean():.1%}; ±{reaches.mean():.0f} points, for an error of "
            f"{np.sqrt(np.mean(errors**2)):.0f}",
            verdict("90%", min(covered.mean(), ranked.mean()) >= 0.9),
        )


def ties(data: Path) -> Rows:
    stream = read_choices(data / "llmfao")
    learned, dropped = (final_score(s, online.run(s).predictions) for s in (stream, stream.decided()))
    yield (
        "Log loss on llmfao with ties learned and with ties dropped",
        f"{learned:.4f} against {dropped:.4f}",
        verdict("no higher", learned <= dropped),
    )


def _standings(stream: ChoiceStream) -> dict[Any, Any]:
    model = online.fitted(HPref(window=None), stream)
    return {standing.item: standing for standing in model.leaderboard()}


def _bradley_terry(stream: ChoiceStream, items: list[str]) -> np.ndarray:
    row = {item: position for position, item in enumerate(items)}
    votes = zip(stream.a, stream.b, stream.outcomes, strict=True)
    wins = [(row[a], row[b]) if outcome > 0 else (row[b], row[a]) for a, b, outcome in votes if outcome]
    return choix.ilsr_pairwise(len(items), wins, alpha=1e-3)


def _invariance(change: str, board: dict[Any, Any], others: list[dict[Any, Any]]) -> tuple[str, str, str]:
    moves = [
        abs(other[item].score - standing.score) / ((standing.high - standing.low) / 2)
        for other in others
        for item, standing in board.items()
    ]
    return (
        f"The largest move of a leaderboard score after {change}",
        f"{max(moves):.0%} of the way to its interval's end",
        verdict("inside", max(moves) <= 1),
    )


def leaderboard(data: Path) -> Rows:
    stream, rng = read_choices(data / "llmfao"), np.random.default_rng(0)
    board = _standings(stream)
    agreement = spearmanr(
        [standing.score for standing in board.values()], _bradley_terry(stream, list(board))
    )[0]
    yield (
        "Spearman correlation of the llmfao leaderboard with choix's Bradley-Terry fit",
        f"{agreement:.4f}",
        verdict(0.98, agreement >= 0.98),
    )
    reach = np.mean([standing.high - standing.score for standing in board.values()])
    yield (
        "Mean half-width of the llmfao intervals, where one voter cast 26% of the votes",
        f"{reach:.1f} points",
        verdict("within 10% of 42, as when clustered by voter", abs(reach / 42 - 1) <= 0.1),
    )
    shuffled = [_standings(stream.select(rng.permutation(len(stream)))) for _ in range(SHUFFLES)]
    yield _invariance(f"shuffling the votes, {SHUFFLES} times", board, shuffled)
    alias = {item: f"model-{number}" for item, number in zip(board, rng.permutation(len(board)), strict=True)}
    renamed = _standings(replace(stream, a=[alias[a] for a in stream.a], b=[alias[b] for b in stream.b]))
    yield _invariance("renaming the models", board, [{item: renamed[alias[item]] for item in board}])
