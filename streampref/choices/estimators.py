"""The public choice models."""

from collections.abc import Sequence

import numpy as np

from streampref.choices.estimator import ChoiceEstimator
from streampref.choices.kernels.cache import MOST_CLUSTERS
from streampref.choices.queries.explanations import describe_segments, memberships
from streampref.choices.results import Segment
from streampref.core.checks import check_count_option, check_word_option
from streampref.core.types import Features, Id
from streampref.online.guard import locked
from streampref.online.updating import check_user_updates

WINDOW = 300_000
MAX_USERS = 5_000_000
MAX_ITEMS = 1_000_000


class GPPref(ChoiceEstimator):
    """One Gaussian-process utility for all users, learned online from their choices.

    `P(a beats b) = Phi(utility(a) - utility(b))`. The options are those of `HPref`.

    Examples
    --------
    >>> model = GPPref()
    >>> model.learn_one({"a": "tuna", "b": "eel"}, True)
    >>> model.rank(None)
    ['tuna', 'eel']

    References
    ----------
    W. Chu and Z. Ghahramani, "Preference learning with Gaussian processes", ICML 2005.
    """

    _personal = False

    def __init__(
        self,
        window: int | None = WINDOW,
        refresh_every: int | None = None,
        categorical: Sequence[str] | None = None,
        controls: Sequence[str] | None = None,
        max_users: int = MAX_USERS,
        max_items: int = MAX_ITEMS,
        seed: int | None = 0,
    ) -> None:
        self.window = window
        self.refresh_every = refresh_every
        self.categorical = categorical
        self.controls = controls
        self.max_users = max_users
        self.max_items = max_items
        self.seed = seed
        self._start(clusters=1, by_margin=False)


class HPref(ChoiceEstimator):
    """Each user's utilities, learned online and shared within clusters of like-minded users.

    `utility(user, item) = offset[item] + vector(item) @ (cluster's mean + user's deviation) + item_effect`,
    and `P(a beats b) = Phi(utility(a) - utility(b))`.

    Parameters
    ----------
    clusters
        How many clusters, up to 16. None learns the number.
    window
        How many of the latest comparisons shape the clusters. None keeps all and assumes no drift.
    refresh_every
        The most comparisons between refreshes; by default a third of the window. A young stream is
        refreshed more often.
    assignment
        "evidence" weighs a user's clusters by Bayes' rule. "margin" is the paper's hard rule.
    categorical
        Features whose numbers are labels.
    controls
        Features, such as position, that are fitted but left out of rankings.
    max_users, max_items
        Past these, the longest idle are evicted. Sets of features shown with answers evict only each other.
    seed
        Equal seeds and equal events give equal models. None is 0.

    Examples
    --------
    >>> model = HPref()
    >>> for _ in range(3):
    ...     model.learn_one({"user": "ann", "a": "tuna", "b": "eel"}, True)
    ...     model.learn_one({"user": "bob", "a": "tuna", "b": "eel"}, False)
    >>> model.rank("ann"), model.rank("bob")
    (['tuna', 'eel'], ['eel', 'tuna'])

    References
    ----------
    M. Peters and W. Ketter, "Learning sparse heterogeneous user preferences".
    """

    def __init__(
        self,
        clusters: int | None = None,
        window: int | None = WINDOW,
        refresh_every: int | None = None,
        assignment: str = "evidence",
        categorical: Sequence[str] | None = None,
        controls: Sequence[str] | None = None,
        max_users: int = MAX_USERS,
        max_items: int = MAX_ITEMS,
        seed: int | None = 0,
    ) -> None:
        if clusters is not None:
            check_count_option("clusters", clusters, most=MOST_CLUSTERS)
        check_word_option("assignment", assignment, ("evidence", "margin"))
        self.clusters = clusters
        self.window = window
        self.refresh_every = refresh_every
        self.assignment = assignment
        self.categorical = categorical
        self.controls = controls
        self.max_users = max_users
        self.max_items = max_items
        self.seed = seed
        self._start(clusters and int(clusters), by_margin=assignment == "margin")

    @locked
    def update_user(self, id: Id, features: Features | None) -> None:
        """Merge features into a user, for a better first guess at their taste."""
        self._model.update_users(check_user_updates([id], [features]))

    @locked
    def membership(self, user: Id | None) -> dict[int, float]:
        """The probability that the user belongs to each segment, by label."""
        layout = self._model.layout
        chances = memberships(layout, np.array([self._user_row(user)]))[0]
        return dict(sorted(zip(layout.fitted.segmentation.labels.tolist(), chances.tolist(), strict=True)))

    @locked
    def segments(self, top: int = 5) -> list[Segment]:
        """The groups of like-minded users, largest first. Each user in the window is in their likeliest one.

        The groups themselves are those of the last refresh. For findings that depend on the answers alone,
        call `refresh()` first, on a copy if the model is to go on learning: every command does.
        """
        return describe_segments(self._model.layout, self._surveys.current(), top)

    @locked
    def segment_sizes(self) -> dict[int, int]:
        """How many of the window's users each segment had at the last refresh, by label."""
        segmentation = self._model.layout.fitted.segmentation
        sizes = zip(segmentation.labels.tolist(), segmentation.sizes.tolist(), strict=True)
        return {label: size for label, size in sizes if size}
