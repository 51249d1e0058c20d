"""Files as this field saves them, from the command line to the findings."""

import json
import random
import re
from itertools import permutations
from pathlib import Path

import pytest

from streampref.cli import inputs, replaying
from tests.cli.conftest import answer, lines, run, write
from tests.events.saving import WAYS, as_csv, as_json_lines, workbook

FRUIT = ["kiwi", "fig", "lime", "pear"]


def save(name, content):
    content = as_csv(content) if isinstance(content, list) else content
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)


def order(line):
    return [standing["item"] for standing in answer(f"replay {line}")["leaderboard"]]


def refusal(line, **options):
    result = run(f"replay {line}", status=1, **options)
    assert result.stdout == ""
    return result.stderr.partition("Error: ")[2].strip()


def advice(message):
    return re.search(r"give (--.*?)(?: or,|$)", message)[1]


def round_robin(names, header, result):
    """Each meets each other twice, and the earlier name wins."""
    games = [(a, b, result(a, b, names.index(a) < names.index(b))) for a, b in permutations(names, 2)]
    return [dict(zip(header.split(","), game, strict=True)) for game in games * 5]


def trips(count=150):
    """Long tasks, one to a user. Everyone likes a low price, and rail is often not on offer."""
    rng, rows = random.Random(0), []
    for user in range(count):
        prices = {mode: rng.randrange(1, 9) for mode in ("bus", "car", "rail")[: rng.choice([2, 3])]}
        chosen = min(prices, key=lambda mode: prices[mode] + rng.gauss(0, 2))
        rows += [
            {"user": f"u{user}", "task": 1, "item": mode, "chosen": int(mode == chosen), "price": price}
            for mode, price in prices.items()
        ]
    return rows


def test_winners_named_a_and_b_are_refused_and_the_advice_ranks_them():
    save("v.csv", round_robin("ABC", "model_a,model_b,winner", lambda a, b, won: a if won else b))
    assert order(f"v.csv {advice(refusal('v.csv'))}") == ["A", "B", "C"]


@pytest.mark.parametrize("labels", ["", "--labels H=a,D=tie"])
def test_home_draw_away_is_refused_until_each_label_has_a_meaning(labels):
    games = round_robin(FRUIT, "Home,Away,Result", lambda a, b, won: "H" if won else "A")
    save("v.csv", [*games, {"Home": "fig", "Away": "lime", "Result": "D"}])
    line = "v.csv --columns a=Home,b=Away,choice=Result"
    message = refusal(f"{line} {labels}")
    assert "the labels 'A', 'D', 'H'" in message
    assert not labels or "no meaning is known for 'A'." in message
    assert order(f"{line} {advice(message)}") == FRUIT


@pytest.mark.parametrize("typed", [False, True])
def test_votes_of_which_only_the_ties_are_read_fail(typed):
    votes = round_robin(FRUIT, "a,b,choice", lambda a, b, won: "left" if won else "right")
    votes += [{"a": "fig", "b": "lime", "choice": "tie"}] * 1200
    save("votes", as_json_lines([vote | {"type": "choice"} for vote in votes]) if typed else votes)
    assert "'left'" in refusal("votes")


def test_evalicas_votes_load_as_they_are():
    save("v.csv", round_robin(FRUIT, "left,right,winner", lambda a, b, won: "left" if won else "right"))
    assert order("v.csv") == FRUIT


def test_numeric_winners_are_names():
    save("v.csv", round_robin([101, 102, 103], "a,b,winner", lambda a, b, won: a if won else b))
    assert order("v.csv") == order("v.csv --labels names") == ["101", "102", "103"]


@pytest.mark.parametrize("ranks", [(None, 1, None, 2), (2, 1, 2, 3)], ids=["top two of four", "tied ranks"])
def test_partial_and_tied_rankings_stay_whole(ranks):
    ranking = list(zip(["fig", "kiwi", "lime", "pear"], ranks, strict=True))
    save(
        "r.csv", [{"user": user, "item": item, "rank": rank} for user in range(30) for item, rank in ranking]
    )
    summary = answer("replay r.csv")
    assert (summary["rankings"]["n"], summary["rejected"]) == (30, 0)
    assert summary["leaderboard"][0]["item"] == "kiwi"


@pytest.mark.parametrize("title", ["item", "fruit"])
def test_row_numbers_are_not_the_items(title):
    rows = [
        {
            "user": task // 4,
            "task": task,
            title: fruit,
            "chosen": int(fruit == "kiwi"),
            "price": task * at % 5,
        }
        for task in range(40)
        for at, fruit in enumerate(FRUIT)
    ]
    save("t.csv", [{"id": number, **row} for number, row in enumerate(rows, 1)])
    items = order("t.csv" if title == "item" else "t.csv --columns item=fruit")
    assert (items[0], sorted(items)) == ("kiwi", sorted(FRUIT))


def test_unanswered_tasks_are_not_none_of_these():
    save("all.csv", [row | {"chosen": None} if row["user"][-1] in "05" else row for row in trips()])
    save("answered.csv", [row for row in trips() if row["user"][-1] not in "05"])
    assert answer("replay all.csv") == answer("replay answered.csv") | {"rejected": 30}


def test_rows_that_were_not_available_were_not_shown():
    padded = []
    for row in trips():
        if row["item"] == "bus" and padded and padded[-1]["item"] == "car":
            padded.append(padded[-1] | {"item": "rail", "chosen": 0, "price": 0, "avail": 0})
        padded.append(row | {"avail": 1})
    save("padded.csv", padded)
    save("long.csv", trips())
    assert answer("replay padded.csv") == answer("replay long.csv")


@pytest.fixture
def styled_votes():
    """birch is weaker than atlas, and wins by writing more."""
    rng, votes, skill = random.Random(0), [], {"atlas": 1, "birch": 0, "cedar": -1}
    for _ in range(600):
        a, b = rng.sample(list(skill), 2)
        lengths = [round(rng.gauss(7 if name == "birch" else 5.5, 0.7), 2) for name in (a, b)]
        won = skill[a] - skill[b] + 1.5 * (lengths[0] - lengths[1]) > rng.gauss(0, 1)
        vote = {"model_a": a, "model_b": b, "winner": "model_a" if won else "model_b", "judge": "j1"}
        votes.append(vote | {"log_length_a": lengths[0], "log_length_b": lengths[1]})
    save("arena.csv", votes)
    return votes


def test_paired_features_can_be_controlled_for(styled_votes):
    assert order("arena.csv --columns _=log_length_a,_=log_length_b")[0] == "birch"
    assert order("arena.csv --controls log_length") == ["atlas", "birch", "cedar"]


def test_the_reading_is_told_once_in_three_lines(styled_votes):
    assert run("replay arena.csv arena.csv --json").stderr.splitlines()[:4] == [
        "arena.csv: read as votes: a=model_a, b=model_b, choice=winner (model_a: a, model_b: b)",
        "  features: log_length as numbers",
        "  not used: judge",
    ]


def test_json_lines_without_a_type_are_a_table(styled_votes):
    save("arena.jsonl", as_json_lines(styled_votes))
    for options in ("", "--columns user=judge"):
        assert answer(f"replay arena.jsonl {options}") == answer(f"replay arena.csv {options}")


@pytest.mark.parametrize("option", ["--controls", "--categorical"])
@pytest.mark.parametrize("files", ["tasks.csv", "choices.csv --items items.csv", "events.jsonl", "-"])
def test_a_name_that_matches_no_feature_is_refused_before_anything_is_saved(monkeypatch, option, files):
    monkeypatch.setattr(replaying, "CHECKPOINT_SECONDS", 0)
    piped = Path("events.jsonl").read_bytes()
    name = "price" if ".csv" in files else next(iter(json.loads(piped.splitlines()[0])["features"]))
    message = refusal(f"{files} {option} {name}q --state state", input=piped)
    assert message == f"{option}: no file has a feature '{name}q'; did you mean '{name}'?"
    assert "holds no checkpoint" in run("inspect --state state", status=1).stderr
    run(f"replay {files} {option} {name} --scores-only", input=piped)


def test_a_state_carries_on_with_a_file_that_lacks_its_controls():
    run("replay tasks.csv --controls price --state state")
    assert answer("replay rankings.csv --controls price --state state")["events"] == 240


def test_a_long_log_does_not_make_its_new_rejections_rare():
    run("replay ratings.csv --state state")
    write("ratings.csv", [*lines("ratings.csv"), *(f"u1,i1,{word},5\n" for word in ("one", "two", "six"))])
    message = refusal("ratings.csv --state state")
    assert "3 of 3 rows were rejected" in message
    assert answer(f"replay ratings.csv --state state {advice(message)}")["rejected"] == 3


def test_an_option_need_match_only_one_of_the_files(monkeypatch):
    monkeypatch.setattr(inputs, "_MOST_KEPT_OPEN", 1)
    write("stars.csv", ["user,item,stars,timestamp\n", *lines("ratings.csv")[1:]])
    files = "--items items.csv --users users.csv"
    assert answer(f"replay stars.csv {files} --columns rating=stars") == answer(f"replay ratings.csv {files}")
    assert "did you mean 'region'" in refusal("ratings.csv --users users.csv --columns area=regoin")


@pytest.mark.parametrize("option", ["--test", "--items", "--users"])
def test_every_file_is_refused_alike(option):
    header = "item,rating" if option == "--test" else "id,age"
    write("bad.csv", [f"{header}\n", *(f"i{row},{row % 5 or 'old'}\n" for row in range(100))])
    message = refusal(f"ratings.csv {option} bad.csv")
    assert "20 of 100 rows were rejected" in message
    run(f"replay ratings.csv {option} bad.csv {advice(message)}")


@pytest.mark.parametrize("columns", ["", "--columns chosen=best"])
def test_best_worst_tasks_are_best_worst_events(columns):
    rng, rows, events = random.Random(0), [], []
    for task in range(60):
        shown = rng.sample(FRUIT, 3)
        best, _, worst = sorted(shown, key=FRUIT.index)
        rows += [
            {"task": task, "item": one, "best": int(one == best), "worst": int(one == worst)} for one in shown
        ]
        events.append({"type": "pick", "chosen": best, "worst": worst, "among": shown})
    save("t.csv", rows)
    save("t.jsonl", as_json_lines(events))
    assert answer(f"replay t.csv {columns}") == answer("replay t.jsonl")
    assert order(f"t.csv {columns}") == FRUIT


@pytest.mark.parametrize("form", ["wide", "no task column", "xlogit", "logitr", "xlsx"])
def test_other_forms_of_tasks_give_the_model_of_the_long_csv(form):
    save("long.csv", rows := trips())
    if form == "wide":
        users = {
            row["user"]: dict.fromkeys(("user", "choice", "price_bus", "price_car", "price_rail"))
            for row in rows
        }
        for row in rows:
            users[row["user"]] |= {"user": row["user"], f"price_{row['item']}": row["price"]}
            users[row["user"]] |= {"choice": row["item"]} if row["chosen"] else {}
        save("other", list(users.values()))
    elif form == "no task column":
        save("other", [{name: cell for name, cell in row.items() if name != "task"} for row in rows])
    elif form == "xlsx":
        save("other", WAYS["xlsx"](rows))
    else:
        task = "chid" if form == "xlogit" else "obsID"
        write("other", [f"id,{task},alt,choice,price\n", *lines("long.csv")[1:]])
    assert answer("replay -", input=Path("other").read_bytes()) == answer("replay long.csv")


def test_one_workbook_can_hold_the_answers_and_the_items():
    items = [{"item": fruit, "price": price} for price, fruit in enumerate(FRUIT)]
    votes = round_robin(FRUIT, "a,b,winner", lambda a, b, won: a if won else b)
    save("book.xlsx", workbook(**{"Ann's $votes": votes, "Pilot": votes[:3], "Fruit": items}))
    save("votes.csv", votes)
    save("fruit.csv", items)
    line = "book.xlsx --items book.xlsx --sheet Fruit"
    assert answer(f"replay {line} {advice(refusal('book.xlsx'))}") == answer(
        "replay votes.csv --items fruit.csv"
    )


def test_weights_totals_and_prices_in_dollars():
    rows = trips()
    save("clean.csv", [row | {"weight": 2} for row in rows])
    total = dict.fromkeys(rows[0]) | {"user": "Total", "chosen": 150, "weights": 900}
    save("typed.csv", [*(row | {"price": f"${row['price']}.00", "weights": 2} for row in rows), total])
    summary = answer("replay typed.csv")
    assert summary == answer("replay clean.csv") | {"rejected": 1}
    assert [name for name in summary["part_worths"] if not name.startswith("item=")] == ["price"]


def test_joined_files_with_their_columns_in_different_orders_are_refused():
    write("joined.csv", ["user,item,rating\n", "ann,eel,4\n" * 30, "item,user,rating\n", "egg,bob,3\n" * 30])
    assert "line 32 is the header again" in " ".join(run("replay joined.csv", 1).stderr.split())
