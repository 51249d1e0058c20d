"""Long tables give the same events and errors a column at a time as they do row by row."""

import random
from unittest.mock import patch

import pytest

from streampref import EventError
from streampref.events import text
from streampref.events.tables import surveys

HEADERS = [
    "user,task,item,chosen",
    "user,task,item,chosen,price,weights,available,context.device",
    "user,task,alt,best,worst,price",
    "user,alt,chosen,price",
    "user,task,item,rank",
    "solo,item,rank",
    "user,page,position,item,clicked,context.device",
    "user,page,item,clicked",
    "user,position,item,clicked",
]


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


@pytest.mark.parametrize("header", HEADERS)
@pytest.mark.parametrize("seed", range(3))
def test_plain_stretches_change_nothing(read, header, seed):
    def entries():
        with patch.object(text, "BLOCK_BYTES", 5000):
            found = read(table(header, seed))
        return [(line, repr(one) if isinstance(one, EventError) else one) for line, one in found]

    with patch.object(surveys, "Plain", wraps=surveys.Plain) as plain:
        by_columns = entries()
    with patch.object(surveys, "_FEWEST_PLAIN", 10**6):
        assert by_columns == entries()
    assert sum(len(call.args[2]) for call in plain.call_args_list) > 50
