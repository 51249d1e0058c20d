"""Long runs of one kind of answer, in each form, give what the answers give one by one."""

import random

import pytest

from streampref import HPref, Learner, PolynomialRater


def answers(kind, form, seed, count=700):
    """New users and items keep coming. Halfway, "none of these" appears and prices turn into cents."""
    draw = random.Random(seed)
    for at in range(count):
        late, ids = at > count // 2, draw.sample(range(8 + at // 25), draw.randrange(2, 7))
        inline = form == "inline" or (form == "mixed" and at // 40 % 2)
        shown = [
            {"id": id_, "price": (1 + draw.randrange(30) / 10) * (100 if late else 1), "size": id_ % 3}
            if inline
            else id_
            for id_ in ids
        ]
        answer = {
            "user": draw.choice([None, *range(5 + at // 10)]),
            "weight": draw.choice([1] * 40 + [0, 2, 30]),
        }
        if form in ("context", "mixed") and draw.random() < 0.8:
            answer["context"] = {"device": draw.choice("abc"), f"n{at // 100}": draw.random()}
        picks = [{"chosen": shown[0]}] * 5 + [
            {"chosen": shown[0], "worst": shown[1]},
            {"chosen": None if late else shown[1]},
        ]
        rankings = [
            {"items": shown},
            {"items": [shown[:2], *shown[2:]]},
            {"items": shown[:1], "among": shown},
        ]
        yield (
            answer
            | {"type": kind}
            | {
                "choice": {"a": shown[0], "b": shown[1], "choice": draw.choice(["a", "a", "b", "tie"])},
                "pick": {"among": shown[::-1]} | draw.choice(picks),
                "ranking": draw.choice(rankings),
                "rating": {"item": shown[0], "rating": 1 + (ids[0] + draw.randrange(2)) % 5},
            }[kind]
        )


@pytest.mark.parametrize("form", ["id", "inline", "context", "mixed"])
@pytest.mark.parametrize("kind", ["choice", "pick", "ranking", "rating"])
@pytest.mark.parametrize("limits", [{}, {"max_users": 40, "max_items": 30}], ids=["roomy", "evicting"])
def test_a_run_equals_its_answers_one_by_one(kind, form, limits):
    events = list(answers(kind, form, seed=len(kind + form)))
    whole, apart = (Learner(HPref(**limits), PolynomialRater(**limits)) for _ in range(2))
    assert whole.process_many(events) == [apart.process(event) for event in events]
    assert whole.summary() == apart.summary()
    assert whole.recommend(3, scores=True) == apart.recommend(3, scores=True)
    for model in ("choices", "ratings", "recommender"):
        assert getattr(whole, model).rank(3, scores=True) == getattr(apart, model).rank(3, scores=True)
        assert getattr(whole, model).counts() == getattr(apart, model).counts()


@pytest.mark.parametrize("kind", ["pick", "rating"])
def test_a_filter_finds_an_item_in_the_new_unit_though_it_was_last_shown_in_the_old(kind):
    rare = {"id": "rare", "price": 2.0, "size": 1}
    once = {"among": [rare, 0], "chosen": rare} if kind == "pick" else {"item": rare, "rating": 4}
    learner = Learner()
    learner.process_many([{"type": kind, "user": "ann"} | once, *answers(kind, "inline", seed=1, count=1500)])
    assert (learner.choices if kind == "pick" else learner.ratings).counts()["unit_changes"] == 1
    assert "rare" in learner.recommend(None, 100, where={"price": {"min": 150, "max": 250}})
