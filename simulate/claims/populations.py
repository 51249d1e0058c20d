"""Does the model recover what a simulation put in: its clusters, a change of taste, a price effect?"""

import numpy as np

from simulate.online import knowing
from simulate.scores import accuracy, adjusted_rand_index
from simulate.tables import Rows, verdict
from streampref import HPref
from streampref.simulation import Population, simulate
from streampref.simulation.answers import item_ids, user_ids

USERS = 300
PRICE_EFFECT, POSITION_EFFECT = -0.5, 0.4


def likeliest_segments(model: HPref, users: list[str]) -> np.ndarray:
    memberships = map(model.membership, users)
    return np.array([max(membership, key=membership.__getitem__) for membership in memberships])


def _recover(clusters: int, seed: int) -> tuple[int, float]:
    stream = simulate("clusters", answers=20 * USERS, users=USERS, clusters=clusters, seed=seed)
    model = knowing(HPref(), dict(stream.catalogue()))
    model.process_pairs(*stream.columns().pairs())
    model.refresh()
    found = likeliest_segments(model, user_ids(range(USERS)))
    return len(model.segments()), adjusted_rand_index(found, stream.truth.clusters())


def cluster_recovery(seeds: int) -> Rows:
    for clusters in (1, 2, 3, 5):
        counts, indices = np.transpose([_recover(clusters, seed) for seed in range(seeds)])
        good = (counts == clusters) & (indices >= 0.9)
        yield (
            f"True clusters: {clusters}. That number is reported, with an adjusted Rand index of 0.9 or more",
            f"{good.sum()} of {seeds} seeds; mean index {indices.mean():.3f}",
            verdict("8 in 10", good.mean() >= 0.8),
        )


def _accuracy_of_reversers(model: HPref, truth: Population, time: float) -> float:
    """On fresh pairs, against the true utilities."""
    rng, items = np.random.default_rng(0), truth.scenario.items
    users, a = rng.choice(np.flatnonzero(truth.reverses), 5000), rng.integers(items, size=5000)
    b = (a + rng.integers(1, items, 5000)) % items
    outcomes = np.sign(truth.utility(users, a, time) - truth.utility(users, b, time))
    return accuracy(model.predict_pairs(user_ids(users), item_ids(a), item_ids(b)), outcomes)


def _reverse(history: int, seed: int) -> tuple[float, float]:
    stream = simulate("reversal", answers=2 * history * USERS, users=USERS, seed=seed)
    answers, change = stream.columns(), history * USERS
    model = knowing(HPref(), dict(stream.catalogue()))
    model.process_pairs(*answers[:change].pairs())
    before = _accuracy_of_reversers(model, stream.truth, 0.0)
    model.process_pairs(*answers[change : change + 30 * USERS].pairs())
    return before, _accuracy_of_reversers(model, stream.truth, 1.0)


def drift_recovery(seeds: int) -> Rows:
    for history in (30, 100):
        before, after = np.mean([_reverse(history, seed) for seed in range(seeds)], axis=0)
        yield (
            f"A third of the users reverse their taste after {history} choices each: their accuracy 30 later",
            f"{after:.1%}, from {before:.1%}",
            verdict("within 3 points", after >= before - 0.03),
        )


def _shop(seed: int) -> HPref:
    """Eight products whose prices change at every showing. The cheaper one is usually put first."""
    rng = np.random.default_rng(seed)
    appeal = rng.normal(0, 0.5, 8)
    list_prices = 5 + 2 * appeal  # Better products cost more, which would mask the effect of price.
    model = HPref(controls=["position"])
    for _ in range(20 * USERS):
        products = rng.choice(8, 2, replace=False)
        prices = list_prices[products] + rng.uniform(-1.5, 1.5, 2)
        order = np.argsort(prices + rng.normal(0, 1, 2))
        products, prices = products[order], prices[order]
        utilities = appeal[products] + PRICE_EFFECT * prices + [POSITION_EFFECT, 0]
        a, b = ({"id": f"p{products[k]}", "price": float(prices[k]), "position": k} for k in (0, 1))
        x = {"user": f"u{rng.integers(USERS)}", "a": a, "b": b}
        model.learn_one(x, bool(utilities[0] - utilities[1] > rng.normal()))
    model.refresh()
    return model


def part_worths(seeds: int) -> Rows:
    worths = [_shop(seed).part_worths()["price"] for seed in range(seeds)]
    estimate = np.mean([worth.mean for worth in worths])
    covered = np.array([worth.low <= PRICE_EFFECT <= worth.high for worth in worths])
    yield (
        f"The worth of price, truly {PRICE_EFFECT}, while prices change and the first position is favoured",
        f"{estimate:.3f}; the interval holds the truth in {covered.sum()} of {seeds} seeds",
        verdict("8 in 10", covered.mean() >= 0.8),
    )
