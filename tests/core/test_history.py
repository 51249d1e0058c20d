"""The pooled history against plain lists."""

from hypothesis import given
from hypothesis import strategies as st

from streampref.core.history import History, append
from streampref.core.ids import IdTable

WINDOW, KEEP = 6, 2
users = st.integers(0, 3)
actions = st.tuples(
    st.sampled_from(["add", "add", "add", "add", "forget", "merge", "trim", "reload"]), users, users
)


@given(st.lists(actions, min_size=20, max_size=80))
def test_any_sequence_of_changes_matches_lists(script):
    history, times = History([], [], window=WINDOW, keep=KEEP, max_users=10), {}
    for action, user, other in script:
        if action == "add":
            append(history.log, history.add(user))
            times.setdefault(user, []).append(history.clock)
        elif action == "forget" and user in times:
            history.forget(history.ids.find(user))
            del times[user]
        elif action == "merge" and user != other and {user, other} <= times.keys():
            history.merge(history.ids.find(user), history.ids.find(other))
            times[other] = sorted(times[other] + times.pop(user))
        elif action == "trim":
            history.trim()
        elif action == "reload":
            history.restore(history.to_state())
        rows, starts, events = history.window()
        found = {
            history.ids.ids[row]: events["time"][starts[i] : starts[i + 1]].tolist()
            for i, row in enumerate(rows)
        }
        recent = {
            user: [time for time in own if time > history.clock - WINDOW] for user, own in times.items()
        }
        assert found == {user: own for user, own in recent.items() if own}
        for each, own in times.items():
            assert history.latest(history.ids.find(each))["time"].tolist() == own[::-1][:KEEP]


def test_the_longest_idle_user_is_evicted():
    history = History([], [], window=None, keep=KEEP, max_users=3)
    for user in ("ann", "bob", "cy", "ann"):
        append(history.log, history.add(user))
    history.make_room()
    assert (list(history.ids.rows), history.ids.evicted) == (["ann", "cy"], 1)


@given(st.lists(st.text(st.characters(), min_size=1) | st.integers(), unique_by=str))
def test_ids_read_back_as_they_were_given(ids):
    table = IdTable(1000)
    rows = [table.add(id_) for id_ in ids]
    loaded = IdTable.from_state(table.to_state())
    assert loaded.ids[1:] == ids
    assert loaded.find_many(ids).tolist() == rows
