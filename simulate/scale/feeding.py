"""Feed either estimator simulated answers, and note what it costs."""

import resource
import sys
import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from simulate.tables import verdict
from streampref import HPref, PolynomialRater
from streampref.simulation import Answers, Simulation, simulate

BATCH = 1024


@dataclass(frozen=True)
class Subject:
    """One of the two estimators, on sizes multiplied by `scale`."""

    rates: bool
    scale: float

    def size(self, full: int) -> int:
        return max(2, round(full * self.scale))

    def simulation(self, answers: int, users: int, items: int, **changes: Any) -> Simulation:
        sizes = {"users": self.size(users), "items": self.size(items), "tilt": 0.2, "noise": 0.5}
        return simulate(
            "ratings" if self.rates else "clusters", 0, 0, answers=self.size(answers), **sizes, **changes
        )

    def model(self, simulation: Simulation | None = None, **options: Any) -> Any:
        model = PolynomialRater(**options) if self.rates else HPref(**options)
        for item, features in simulation.catalogue() if simulation else ():
            model.update_item(item, features)
        return model

    def columns(self, answers: Answers) -> tuple[Any, ...]:
        return answers.ratings() if self.rates else answers.pairs()

    def feed(self, model: Any, batches: Iterable[tuple[Any, ...]]) -> "Record":
        """Only the model's calls are timed, not the simulator that makes their input."""
        sizes, seconds, finite = [], [], True
        process = model.process_ratings if self.rates else model.process_pairs
        for columns in batches:
            start = time.process_time()
            predictions, _ = process(*columns)
            seconds.append(time.process_time() - start)
            sizes.append(len(predictions))
            finite &= bool(np.isfinite(predictions).all())
        return Record(np.array(sizes), np.array(seconds), finite)

    def feed_answers(self, model: Any, blocks: Iterable[Answers]) -> "Record":
        parts = (block[at : at + BATCH] for block in blocks for at in range(0, len(block), BATCH))
        return self.feed(model, map(self.columns, parts))


@dataclass(frozen=True)
class Record:
    """Each batch's size and CPU time, and whether every prediction was finite."""

    sizes: np.ndarray
    seconds: np.ndarray
    finite: bool

    def rate(self, start: float = 0.0, stop: float = 1.0) -> float:
        """Events per CPU second, between two shares of the stream."""
        events, seconds = (np.cumsum(np.append(0, column)) for column in (self.sizes, self.seconds))
        began, ended = np.interp(np.array([start, stop]) * events[-1], events, seconds)
        return float((stop - start) * events[-1] / (ended - began))

    def rate_kept(self) -> tuple[str, str, str]:
        """A row of the results."""
        kept = self.rate(0.9, 1.0) / self.rate(0.1, 0.2)
        return "The last tenth's rate against the second tenth's", f"{kept:.0%}", verdict("70%", kept >= 0.7)


def peak_megabytes() -> float:
    """This process's highest resident memory so far, with Python, the libraries and the simulator in it."""
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6
