"""How many random questions teach a trained model as much about a newcomer as ten from `next_pair`?"""

import copy
from pathlib import Path

import numpy as np

from simulate import online
from simulate.scores import accuracy
from simulate.streams import read_choices, read_table
from simulate.tables import Rows, verdict
from streampref import HPref
from streampref.simulation import simulate
from streampref.simulation.answers import item_ids

CHOSEN, BAR, MOST_RANDOM = 10, 15, 30


def _interview(
    model: HPref, user: str, utility: dict[str, float], rng: np.random.Generator | None
) -> list[float]:
    """Accuracy over all the user's pairs before each answer and after the last. Random questions, which
    are asked when there is an `rng`, never repeat."""
    items = list(utility)
    a, b = ([items[row] for row in side] for side in np.triu_indices(len(items), 1))
    outcomes = np.sign([utility[first] - utility[second] for first, second in zip(a, b, strict=True)])
    picks = rng.permutation(len(a))[:MOST_RANDOM].tolist() if rng else [None] * CHOSEN
    curve = [accuracy(model.predict_pairs([user] * len(a), a, b), outcomes)]
    for pick in picks:
        first, second = model.next_pair(user, items) if pick is None else (a[pick], b[pick])
        model.learn_one({"user": user, "a": first, "b": second}, utility[str(first)] > utility[str(second)])
        curve.append(accuracy(model.predict_pairs([user] * len(a), a, b), outcomes))
    return curve


def _curves(trained: HPref, newcomers: dict[str, dict[str, float]]) -> tuple[float, np.ndarray]:
    """Mean accuracy after the chosen questions, and after each number of random ones."""

    def mean_curve(rng: np.random.Generator | None) -> np.ndarray:
        model = copy.deepcopy(trained)
        return np.mean([_interview(model, user, utility, rng) for user, utility in newcomers.items()], axis=0)

    return mean_curve(None)[-1], mean_curve(np.random.default_rng(0))


def _row(where: str, chosen: float, random: np.ndarray) -> tuple[str, str, str]:
    equal = np.interp(chosen, np.maximum.accumulate(random), np.arange(len(random)))
    worth = f"{equal:.1f}" if equal < len(random) - 1 else f"over {len(random) - 1}"
    return (
        f"Random questions that teach as much as {CHOSEN} from `next_pair`, {where}",
        f"{worth} (accuracy {chosen:.1%}; {random[CHOSEN]:.1%} after {CHOSEN} random)",
        verdict(BAR, equal >= BAR),
    )


def _simulated_curves(seed: int, known: int = 300, new: int = 15) -> tuple[float, np.ndarray]:
    stream = simulate("clusters", answers=20 * (known + new), users=known + new, seed=seed)
    answers, rows = stream.columns(), range(stream.scenario.items)
    model = online.knowing(HPref(), dict(stream.catalogue()))
    model.process_pairs(*answers[answers.user < known].pairs())
    model.refresh()
    utilities = {f"u{user}": stream.truth.utility(user, rows).tolist() for user in range(known, known + new)}
    return _curves(model, {user: dict(zip(item_ids(rows), u, strict=True)) for user, u in utilities.items()})


def on_the_papers_population(seeds: int) -> Rows:
    chosen, random = zip(*map(_simulated_curves, range(seeds)), strict=True)
    yield _row("on the paper's population", float(np.mean(chosen)), np.mean(random, axis=0))


def on_sushi(data: Path) -> Rows:
    """Trained on the pairs of 70% of the users. The others answer from their full rankings."""
    stream, rankings = read_choices(data / "sushi-a"), read_table(data / "sushi-a" / "rankings.csv")
    users = np.random.default_rng(0).permutation(sorted(set(rankings.user)))
    new = users[: round(0.3 * len(users))]
    model = online.fresh(stream)
    online.process(model, stream.select(np.flatnonzero(~np.isin(stream.users, new))))
    model.refresh()
    # Sorted by item, so that the order of the candidates does not give the ranking away.
    ranked = rankings[rankings.user.isin(new)].sort_values("item").groupby("user")
    newcomers = {
        user: dict(zip(rows["item"], (-rows["rank"]).tolist(), strict=True)) for user, rows in ranked
    }
    yield _row("on sushi-a", *_curves(model, newcomers))
