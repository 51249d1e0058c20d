"""Small simulated files in each layout that the commands read."""

import csv
import json

import numpy as np

from streampref.simulation import simulate


def write_table(path, header, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, lineterminator="\n").writerows([header.split(","), *rows])


def write_samples(folder):
    stream = simulate("mixed", answers=2400, users=60, items=20, features=3, late_items=0.0)
    events = list(stream)
    choices = [[e["user"], e["a"], e["b"], e["choice"]] for e in events if e["type"] == "choice"]
    ratings = [[e["user"], e["item"], e["rating"], 1e9 + at] for at, e in enumerate(events) if "rating" in e]
    votes = [[a, b, label if label == "tie" else f"model_{label}"] for _, a, b, label in choices]
    items = [[item, *features.values()] for item, features in stream.catalogue()]
    users = [[f"u{row}", f"region {taste}"] for row, taste in enumerate(stream.truth.clusters())]
    write_table(folder / "choices.csv", "user,a,b,choice", choices[:-300])
    write_table(folder / "test.csv", "user,a,b,choice", choices[-300:])
    write_table(folder / "votes.csv", "model_a,model_b,winner", votes)
    write_table(folder / "ratings.csv", "user,item,rating,timestamp", ratings)
    write_table(folder / "items.csv", "item,price,size,speed", items)
    write_table(folder / "users.csv", "user,region", users)
    (folder / "events.jsonl").write_text("".join(json.dumps(event) + "\n" for event in events))
    _write_surveys(folder)


def _write_surveys(folder):
    """Everyone prefers a low price, and the items with low numbers."""
    rng = np.random.default_rng(0)
    tasks, rankings = [], []
    for task in range(200):
        prices, brands = rng.integers(1, 6, 3), rng.choice(["acme", "best", "cora"], 3)
        chosen = np.argmax(rng.normal(size=3) - prices)
        tasks += [[task // 5, task, at + 1, int(at == chosen), prices[at], brands[at]] for at in range(3)]
    for user in range(40):
        order = np.argsort(np.arange(5) + rng.normal(size=5))
        rankings += [[f"u{user}", rank, f"i{item}"] for rank, item in enumerate(order, 1)]
    write_table(folder / "tasks.csv", "user,task,item,chosen,price,brand", tasks)
    write_table(folder / "rankings.csv", "user,rank,item", rankings)
