"""The snapshots that releases have written, which every later release must open.

`python -m tests.snapshot.release` adds this release's. Never replace one that has been released.
"""

import json
import lzma
import pickle
from itertools import islice
from pathlib import Path

import streampref
from simulate.fingerprints import varied_events
from streampref import GPPref, HPref, Learner, PolynomialRater
from streampref.simulation import simulate
from streampref.snapshot import load, save

FOLDER = Path(__file__).parent / "releases"
COUNTS = "users", "items", "evicted_users", "evicted_items", "refreshes"
PHONE = {"device": "phone"}


def answers(learner):
    """What a later release must still say. Ratings and choices, for users known and unknown."""
    users = ["u0", "u1", "u2", "stranger"]
    return {
        "summary": learner.summary(),
        "counts": [model.counts()[name] for model in (learner.choices, learner.ratings) for name in COUNTS],
        "held": [model.answers_of(user) for model in (learner.choices, learner.ratings) for user in users],
        "choices": [
            learner.choices.predict_proba_one({"user": u, "a": "i0", "b": "i1"})[True] for u in users
        ],
        "ratings": [learner.ratings.predict_one({"user": user, "item": "i0"}) for user in users],
        "in a context": [
            learner.choices.predict_proba_one({"user": "u0", "a": "i0", "b": "i1", "context": PHONE})[True],
            learner.ratings.predict_one({"user": "u0", "item": "i0", "context": PHONE}),
        ],
        "recommended": [
            score
            for user in users
            for _, score in learner.recommend(
                user, 3, context=PHONE, repeats=True, explore=False, scores=True
            )
        ],
    }


def cases():
    """Learners with every kind of event behind them. Each is stopped while both models are refreshing."""
    wide = {
        "order": 3,
        "factors": 6,
        "leading": None,
    }  # a short stream's refresh then has several slices
    small = {"window": 1500, "max_users": 29, "max_items": 40}
    learners = {
        "evicting": Learner(HPref(**small), PolynomialRater(decision="group_size", **wide, **small)),
        "by-item": Learner(HPref(3, assignment="margin"), PolynomialRater(centre="item", **wide)),
        "controls": Learner(GPPref(controls=["place"]), PolynomialRater(decision="corrected", **wide)),
    }
    for name, learner in learners.items():
        events = varied_events(answers=20_000, users=30, items=12, features=2, ratings=0.5)
        learner.process_many(islice(events, 2000))
        for model, kind in ((learner.ratings, "rating"), (learner.choices, "choice")):
            while not is_refreshing(model):
                learner.process(next(event for event in events if event["type"] == kind))
        yield name, learner
    learner = Learner()
    learner.process_many(varied_events(answers=4000, users=40, items=20, features=2))
    yield "default", learner
    learner, sizes = Learner(), {"users": 30, "items": 12}
    for scenario in ("shop", "interactions"):
        learner.process_many(simulate(scenario, answers=1000, device=0.8, **sizes))
    learner.process_many(map(in_a_context, varied_events(answers=1500, features=2, **sizes)))
    yield "shop", learner


def in_a_context(event):
    """The answer gives the device away, so that it has an effect."""
    if event["type"] not in ("choice", "rating"):
        return event
    on_phone = event.get(event.get("choice")) == "i0" or event.get("rating", 0) > 3
    return event | {"context": PHONE if on_phone else {"device": "desktop"}}


def is_refreshing(model):
    state = model.to_state()
    return bool(state.get("job") or state.get("refresher", state).get("running"))


def main():
    for name, learner in cases():
        path = FOLDER / f"{streampref.__version__}-{name}.streampref"
        save(learner, path)
        Path(f"{path}.json").write_text(json.dumps(answers(load(path)), indent=1) + "\n")
        Path(f"{path}.xz").write_bytes(lzma.compress(path.read_bytes()))
        path.unlink()
    pickled = pickle.dumps([learner := load(FOLDER / "0.1.0.streampref"), learner.choices, learner.ratings])
    (FOLDER / f"{streampref.__version__}.pickle.xz").write_bytes(lzma.compress(pickled))


if __name__ == "__main__":
    main()
