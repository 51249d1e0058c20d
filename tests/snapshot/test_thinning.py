import shutil

import numpy as np
import pytest

from streampref import Learner, OptionError
from streampref.snapshot import StateFolder
from streampref.snapshot.rollback import restorable
from streampref.snapshot.thinning import DEFAULT, Keep

HOUR, DAY = 3600, 86400


def ages(state, now):
    return [now - one.header.written for one in restorable(state)[0]]


@pytest.mark.parametrize(("least", "most"), [(60, 60), (1, 300), (HOUR, HOUR), (10, 3 * HOUR)])
def test_there_is_always_one_about_an_hour_old_and_one_about_a_day_old(least, most):
    keep, kept, now, gaps = Keep.parse(DEFAULT), [0.0], 0.0, np.random.default_rng(0)
    while now < 6 * DAY:
        kept.append(now := now + gaps.uniform(least, most))
        kept = [kept[index] for index in sorted(keep.choose(kept))]
        assert len(kept) <= 7
        for age in (HOUR, DAY):
            if now >= age:
                assert any(age <= now - time < 2 * age + most for time in kept)
                assert any(abs(now - time - age) <= (age + most) / 2 for time in kept)


def test_the_ages_hold_across_restarts_and_copies(tmp_path, clock):
    learner, start, state = Learner(), clock.now, StateFolder(tmp_path / "0")
    for step in range(120):
        if step == 70:  # a copy has new times on its files
            state = StateFolder(shutil.copytree(state.path, tmp_path / "1", copy_function=shutil.copyfile))
        if step % 7 == 0:
            writer, _ = StateFolder(state.path, "2,10m,40m" if step == 0 else None).claim()
        clock.now += 60
        writer.write(learner, {})
        found = ages(state, clock.now)
        assert len(found) <= 6
        for age in (600, 2400):
            assert clock.now - start <= age or any(age <= one < 2 * age for one in found)


def test_a_count_alone_keeps_no_more(tmp_path, clock):
    writer, _ = (state := StateFolder(tmp_path, "2")).claim()
    for _ in range(4):
        clock.now += HOUR
        writer.write(Learner(), {})
    assert ages(state, clock.now) == [HOUR, 0]


@pytest.mark.parametrize("text", ["", "0", "1h", "3,1", "3,0h", "3,1w", "3,,1d", "-1"])
def test_a_bad_rule_is_refused(tmp_path, text):
    with pytest.raises(OptionError, match="as in 3,1h,1d"):
        StateFolder(tmp_path, text)
