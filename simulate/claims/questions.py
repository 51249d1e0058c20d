"""How much more do the questions of `next_pair` teach than random ones: of one user, and of a crowd?"""

import copy
from pathlib import Path

import numpy as np
from scipy.stats import kendalltau

from simulate import online
from simulate.arenas import FIRST_SEED, Arena
from simulate.scores import accuracy
from simulate.streams import read_choices, read_table
from simulate.tables import Rows, verdict
from streampref import GPPref, HPref
from streampref.simulation import simulate
from streampref.simulation.answers import item_ids

CHOSEN, BAR, MOST_RANDOM = 10, 15, 30
VOTES, AT_ONCE, ARENAS = 1500, 25, [(20, 100), (20, 200), (40, 200), (20, 350)]  # models, and their spread
KNOWN_USERS, ALL_USERS = 300, 315
ITEMS, ANSWERS, NOISE = 100, 700, 0.3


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


def _simulated_curves(seed: int) -> tuple[float, np.ndarray]:
    stream = simulate("clusters", answers=20 * ALL_USERS, users=ALL_USERS, seed=seed)
    answers, rows = stream.columns(), range(stream.scenario.items)
    model = online.knowing(HPref(), dict(stream.catalogue()))
    model.process_pairs(*answers[answers.user < KNOWN_USERS].pairs())
    model.refresh()
    new = range(KNOWN_USERS, ALL_USERS)
    utilities = {f"u{user}": stream.truth.utility(user, rows).tolist() for user in new}
    return _curves(model, {user: dict(zip(item_ids(rows), u, strict=True)) for user, u in utilities.items()})


def on_the_papers_population(seeds: int) -> Rows:
    chosen, random = zip(*map(_simulated_curves, range(seeds)), strict=True)
    yield _row("on the paper's population", float(np.mean(chosen)), np.mean(random, axis=0))


def on_sushi(data: Path) -> Rows:
    """Trained on the pairs of 70% of the users. The others answer from their full rankings."""
    stream, rankings = read_choices(data / "sushi-a"), read_table(data / "sushi-a" / "rankings.csv")
    users = np.random.default_rng(0).permutation(sorted(set(rankings.user)))
    new = users[: round(0.3 * len(users))]
    model = online.fitted(online.fresh(stream), stream.select(np.flatnonzero(~np.isin(stream.users, new))))
    # Sorted by item, so that the order of the candidates does not give the ranking away.
    ranked = rankings[rankings.user.isin(new)].sort_values("item").groupby("user")
    newcomers = {
        user: dict(zip(rows["item"], (-rows["rank"]).tolist(), strict=True)) for user, rows in ranked
    }
    yield _row("on sushi-a", *_curves(model, newcomers))


def polled(arena: Arena, chosen: bool) -> np.ndarray:
    model = GPPref()
    for item in range(arena.models):
        model.update_item(item)
    for _ in range(VOTES // AT_ONCE):
        a, b = np.transpose(model.next_pairs(None, AT_ONCE)) if chosen else arena.random_pairs(AT_ONCE)
        model.process_pairs(*arena.votes(a, b))
    return arena.judge(model.leaderboard())


def for_the_crowd(seeds: int) -> Rows:
    for models, spread in ARENAS:
        runs = range(FIRST_SEED, FIRST_SEED + seeds**2)
        chosen, random = (
            np.hstack([polled(Arena(seed, models, spread, voters=0), ask) for seed in runs])
            for ask in (True, False)
        )
        ours, theirs = (np.sqrt(np.mean(judged[0] ** 2)) for judged in (chosen, random))
        yield (
            f"Elo error after {VOTES:,} votes from `next_pairs`: {models} models, spread {spread}",
            f"{ours:.1f} against {theirs:.1f} at random; {chosen[2].mean():.1%} of intervals hold the truth",
            verdict("lower; 90%", ours < theirs and chosen[2].mean() >= 0.9),
        )


def agreement(seed: int, chosen: bool) -> float:
    model, rng = HPref(), np.random.default_rng(seed)
    utilities = rng.normal(size=ITEMS)
    for item in range(ITEMS):
        model.update_item(item)
    for noise in rng.normal(0, NOISE, ANSWERS):
        a, b = model.next_pair("ann") if chosen else rng.choice(ITEMS, 2, replace=False)
        model.learn_one({"user": "ann", "a": a, "b": b}, utilities[a] - utilities[b] > noise)
    return kendalltau(np.argsort(model.rank("ann")), -utilities)[0]


def for_one_user(seeds: int) -> Rows:
    ours, theirs = (
        np.mean([agreement(FIRST_SEED + seed, ask) for seed in range(seeds)]) for ask in (True, False)
    )
    yield (
        f"Kendall's τ after one user answers {ANSWERS} from `next_pair` on {ITEMS} featureless items",
        f"{ours:.3f} against {theirs:.3f} at random",
        verdict("higher", ours > theirs),
    )
