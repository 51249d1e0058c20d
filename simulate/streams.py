"""Choice and rating streams as columns in memory, from a folder of tables or from the simulator."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd

from streampref.simulation import Simulation

Catalogue: TypeAlias = dict[str, dict[str, Any]]
OUTCOMES = {"a": 1, "b": -1, "tie": 0}
_IDS = dict.fromkeys(["user", "item", "a", "b", "task"], str)


@dataclass(frozen=True)
class ChoiceStream:
    """`outcomes` is 1 where a won, -1 where b won and 0 for a tie. `test` holds pairs never to learn."""

    name: str
    catalogue: Catalogue
    users: list[str]
    a: list[str]
    b: list[str]
    outcomes: np.ndarray
    test: "ChoiceStream | None" = None

    def __len__(self) -> int:
        return len(self.users)

    def select(self, rows: np.ndarray) -> Self:
        users, a, b = ([column[row] for row in rows.tolist()] for column in (self.users, self.a, self.b))
        return replace(self, users=users, a=a, b=b, outcomes=self.outcomes[rows])

    def decided(self) -> Self:
        return self.select(np.flatnonzero(self.outcomes))

    def table(self) -> pd.DataFrame:
        labels = pd.Series(self.outcomes).map({outcome: label for label, outcome in OUTCOMES.items()})
        return pd.DataFrame({"user": self.users, "a": self.a, "b": self.b, "choice": labels})


@dataclass(frozen=True)
class RatingStream:
    name: str
    catalogue: Catalogue
    users: list[str]
    items: list[str]
    ratings: np.ndarray

    def __len__(self) -> int:
        return len(self.users)

    def select(self, rows: np.ndarray) -> Self:
        users, items = ([column[row] for row in rows.tolist()] for column in (self.users, self.items))
        return replace(self, users=users, items=items, ratings=self.ratings[rows])

    def table(self) -> pd.DataFrame:
        return pd.DataFrame({"user": self.users, "item": self.items, "rating": self.ratings})


Stream: TypeAlias = ChoiceStream | RatingStream


def read_table(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, dtype=_IDS)


def read_catalogue(folder: Path) -> Catalogue:
    if not (folder / "items.csv").exists():
        return {}
    rows = read_table(folder / "items.csv").set_index("item").to_dict("index")
    return {item: {k: v for k, v in features.items() if pd.notna(v)} for item, features in rows.items()}


def read_choices(folder: Path) -> ChoiceStream:
    catalogue = read_catalogue(folder)

    def read(path: Path) -> ChoiceStream:
        rows = read_table(path)
        outcomes = rows.choice.map(OUTCOMES).to_numpy(np.int8)
        return ChoiceStream(
            folder.name, catalogue, rows.user.tolist(), rows.a.tolist(), rows.b.tolist(), outcomes
        )

    test = read(folder / "test.csv").decided() if (folder / "test.csv").exists() else None
    return replace(read(folder / "choices.csv"), test=test)


def read_ratings(folder: Path) -> RatingStream:
    rows = read_table(folder / "ratings.csv")
    columns = rows.user.tolist(), rows["item"].tolist(), rows.rating.to_numpy(float)
    return RatingStream(folder.name, read_catalogue(folder), *columns)


def read_streams(data: Path, names: tuple[str, ...] = ()) -> list[Stream]:
    """The streams in the subfolders of `data`: those named, or else all, choices first."""
    return [
        read(path.parent)
        for file, read in (("choices.csv", read_choices), ("ratings.csv", read_ratings))
        for path in sorted(data.glob(f"*/{file}"))
        if not names or path.parent.name in names
    ]


def simulated(name: str, simulation: Simulation) -> Stream:
    """A simulation's ratings if it has nothing else, and otherwise its choices."""
    catalogue, answers = dict(simulation.catalogue()), simulation.columns()
    if simulation.scenario.ratings == 1:
        return RatingStream(name, catalogue, *answers.ratings())
    return ChoiceStream(name, catalogue, *answers.pairs())
