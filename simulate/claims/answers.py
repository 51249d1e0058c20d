"""On real people: segments, abstention, whole survey tasks, and ratings as evidence for choices."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from simulate import online
from simulate.claims.populations import likeliest_segments
from simulate.scores import accuracy, log_loss
from simulate.streams import ChoiceStream, read_choices, read_table
from simulate.tables import Rows, verdict
from streampref import HPref, Learner

CONFIDENCES = (0.8, 0.9)


def _majority_accuracy(train: ChoiceStream, test: ChoiceStream, group: dict[str, int]) -> float:
    """Predict that the item with the better record among a user's group wins. No model is involved."""
    groups = [group[user] for user in train.users]
    results = pd.Series(np.concatenate([train.outcomes, -train.outcomes]))
    record = results.groupby([np.array(groups * 2), np.array(train.a + train.b)]).mean().to_dict()
    rows = zip(test.users, test.a, test.b, strict=True)
    leads = np.array([record.get((group[u], a), 0) - record.get((group[u], b), 0) for u, a, b in rows])
    return accuracy(0.5 + leads / 4, test.outcomes)


def segments(data: Path) -> Rows:
    stream = read_choices(data / "sushi-a")
    assert stream.test is not None
    model, users = online.fitted(online.fresh(stream), stream), sorted({*stream.users, *stream.test.users})
    found = dict(zip(users, likeliest_segments(model, users).tolist(), strict=True))
    apart, together = (
        _majority_accuracy(stream, stream.test, group) for group in (found, dict.fromkeys(users, 0))
    )
    yield (
        "On sushi-a, a segment's win rates predict its members' held-out choices",
        f"{apart:.1%} with {len(model.segments())} segments; {together:.1%} with one",
        verdict("better than one", apart > together),
    )


def abstention(data: Path) -> Rows:
    for name in ("sushi-b", "camera"):
        stream = read_choices(data / name).decided()
        model = online.fresh(stream)
        right: dict[float, list[bool]] = {confidence: [] for confidence in CONFIDENCES}
        for x, won in zip(online.river_rows(stream), (stream.outcomes > 0).tolist(), strict=True):
            for confidence, record in right.items():
                if (decision := model.decide(x, confidence)) is not None:
                    record.append(decision == won)
            model.learn_one(x, won)
        for confidence, record in right.items():
            yield (
                f"`decide` at confidence {confidence} on {name}",
                f"right {np.mean(record):.1%} of the time; answers {len(record) / len(stream):.0%}",
                verdict(f"{confidence:.0%}", np.mean(record) >= confidence),
            )


@dataclass(frozen=True)
class Task:
    user: str
    chosen: dict[str, Any]
    others: list[dict[str, Any]]


def _split_tasks(path: Path, rng: np.random.Generator) -> tuple[list[Task], list[Task]]:
    """Three quarters of the tasks to learn, in random order, and the rest to test."""
    tasks = []
    for (user, _), rows in read_table(path).groupby(["user", "task"]):
        shown = rows.drop(columns=["user", "task", "item", "chosen"]).to_dict("records")
        tasks.append(Task(user, shown.pop(rows.chosen.argmax()), shown))
    tasks = [tasks[row] for row in rng.permutation(len(tasks))]
    return tasks[: len(tasks) * 3 // 4], tasks[len(tasks) * 3 // 4 :]


def whole_tasks(data: Path) -> Rows:
    rng = np.random.default_rng(0)
    train, test = _split_tasks(data / "camera" / "tasks.csv", rng)
    whole, paired = HPref(), HPref()
    for task in train:
        whole.learn_pick(task.user, task.chosen, [task.chosen, *task.others])
        paired.learn_one(
            {"user": task.user, "a": task.chosen, "b": task.others[rng.integers(len(task.others))]}, True
        )
    columns = zip(*((task.user, task.chosen, other) for task in test for other in task.others), strict=True)
    users, chosen, others = map(list, columns)
    losses = []
    for model in (whole, paired):
        model.refresh()
        losses.append(log_loss(model.predict_pairs(users, chosen, others), np.ones(len(users))))
    yield (
        "Whole tasks against one pair per task on camera: log loss on held-out tasks' pairs",
        "{:.4f} against {:.4f}".format(*losses),
        verdict("lower", losses[0] < losses[1]),
    )


def ratings_inform_choices(data: Path) -> Rows:
    """Half the users give only ratings and half only choices, each at the time when it was really made."""
    ratings, pairs = (
        read_table(data / "ml-100k" / "ratings.csv"),
        read_table(data / "movie-pairs" / "choices.csv"),
    )
    when = ratings.set_index(["user", "item"]).timestamp.to_dict()
    pairs["timestamp"] = [
        max(when[u, a], when[u, b]) for u, a, b in zip(pairs.user, pairs.a, pairs.b, strict=True)
    ]
    raters = np.random.default_rng(0).permutation(sorted(set(ratings.user)))[::2]
    choices = pairs[~pairs.user.isin(raters)].assign(type="choice").to_dict("records")
    rated = ratings[ratings.user.isin(raters)].assign(type="rating").to_dict("records")
    losses = []
    for events in (choices + rated, choices):
        learner = Learner()
        learner.process_many(sorted(events, key=lambda event: event["timestamp"]))
        losses.append(learner.summary()["choices"]["log_loss"])
    yield (
        "Log loss on movie-pairs with and without other users' earlier ratings",
        "{:.4f} against {:.4f}".format(*losses),
        verdict("lower", losses[0] < losses[1]),
    )
