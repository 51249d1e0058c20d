"""Counts that never fall, although the learners behind them are loaded, dropped and replaced."""

from collections import Counter
from collections.abc import Sequence

from streampref.learner import Learner, combined_summary
from streampref.learner.options import MODELS
from streampref.learner.scores import PARTS

_BY_MODEL = ("evicted_users", "evicted_items", "evicted_variants", "refreshes")
_SCALES = (("features", "unit_changes"), ("ratings", "scale_changes"))


class Totals:
    """Each count's key is its name, then its part or model if it has one, as in `("answers", "picks")`."""

    def __init__(self) -> None:
        self._carried: Counter[tuple[str, ...]] = Counter()

    def of(self, learners: Sequence[Learner]) -> Counter[tuple[str, ...]]:
        """With the learners that are held now."""
        totals = _counts(learners)
        totals.update(self._carried)
        return totals

    def replace(self, old: Sequence[Learner], new: Sequence[Learner], count_gains: bool = False) -> None:
        """The totals stay as they were; or, with `count_gains`, rise where `new` is ahead of `old`."""
        fall = _counts(old)
        fall.subtract(_counts(new))
        self._carried.update(+fall if count_gains else fall)


def _counts(learners: Sequence[Learner]) -> Counter[tuple[str, ...]]:
    summary = combined_summary(learners) if learners else {}
    counts: Counter[tuple[str, ...]] = Counter(
        {(name,): summary.get(name, 0) for name in ("events", "rejected")}
    )
    counts.update(
        {("answers", part): summary[part]["n"] for part in (*PARTS, "interactions") if part in summary}
    )
    for learner in learners:
        for model in MODELS:
            own = getattr(learner, model).counts()
            counts.update({(name, model): own[name] for name in _BY_MODEL})
            counts.update({("scale_changes", model, of): own[name] for of, name in _SCALES if name in own})
    return counts
