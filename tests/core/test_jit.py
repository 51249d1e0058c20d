"""The kernels' cache, their three modes, and the way on when numba's private parts change."""

import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import streampref
from streampref.cli import rehearsal
from streampref.core.jit import BoundArrays, kernel, subkernel


def run(program, folder=None, **variables):
    command, environment = [sys.executable, "-c", program], os.environ | variables
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


def printed(program, folder=None, **variables):
    result = run(program, folder, **variables)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


@pytest.fixture
def copy(tmp_path, monkeypatch):
    """A copy of the package, with a few small kernels of its own."""
    for name in ("NUMBA_CACHE_DIR", "STREAMPREF_CHECKED"):
        monkeypatch.delenv(name, raising=False)
    package = tmp_path / "streampref"
    shutil.copytree(Path(streampref.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    (package / "constant.py").write_text("STEP = 1.0\n")
    (package / "inner.py").write_text(
        "from streampref.constant import STEP\nfrom streampref.core.jit import shared_kernel, subkernel\n"
        "@subkernel\ndef step(): return STEP\n"
        "@shared_kernel\ndef entry(arrays, at): return arrays.values[at]\n"
    )
    (package / "outer.py").write_text(
        "import typing, numpy\nfrom streampref.core.jit import BoundArrays, kernel\n"
        "from streampref.core.jit.simd import lane_sum, load\nfrom streampref.inner import entry, step\n"
        "class Arrays(typing.NamedTuple): values: numpy.ndarray\n"
        "bound = BoundArrays(Arrays(numpy.ones(16, 'f4')))\n"
        "@kernel\ndef one(arrays, at): return entry(arrays, at) + step()\n"
        "@kernel\ndef many(arrays, at): return lane_sum(load(arrays.values, at))\n"
    )
    return package


def test_an_edit_to_another_file_never_runs_the_old_kernel(copy):
    program = "from streampref.outer import *; print([bound.call(one, 0), len(one.stats.cache_hits)])"
    assert printed(program, copy.parent) == [2, 0]
    files = len(list(copy.rglob("*.nb?")))
    (copy / "cli/main.py").write_text("# no kernel reaches this")
    assert printed(program, copy.parent) == [2, 1]
    (copy / "constant.py").write_text("STEP = 10.0\n")
    assert printed(program, copy.parent) == [11, 0]
    assert len(list(copy.rglob("*.nb?"))) == files


@pytest.mark.parametrize(
    ("call", "error"),
    [("one, 16", "IndexError"), ("many, 1", "IndexError"), ("many, -1", "IndexError")],
)
def test_the_checked_mode_catches_an_index_outside_an_array(copy, call, error):
    program = f"from streampref.outer import *; print(bound.call(many, 0)); bound.call({call})"
    result = run(program, copy.parent, STREAMPREF_CHECKED="1")
    assert result.stdout == "16.0\n"
    assert error in result.stderr


def test_the_checked_mode_catches_an_array_of_another_type(copy):
    program = (
        "from streampref.outer import *; bound.call(one, 0); BoundArrays(Arrays(numpy.ones(1))).call(one, 0)"
    )
    assert "got other types" in run(program, copy.parent, STREAMPREF_CHECKED="1").stderr


@pytest.mark.parametrize(
    "change",
    [
        "import numba.core.cpu as cpu; del cpu.CPUTargetOptions",
        "import numba.core.caching as caching; del caching.Cache._guard_against_spurious_io_errors; "
        "caching.Cache.load_overload = caching.Cache.save_overload = lambda *_: None",
        "from streampref.core.jit import bound; bound.Reference = None",
    ],
)
def test_kernels_take_the_public_way_if_a_private_one_is_gone(copy, change):
    program = f"import numba; {change}; from streampref.outer import *; print(bound.call(many, 0))"
    result = run(program, copy.parent)
    assert result.stdout == "16.0\n"
    assert "slower way" in result.stderr


def test_processes_that_start_together_compile_a_kernel_once(copy):
    program = "from streampref.outer import *; print([bound.call(one, 0), len(one.stats.cache_misses)])"
    with ThreadPoolExecutor(2) as pool:
        assert sorted(pool.map(printed, [program] * 2, [copy.parent] * 2)) == [[2, 0], [2, 1]]


@pytest.mark.parametrize(("cores", "ended"), [("2", 0), ("1", None)])
def test_a_first_start_has_a_helper_that_ends_with_it(copy, cores, ended):
    program = """
from streampref.cli.rehearsal import rehearsed
with rehearsed() as helper:
    pass
print(helper.returncode if helper else "null")
"""
    assert printed(program, copy.parent, NUMBA_NUM_THREADS=cores, PYTHONPATH=str(copy.parent)) == ended


def test_no_helper_starts_once_it_has_done_its_work(monkeypatch):
    monkeypatch.setattr("numba.config.NUMBA_NUM_THREADS", 2)
    rehearsal._rehearse()
    with rehearsal.rehearsed() as helper:
        assert helper is None


class Inner(NamedTuple):
    values: np.ndarray
    place: int


class Outer(NamedTuple):
    scale: float
    inner: Inner


@subkernel
def _scaled(outer, addend=1):
    scale, (values, _) = outer
    return scale * values[outer[-1].place] + addend


@subkernel
def _inner_of(outer):
    return outer.inner


def test_a_tuple_that_goes_by_address_is_still_a_tuple():
    @kernel
    def total(outer, fresh):
        inner = Inner(outer.inner.values, 0) if fresh else _inner_of(outer)
        return _scaled(outer) + _scaled(Outer(10.0, inner), addend=0)

    outer = Outer(2.0, Inner(np.array([3.0, 5.0]), 1))
    assert [total(outer, False), BoundArrays(outer).call(total, True)] == [61, 41]


def test_interpreted_kernels_agree_with_compiled_ones():
    program = """
from streampref import Learner
from streampref.simulation import simulate
learner = Learner()
events = [*simulate("mixed", answers=40, users=4, items=5, features=2, ratings=0.5)]
events += [{"type": "ranking", "user": "u0", "items": ["i0", "i1", "i2"]}, {"type": "forget", "user": "u1"}]
found = [float(value) for value in learner.process_many(events) if isinstance(value, float)]
found += learner.choices.shares(["i0", "i1", "i2"], "u0").values()
found += learner.ratings.predict_levels_one({"user": "u0", "item": "i0"}).values()
print(found)
"""
    assert printed(program, NUMBA_DISABLE_JIT="1") == pytest.approx(printed(program), abs=0.01)
