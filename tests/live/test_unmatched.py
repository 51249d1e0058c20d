from streampref import HPref, Learner
from streampref.live.unmatched import ENOUGH_ANSWERS, check_options


def test_the_warning_waits_for_enough_answers_and_a_scored_list_is_not_a_second_one(caplog):
    views = [{"type": "interaction", "user": n % 97, "item": n % 31} for n in range(ENOUGH_ANSWERS)]
    learner = Learner(HPref(controls=["lenght"]))
    learner.process_many(views[:-1])
    assert learner.summary()["lists"]["n"]
    assert not check_options([learner]) and not caplog.messages
    learner.process(views[-1])
    assert check_options([learner]) and "'lenght'" in caplog.text
