"""Loads the queries' kernels at the start, and not in a first query that holds the source's lock."""

from functools import cache

from streampref.learner import Learner
from streampref.recommend import priors

_SHOWN = {"id": 0, "size": 5}
_WHERE, _CONTEXT = {"size": {"min": 0}}, {"device": "phone"}


@cache
def warm_up() -> None:
    learner = Learner()
    for item in (0, _SHOWN):
        learner.choices.predict_proba_one({"a": item, "b": 1})
        learner.ratings.predict_one({"item": item})
        learner.ratings.predict_one({"item": item, "context": _CONTEXT})
        learner.choices.predict_proba_one({"a": item, "b": 1, "context": _CONTEXT})
        learner.choices.shares([0, 1])
        for model in (learner.choices, learner.ratings):
            model.rank(None, [item, 1], context=_CONTEXT)
    # Some run only for a catalogue that needs a shortlist, a user with a taste, or a known context.
    recommender = learner.recommender
    for item in range(priors.WHOLE + 1):
        recommender.update_item(item, {"size": item})
    recommender.learn_interaction("user", 0, context=_CONTEXT)
    recommender.process_page(recommender.check_page("user", [1, 2], [1]))
    recommender.refresh()
    for k in (1, priors.POOL):
        recommender.recommend("user", k, where=_WHERE, context=_CONTEXT)
    recommender.recommend("user", items=[_SHOWN, 1], where=_WHERE)
    recommender.similar(0, where=_WHERE)
    recommender.rank("user", k=1)
