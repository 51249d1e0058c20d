import numpy as np
import pytest

from tests.recommend.shops import met, stocked, taught


@pytest.mark.parametrize("described", [False, True])
def test_in_a_sparse_shop_of_niches_a_stranger_gets_the_best_sellers(described):
    items, niches, rng = 10_000, 200, np.random.default_rng(1)
    shares = 1 / np.arange(1, items // niches + 1) ** 0.8
    users = rng.integers(3000, size=15_000)
    taken = rng.choice(len(shares), len(users), p=shares / shares.sum()) * niches + users % niches
    catalogue = stocked({item: {"niche": f"n{item % niches}"} for item in range(items * described)})
    learner = taught(
        catalogue, [met(user, item)[0] for user, item in zip(users.tolist(), taken.tolist(), strict=True)]
    )
    listed, most_met = np.array(learner.recommend(None, 30)), np.argsort(-np.bincount(taken))[:30]
    assert shares[listed // niches].sum() > 0.8 * shares[most_met // niches].sum()
