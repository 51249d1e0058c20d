from collections import Counter

import numpy as np
import pytest

from streampref.core.errors import OptionError
from streampref.simulation import SHOPS, Shop, simulate


def row(name):
    return int(name[1:])


def appeals(shop, visit):
    return shop.appeal(row(visit.user), visit.rows, visit.context["device"], visit.number)


@pytest.mark.parametrize("several_clicks", [False, True])
def test_only_the_best_page_has_no_regret(several_clicks):
    design = {"positions": (0.5, 1.0, 0.2), "device": 1.0, "fashion": 1.0, "item_tastes": 1.0, "arrival": 20}
    shop = Shop(visits=200, several_clicks=several_clicks, **design)

    def policy(order):
        return lambda visit: [visit.items[place] for place in np.argsort(-appeals(shop, visit))[order]]

    assert shop.run(policy([1, 0, 2])).regret == pytest.approx(0, abs=1e-9)
    assert shop.run(policy([0, 1, 2])).regret > 0.1
    assert shop.run(policy([1, 0])).regret > 0.1


@pytest.mark.parametrize(
    ("several_clicks", "chances"), [(False, [0.4, 0.2]), (True, [0.5, 0.25])], ids=["one", "several"]
)
def test_slots_are_clicked_at_the_stated_rates(several_clicks, chances):
    shop = Shop(visits=3000, users=1, items=2, arrival=0, positions=(1, 0.5), several_clicks=several_clicks)
    assert shop.chances(np.zeros(2)) == pytest.approx(chances)
    shop = Shop(shop.design, 3000, base=0.0)
    expected, events = shop.chances(shop.appeal(0, [1, 0])), []
    takings = shop.run(lambda visit: ["i1", "i0"], events.append)
    clicks = Counter(item for event in events for item in event.get("clicked", ()))
    assert [clicks["i1"] / 3000, clicks["i0"] / 3000] == pytest.approx(expected, abs=0.03)
    assert takings.clicks == clicks.total()
    assert takings.best - takings.regret == pytest.approx(3000 * expected.sum())
    assert max(len(event.get("clicked", ())) for event in events) == 1 + several_clicks


def test_every_policy_meets_the_same_visitors_and_new_items_are_counted():
    shop, logs = Shop(visits=100, arrival=10), ([], [])
    oldest = shop.run(lambda visit: visit.items[:5], logs[0].append)
    newest = shop.run(lambda visit: visit.items[-1:], logs[1].append)
    assert (oldest.new_items, oldest.new_items_shown, newest.new_items_shown) == (9, 0, 9)
    first, second = ([(event.get("user"), event.get("context")) for event in log] for log in logs)
    assert first == second


@pytest.mark.parametrize("name", SHOPS)
def test_a_log_has_its_length_repeats_itself_and_shows_only_what_is_on_offer(name):
    stream = simulate(name, events=600, seed=3, arrival=10)
    events, on_offer = list(stream), set()
    assert len(events) == 600
    assert events == list(stream) != list(simulate(name, events=600, seed=4, arrival=10))
    for event in events:
        if event["type"] == "item":
            (on_offer.add if event.get("available", True) else on_offer.remove)(event["item"])
        else:
            assert set(event.get("shown") or [event["item"]]) <= on_offer
    assert "i0" not in on_offer


def test_views_follow_the_true_appeal_and_purchases_follow_views():
    stream = simulate("interactions", answers=3000, users=1, items=5, arrival=0, fashion=0.0, purchases=0.3)
    events = list(stream)[5:]
    views = Counter(row(event["item"]) for event in events if event["kind"] == "view")
    odds = np.exp(stream.truth.appeal(0, range(5)))
    assert [views[item] / 3000 for item in range(5)] == pytest.approx(odds / odds.sum(), abs=0.03)
    bought = [place for place, event in enumerate(events) if event["kind"] == "purchase"]
    assert bought
    assert all(events[place - 1] == events[place] | {"kind": "view"} for place in bought)


@pytest.mark.parametrize(
    ("page", "cause"),
    [([], "1 to 5 different"), (["i1", "i1"], "different"), (["i60"], "not on offer"), ([3], "not on offer")],
)
def test_a_page_that_the_shop_cannot_show_is_refused(page, cause):
    with pytest.raises(OptionError, match=cause):
        Shop().run(lambda visit: page)


@pytest.mark.parametrize(
    "change", [{"positions": ()}, {"positions": (2,)}, {"items": 4}, {"purchases": 2}, {"colour": 1}]
)
def test_a_bad_design_is_refused_by_name(change):
    with pytest.raises(OptionError, match=next(iter(change))):
        Shop(**change)
