"""The snapshots that releases have written, which every later release must open.

`python -m tests.snapshot.release` adds this release's. Never replace one that has been released.
"""

import json
from pathlib import Path

import streampref
from streampref.simulation import simulate
from streampref.snapshot import load, save

FOLDER = Path(__file__).parent / "releases"


def answers(learner):
    """What a later release must still say. Ratings and choices, for users known and unknown."""
    users = ["u0", "u1", "u2", "stranger"]
    return {
        "summary": learner.summary(),
        "choices": [
            learner.choices.predict_proba_one({"user": u, "a": "i0", "b": "i1"})[True] for u in users
        ],
        "ratings": [learner.ratings.predict_one({"user": user, "item": "i0"}) for user in users],
    }


def main():
    learner = streampref.Learner()
    learner.process_many(simulate("mixed", events=300, users=8, items=6, features=2, seed=0))
    path = FOLDER / f"{streampref.__version__}.streampref"
    FOLDER.mkdir(exist_ok=True)
    save(learner, path)
    Path(f"{path}.json").write_text(json.dumps(answers(load(path)), indent=1) + "\n")
    print(f"{path}: {path.stat().st_size:,} bytes")


if __name__ == "__main__":
    main()
