"""Long tables give the same events and errors wherever their blocks end."""

import random
from unittest.mock import patch

import pytest

from streampref import EventError
from streampref.core.limits import MAX_ALTERNATIVES
from streampref.events import Pick, text
from streampref.events.files import EventFile, ReadOptions

# The events and the errors for each seed. They were checked against a reader that judged row by row.
COUNTS = {
    "user,task,item,chosen": [(489, 23), (491, 20), (494, 15)],
    "user,task,item,chosen,price,weights,available,context.device": [(492, 14), (494, 11), (496, 8)],
    "user,task,alt,best,worst,price": [(497, 10), (495, 10), (497, 9)],
    "user,alt,chosen,price": [(477, 31), (491, 10), (493, 9)],
    "user,task,item,rank": [(495, 17), (496, 15), (495, 14)],
    "solo,item,rank": [(490, 25), (499, 3), (496, 12)],
    "user,page,position,item,clicked,context.device": [(490, 13), (494, 9), (489, 17)],
    "user,page,item,clicked": [(497, 15), (499, 12), (489, 20)],
    "user,position,item,clicked": [(496, 15), (496, 9), (492, 14)],
}


def table(header, seed):
    """Questions of three rows in any order, among which a cell or a row is sometimes spoiled."""
    draw, names, lines = random.Random(seed), header.split(","), [header.replace("solo", "user")]
    for number in range(500):
        best, order = draw.choice([0, 1, 2, 2, 3]), [0, 1, 2]
        if "task" in names or "page" in names:
            draw.shuffle(order)
        for at in order:
            cells = {
                **dict.fromkeys(["task", "page"], number - 7 * (number % 90 == 89)),
                **dict.fromkeys(
                    ["chosen", "best", "clicked"], int(at == best % (3 if "best" in names else 4))
                ),
                **dict.fromkeys(["alt", "rank", "position"], at + 1),
                "user": f"u{number // 10}",
                "solo": f"u{number}",
                "item": f"i{(number + at) % 9}",
                "worst": int(at == (best + 1) % 3),
                "price": draw.randrange(9),
                "available": 1,
                "weights": 1 + number % 2,
                "context.device": "ab"[number % 2],
            }
            row = [str(cells[name]) for name in names]
            if draw.random() < 0.01:
                row[draw.randrange(len(row))] = draw.choice(["", "0", "1"])
            lines += [",".join(row) + ",," * (draw.random() < 0.001)] * (draw.random() > 0.002)
    return "\n".join(lines) + "\n"


@pytest.mark.parametrize("header", COUNTS)
@pytest.mark.parametrize("seed", range(3))
def test_the_size_of_blocks_changes_nothing(read, header, seed):
    def entries(size):
        with patch.object(text, "BLOCK_BYTES", size):
            found = read(table(header, seed))
        return [(line, repr(one) if isinstance(one, EventError) else one) for line, one in found]

    whole = entries(text.BLOCK_BYTES)
    assert whole == entries(5000) == entries(400)
    errors = sum(isinstance(one, str) for _, one in whole)
    assert (len(whole) - errors, errors) == COUNTS[header][seed]


@pytest.mark.parametrize("size", [500, text.BLOCK_BYTES])
def test_a_task_of_too_many_rows_or_a_flood_of_broken_lines_costs_no_other_task(read, size):
    many = 3 * MAX_ALTERNATIVES
    task = "{0},x,1\n{0},y,0\n".format
    content = "task,item,chosen\n" + "".join(map(task, range(200))) + "long,z,0\n" * many + task("a")
    with patch.object(text, "BLOCK_BYTES", size):
        found = read(content + "b,x,0,0\n" * many + task("c"))
    assert [line for line, _ in found] == sorted(line for line, _ in found)
    assert [one for _, one in found if isinstance(one, Pick)] == [Pick(chosen="x", among=["x", "y"])] * 202
    assert f"at most {MAX_ALTERNATIVES} rows" in str(found[200][1])
    assert len(found) == 203 + many


WEIGHTED = [
    "task,item,chosen,weights\n1,x,0,{}\n1,y,1,{}\n",
    "task,item,rank,weights\n1,x,1,{}\n1,y,2,{}\n",
    "page,item,clicked,weights\n1,x,0,{}\n1,y,1,{}\n",
]


@pytest.mark.parametrize("content", WEIGHTED)
def test_a_weight_counts_in_whichever_row_it_is_written(events, content):
    for weights in (("", 3), (3, ""), (3, 3)):
        assert events(content.format(*weights))[0].weight == 3
    assert events(content.format("", ""))[0].weight == 1


@pytest.mark.parametrize("content", WEIGHTED)
@pytest.mark.parametrize("weights", [(1, 3), (3, 1), (2, 3)])
def test_rows_with_different_weights_are_rejected(faults, content, weights):
    assert "have different weights" in faults(content.format(*weights))[2]


def test_a_category_and_a_time_count_in_whichever_row_they_are_written(tmp_path):
    (path := tmp_path / "tasks.csv").write_text("task,item,chosen,shop,day\n1,x,0,,\n1,y,1,Oslo,7\n")
    with EventFile(path, ReadOptions(by="shop", stamp="day")) as file:
        (batch,) = file.batches()
    assert (batch.categories.tolist(), batch.stamps.tolist()) == ([("Oslo",)], ["7"])
