import random

import pytest

from streampref import Learner
from streampref.events.files import ReadOptions, read_events
from tests.cli.conftest import answer, write
from tests.cli.resuming import checkpoint, events, said


def impressions(start, stop):
    """On a phone people click a, and elsewhere b."""
    rows = ["request,user,position,item,clicked,device\n"]
    for page in range(start, stop):
        draw = random.Random(page)
        user, (device, liked) = draw.randrange(50), draw.choice([("phone", "a"), ("pc", "b")])
        for at, item in enumerate(draw.sample("abc", 3), 1):
            rows.append(f"r{page},{user},{at},{item},{int(item == liked)},{device}\n")
    return rows


def views(start, stop):
    draws = map(random.Random, range(start, stop))
    rows = (f"{d.randrange(50)},{d.randrange(30)},{d.choice(['view', 'buy'])}\n" for d in draws)
    return ["user,item,event\n", *rows]


def test_logs_that_are_read_as_they_grow_give_the_model_of_one_run():
    write("views.csv", views(0, 300))
    write("pages.csv", impressions(0, 150))
    whole = Learner()
    whole.process_many(event for _, event in read_events("views.csv"))
    whole.process_many(event for _, event in read_events("pages.csv", ReadOptions(context=("device",))))
    write("views.csv", views(0, 100))
    assert events("views.csv") == 100
    write("views.csv", views(0, 300))
    write("pages.csv", impressions(0, 100)[:-1])
    assert "waits for the rest" in said("views.csv pages.csv --context device")
    write("pages.csv", impressions(0, 150))
    assert events("views.csv pages.csv --context device") == 450
    resumed = checkpoint().learner
    for device, best in (("phone", "a"), ("pc", "b")):
        query = {"items": [*"abc"], "context": {"device": device}, "scores": True, "explore": False}
        assert resumed.recommend("new", **query) == whole.recommend("new", **query)
        assert resumed.recommend("new", **query)[0][0] == best


def test_held_out_clicks_are_scored_and_never_learned():
    write("pages.csv", impressions(0, 150))
    write("later.csv", impressions(150, 200))
    write("views.csv", ["user,item,event\n", "new,a,view\n", "new,unknown,view\n", "new,b,dislike\n"])
    line = "replay pages.csv --test later.csv --test views.csv --interactions --scores-only"
    summary, blind = answer(f"{line} --context device"), answer(line)
    held_out = summary["held_out"]
    assert (summary["events"], held_out["pages"]["n"], held_out["interactions"]["n"]) == (150, 50, 3)
    assert held_out["pages"]["accuracy"] == 1 > 0.7 > blind["held_out"]["pages"]["accuracy"]
    assert (held_out["lists"]["n"], held_out["lists"]["hit_rate"]) == (2, 0.5)


def test_a_state_of_interactions_cannot_gain_categories():
    write("views.csv", views(0, 100))
    events("views.csv")
    assert "without --by" in said("views.csv --by event", status=1)


def test_ratings_pay_for_lists_only_if_something_will_show_them():
    saved = answer("replay ratings.csv --scores-only --state ratings")
    assert saved.pop("lists")["n"]
    assert answer("replay ratings.csv --scores-only") == saved
    write("views.csv", views(0, 100))
    kept = answer("replay ratings.csv views.csv --scores-only --state state")
    assert answer("replay ratings.csv views.csv --scores-only") == kept
    assert kept["lists"]["n"]


def dump(order):
    """Item n is met in proportion to 1 / n."""
    draw, items = random.Random(0), range(1, 301)
    rows = {(draw.randrange(150), item) for item in draw.choices(items, [1 / n for n in items], k=4000)}
    return ["user,item\n", *(f"{user},{item}\n" for user, item in sorted(rows, key=order))]


@pytest.mark.parametrize(
    "order",
    [lambda row: row[::-1], lambda row: row, lambda row: (row[0], str(row[1]))],
    ids=["by item", "by user", "as text"],
)
@pytest.mark.parametrize("rated", [False, True])
def test_a_dump_that_is_sorted_by_item_is_not_taken_to_be_in_order_of_time(order, rated):
    rows = dump(order)
    if rated:
        rows = ["user,item,rating\n", *(f"{row.strip()},4\n" for row in rows[1:])]
    write("dump.csv", rows)
    assert "sorted by item" in said("dump.csv")
    assert "sorted by item" not in said("dump.csv")
    learner = checkpoint().learner
    assert learner.events == len(rows) - 1
    lists = [learner.recommend(user, 5) for user in (None, *range(20))]
    assert sum(int(item) <= 40 for items in lists for item in items) > 0.9 * 5 * len(lists)


def test_a_log_in_order_of_time_keeps_it_however_it_begins():
    launch = [f"{user},launch\n" for user in range(1200)]
    later = [f"{n},{('launch', 'old', 'new', 'new')[n % 2 + 2 * (n > 600)]}\n" for n in range(1200)]
    write("log.csv", ["user,item\n", *launch, *later])
    assert "sorted by item" not in said("log.csv")
    assert checkpoint().learner.recommend(None, 1) == ["new"]
