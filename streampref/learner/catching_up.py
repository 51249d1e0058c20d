"""Starting the recommender from what the other two models hold, when they have learned without it."""

import numpy as np

from streampref.choices import GPPref, HPref
from streampref.ratings import PolynomialRater
from streampref.recommend import Recommender


def catch_up(recommender: Recommender, choices: GPPref | HPref, ratings: PolynomialRater) -> None:
    """It gets their items, and as interactions the picks and the ratings that their histories still hold."""
    for model in (ratings, choices):
        recommender.adopt_items(model)
    for users, items in (choices.taken_up(), ratings.taken_up()):
        recommender.learn_checked(users, items, np.ones(len(users)))
    if recommender.clock:
        recommender.refresh()
