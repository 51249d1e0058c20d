"""Votes between language models: ties, and the leaderboard."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import choix
import numpy as np
from scipy.stats import spearmanr

from simulate import online
from simulate.scores import final_score
from simulate.streams import ChoiceStream, read_choices
from simulate.tables import Rows, verdict
from streampref import HPref

SHUFFLES = 5


def ties(data: Path) -> Rows:
    stream = read_choices(data / "llmfao")
    learned, dropped = (final_score(s, online.run(s).predictions) for s in (stream, stream.decided()))
    yield (
        "Log loss on llmfao with ties learned and with ties dropped",
        f"{learned:.4f} against {dropped:.4f}",
        verdict("no higher", learned <= dropped),
    )


def _standings(stream: ChoiceStream) -> dict[Any, Any]:
    model = HPref(window=None)
    online.process(model, stream)
    model.refresh()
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
    shuffled = [_standings(stream.select(rng.permutation(len(stream)))) for _ in range(SHUFFLES)]
    yield _invariance(f"shuffling the votes, {SHUFFLES} times", board, shuffled)
    alias = {item: f"model-{number}" for item, number in zip(board, rng.permutation(len(board)), strict=True)}
    renamed = _standings(replace(stream, a=[alias[a] for a in stream.a], b=[alias[b] for b in stream.b]))
    yield _invariance("renaming the models", board, [{item: renamed[alias[item]] for item in board}])
