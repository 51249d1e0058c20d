"""The warning about a name in `controls` or `categorical` that the stream's features never have."""

import logging
from collections.abc import Sequence

from streampref.events.tables.names import near
from streampref.learner import Learner, combined_summary
from streampref.report.curves import answers_in
from streampref.report.report import unmatched_options

ENOUGH_ANSWERS = 1000
"""Other events do not count: a catalogue may come first, and a control only with the answers."""

log = logging.getLogger(__name__)


def check_options(learners: Sequence[Learner]) -> bool:
    """Warn of each such name. Returns False, and says nothing, while it is too early to tell."""
    if not learners or answers_in(combined_summary(learners)) < ENOUGH_ANSWERS:
        return False
    models = [model for learner in learners for model in (learner.choices, learner.ratings)]
    for name in unmatched_options(learners):
        known = sorted({feature for model in models for feature in model.feature_names()})
        log.warning(
            "controls or categorical names %r, which is no feature so far; %s", name, near(name, known)
        )
    return True
