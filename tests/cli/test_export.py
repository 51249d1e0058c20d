import csv
import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from streampref.cli.main import main
from streampref.report.spreadsheets import as_text, write_folder
from streampref.snapshot import StateFolder
from tests.web.conftest import taught


def export(state, out, *flags):
    line = ["export", "--state", str(state), "--out", str(out), *flags]
    return CliRunner().invoke(main, line, catch_exceptions=False)


def table(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize(
    "text",
    [
        *("=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\t1", "\r=1", "＝1", "'quoted"),
        *("007", "123456789012", "1e5", "1.10", "1,000", "5%", "$5", "(5)", " 7", "٠٧"),
        *("1-2", "3/4", "12:30", "9am", "SEPT2", "1 March", "2024-01-02T03:04", "TRUE", "#N/A"),
    ],
)
def test_text_that_a_spreadsheet_would_run_or_change_is_guarded(text):
    assert as_text(text) == f"'{text}"


@pytest.mark.parametrize("text", ["", "ann", "7", "0", "0.79", "GPT 4", "u12", "e5", "a=b", "May", "寿司 2"])
def test_other_text_is_left_alone(text):
    assert as_text(text) == text


def test_ids_stay_text_and_figures_stay_numbers(tmp_path):
    items = ['=HYPERLINK("x")', "007", 2**62, "寿司;=1,\n2", "\ud800"]
    StateFolder(tmp_path / "state").claim()[0].write(taught({"=ann": items}, rounds=9), {})
    for flags, mark in (([], "'"), (["--verbatim"], "")):
        assert export(tmp_path / "state", tmp_path / "out", *flags).exit_code == 0
        names = [row["item"] for row in table(tmp_path / "out" / "leaderboard.csv")]
        assert names == [*(f"{mark}{item}" for item in items[:3]), items[3], r"\ud800"]
    assert all(data.startswith(b"\xef\xbb\xbf") for data in contents(tmp_path / "out").values())
    write_folder(tmp_path / "out", {"worths.csv": [["worth"], [-0.25]]}, [])
    assert contents(tmp_path / "out")["worths.csv"].endswith(b"\n-0.25\r\n")


def test_an_export_replaces_the_last_one_and_no_other_file(tmp_path):
    rating = {"type": "rating", "user": "ann", "item": "eel", "rating": 3}
    StateFolder(tmp_path / "votes").claim()[0].write(taught({"ann": ["tuna", "eel"]}), {})
    CliRunner().invoke(main, ["replay", "-", "--state", str(tmp_path / "stars")], json.dumps(rating))
    (out := tmp_path / "out").mkdir()
    (out / "leaderboard.csv").write_text("mine")
    refused = export(tmp_path / "votes", out)
    assert (refused.exit_code, "not from an earlier export" in refused.stderr) == (1, True)
    (out / "leaderboard.csv").rename(out / "notes.csv")
    assert str(out / "leaderboard.csv") in export(tmp_path / "votes", out).stdout
    export(tmp_path / "stars", out)
    assert set(contents(out)) == {"about.csv", "notes.csv", "top_rated.csv"}
    assert contents(out)["notes.csv"] == b"mine"
    assert b'"data","standard input"' in contents(out)["about.csv"]


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def test_a_failed_export_leaves_the_last_one_whole(out):
    def fills_the_disk():
        yield ["new"]
        raise OSError("No space left on device")

    write_folder(out, {"a.csv": [["old"]], "b.csv": [["old"]]}, [])
    before = contents(out)
    with pytest.raises(OSError, match="No space"):
        write_folder(out, {"a.csv": [["new"]], "b.csv": fills_the_disk()}, [])
    assert contents(out) == before


def test_an_export_stopped_among_its_renames_leaves_no_old_table_beside_a_new_one(out, monkeypatch):
    def stop_at_b(draft, target):
        if draft.name == "b.csv":
            raise KeyboardInterrupt
        draft.rename(target)

    write_folder(out, {"a.csv": [["old"]], "b.csv": [["old"]]}, [])
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", stop_at_b)
        write_folder(out, {"a.csv": [["new"]], "b.csv": [["new"]]}, [])
    assert b"old" not in b"".join(contents(out).values())
    assert write_folder(out, {}, []) == list(contents(out)) == ["about.csv"]
