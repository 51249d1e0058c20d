import numpy as np
import pandas as pd
import pytest

from simulate.streams import simulated
from streampref.simulation import simulate


def write(folder, **tables):
    folder.mkdir()
    for name, table in tables.items():
        table.to_csv(folder / f"{name}.csv", index=False)


@pytest.fixture(scope="session")
def streams(tmp_path_factory):
    """Tiny simulated stand-ins for the public streams, under their names and in their layouts."""
    root, sizes = tmp_path_factory.mktemp("streams"), {"users": 20, "items": 10, "features": 3}
    simulation = simulate("clusters", answers=600, noise=0.3, **sizes)
    stream = simulated("choices", simulation)
    choices = stream.table()
    items = pd.DataFrame.from_dict(stream.catalogue, "index").rename_axis("item").reset_index()
    utility = simulation.truth.utility(np.arange(20)[:, None], np.arange(10))
    grid = pd.DataFrame([(f"u{u}", f"i{i}") for u in range(20) for i in range(10)], columns=["user", "item"])
    rankings = grid.assign(rank=(-utility).argsort().argsort().ravel() + 1)
    ratings = grid.assign(rating=np.clip(np.rint(3 + utility.ravel()), 1, 5), timestamp=range(200))
    tasks = rankings.merge(items).assign(task=np.arange(200) // 5)
    tasks["chosen"] = (tasks["rank"] == tasks.groupby("task")["rank"].transform("min")).astype(int)
    for name in ("sushi-a", "sushi-b"):
        write(root / name, choices=choices[:400], test=choices[400:], items=items, rankings=rankings)
    write(root / "camera", choices=choices, items=items, tasks=tasks.drop(columns="rank"))
    for name in ("llmfao", "movie-pairs"):
        write(root / name, choices=choices.assign(choice=choices.choice.where(choices.index % 5 > 0, "tie")))
    for name in ("ml-100k", "netflix-sample"):
        write(root / name, ratings=ratings.sample(frac=1, random_state=0))
    return root
