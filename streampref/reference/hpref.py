"""HPREF's Algorithm 1, and the three baselines that the paper sets beside it."""

from dataclasses import dataclass

import numpy as np

from streampref.reference.gppref import Utility, gppref


@dataclass(frozen=True)
class Task:
    """The items' prior covariance, and choices as rows of users, winners and losers."""

    kernel: np.ndarray
    user_count: int
    users: np.ndarray
    winners: np.ndarray
    losers: np.ndarray
    noise: float = 1.0


@dataclass(frozen=True)
class Partition:
    """Each user's cluster, and each cluster's utility."""

    assignment: np.ndarray
    utilities: list[Utility]

    def probability(self, users: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """P(a is preferred to b) under each user's own cluster."""
        result = np.empty(len(users))
        for cluster, utility in enumerate(self.utilities):
            members = self.assignment[users] == cluster
            result[members] = utility.probability(a[members], b[members])
        return result


def fit_partition(task: Task, assignment: np.ndarray, clusters: int) -> Partition:
    """Line 6: GPPREF on each cluster's choices. An empty cluster keeps the prior."""
    masks = [assignment[task.users] == cluster for cluster in range(clusters)]
    return Partition(
        assignment, [gppref(task.kernel, task.winners[m], task.losers[m], task.noise) for m in masks]
    )


def pooled(task: Task) -> Partition:
    """One GPPREF for everyone."""
    return fit_partition(task, np.zeros(task.user_count, int), 1)


def per_user(task: Task) -> Partition:
    """One GPPREF for each user."""
    return fit_partition(task, np.arange(task.user_count), task.user_count)


def random_partition(task: Task, clusters: int, seed: int = 0) -> Partition:
    """One GPPREF for each of some random groups: Algorithm 1 without its reassignment."""
    return fit_partition(task, np.random.default_rng(seed).integers(clusters, size=task.user_count), clusters)


def predictive_margins(task: Task, utility: Utility) -> np.ndarray:
    """Lines 8 to 11: each user's margins on rightly predicted choices, less those on wrong ones."""
    low, high = utility.mean - utility.deviation, utility.mean + utility.deviation
    i, j = task.winners, task.losers
    right, wrong = utility.mean[i] > utility.mean[j], utility.mean[i] < utility.mean[j]
    margins = right * (low[i] - high[j]) - wrong * (low[j] - high[i])
    return np.bincount(task.users, margins, task.user_count)


def training_accuracy(task: Task, partition: Partition) -> float:
    """Line 12: the sum over users of the share of their choices that their own cluster gets right."""
    right = partition.probability(task.users, task.winners, task.losers) > 0.5
    counts = np.bincount(task.users)
    return float(np.sum(right / counts[task.users]))


def hpref(task: Task, clusters: int, seed: int = 0, max_iterations: int = 50) -> Partition:
    """Algorithm 1: move each user to the cluster with the best margin, while that helps.

    As printed, the objective starts at +∞, the loop ends once it does not fall, and it sums over all
    clusters. This follows the text instead: stop when training accuracy no longer rises.
    """
    best = random_partition(task, clusters, seed)
    objective = training_accuracy(task, best)
    for _ in range(max_iterations):
        margins = [predictive_margins(task, utility) for utility in best.utilities]
        candidate = fit_partition(task, np.argmax(margins, axis=0), clusters)
        candidate_objective = training_accuracy(task, candidate)
        if candidate_objective <= objective:
            break
        best, objective = candidate, candidate_objective
    return best
