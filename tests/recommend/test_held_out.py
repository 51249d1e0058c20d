from streampref.events.batch import Batch
from streampref.events.codec import parse_each
from streampref.learner.held_out import HeldOut
from tests.recommend.shops import loyal, page, state_of, taught


def test_held_out_interactions_and_pages_are_scored_and_change_nothing():
    events = loyal(users=300, each=12, visits=6)
    learner = taught(events[:1500])
    before, held_out = state_of(learner), HeldOut(learner)
    held_out.score(Batch.of(parse_each([*events[1500:], page("user-0", ["boots-1", "new"], "new")])))
    scores = held_out.summary()
    assert scores["lists"]["n"] == 300 and scores["lists"]["hit_rate"] > 0.7 and scores["pages"]["n"] == 1
    assert state_of(learner) == before
