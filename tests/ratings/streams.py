"""Small seeded streams of ratings, and ways to compare raters."""

import numpy as np

from streampref import PolynomialRater


def population(count, users=60, items=40, seed=0, noise=0.3):
    """Continuous ratings around 3: an item's quality, a user's level, and a taste in two dimensions."""
    random = np.random.default_rng(seed)
    tastes, traits = random.normal(size=(users, 3)), random.normal(size=(items, 3))
    user, item = random.integers(users, size=count), random.integers(items, size=count)
    ratings = 3 + 0.5 * traits[item, 0] + 0.3 * tastes[user, 0] + noise * random.normal(size=count)
    ratings += 0.5 * (tastes[user, 1:] * traits[item, 1:]).sum(1)
    return [f"u{row}" for row in user], [f"i{row}" for row in item], ratings


def stars(count, **options):
    users, items, ratings = population(count, **options)
    return users, items, ratings.round().clip(1, 5)


def trained(count=3000, **options):
    rater = PolynomialRater(**options)
    rater.process_ratings(*stars(count))
    return rater


def rmse(predictions, ratings):
    return np.sqrt(np.mean(np.square(np.subtract(predictions, ratings))))


def leaves(state, path=""):
    """Every array and plain value of a state, with its path."""
    if isinstance(state, dict):
        for name, part in state.items():
            yield from leaves(part, f"{path}/{name}")
    else:
        yield path, state


def assert_same_state(left, right):
    ours, theirs = dict(leaves(left.to_state())), dict(leaves(right.to_state()))
    assert ours.keys() == theirs.keys()
    for path, value in ours.items():
        np.testing.assert_equal(value, theirs[path], err_msg=path)
