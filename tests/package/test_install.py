"""The package as a user installs it. This downloads the dependencies and compiles every kernel afresh."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.samples import write_samples

ROOT = Path(__file__).parents[2]
FIRST_RELEASE = "2d40c77"

pytestmark = pytest.mark.skipif(
    not os.environ.get("STREAMPREF_TEST_INSTALL"), reason="slow; set STREAMPREF_TEST_INSTALL=1"
)


def call(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result


def make_read_only(package):
    """A file named __pycache__ keeps even root from caching there.

    The sources get one fixed time, so that the second install can use the kernels of the first.
    """
    for source in package.rglob("*.py"):
        os.utime(source, (1e9, 1e9))
        (source.parent / "__pycache__").touch()
    for folder in [package, *filter(Path.is_dir, package.rglob("*"))]:
        folder.chmod(0o555)


def make_writable(package):
    for folder in [package, *filter(Path.is_dir, package.rglob("*"))]:
        folder.chmod(0o755)
        (folder / "__pycache__").unlink(missing_ok=True)


PROGRAM = """
from streampref import Learner
from streampref.simulation import simulate
print(Learner().process_many(simulate("ratings", answers=400, seed=0))[-50:])
"""
"""Only ratings, whose kernels compile in a third of the time. All kernels are kept in the same way."""


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    """A new one with the first release, and a wheel of this tree beside it."""
    folder = tmp_path_factory.mktemp("installed")
    call(sys.executable, "-m", "venv", folder / "env")
    call(folder / "env/bin/pip", "install", "--no-compile", f"git+{ROOT.as_uri()}@{FIRST_RELEASE}")
    call(folder / "env/bin/pip", "wheel", "--no-deps", "--wheel-dir", folder, ROOT)
    return folder


def test_an_upgrade_runs_none_of_the_kernels_that_the_first_release_left_behind(environment):
    as_a_user = {"cwd": environment, "env": {"HOME": str(environment), "PATH": os.defpath}}
    python, package = (
        environment / "env/bin/python",
        next(environment.glob("env/lib/*/site-packages/streampref")),
    )
    call(python, "-c", PROGRAM, **as_a_user)
    call(python, "-m", "pip", "install", "--no-compile", "--upgrade", next(environment.glob("*.whl")))
    left_behind = set(package.glob("learner/__pycache__/*.nbc"))
    assert left_behind
    upgraded, here = call(python, "-c", PROGRAM, **as_a_user), call(sys.executable, "-c", PROGRAM, cwd=ROOT)
    assert json.loads(upgraded.stdout) == pytest.approx(json.loads(here.stdout), abs=1e-6)
    assert not left_behind & set(package.rglob("*.nbc"))


def test_a_wheel_and_a_git_url_install_and_run_from_a_read_only_folder(environment):
    write_samples(environment)
    pip, streampref = environment / "env/bin/pip", environment / "env/bin/streampref"
    call(pip, "uninstall", "--yes", "streampref")
    shutil.rmtree(next(environment.glob("env/lib/*/site-packages")) / "streampref", ignore_errors=True)
    as_a_user = {"cwd": environment, "env": {"HOME": str(environment), "PATH": os.defpath}}
    notices = []
    for source in (next(environment.glob("*.whl")), f"git+{ROOT.as_uri()}"):
        call(pip, "install", "--no-compile", source)
        package = next(environment.glob("env/lib/*/site-packages/streampref"))
        assert (package / "py.typed").exists()
        make_read_only(package)
        demo = call(streampref, "demo", **as_a_user)
        replay = [streampref, "replay", "events.jsonl", "--report", "report.html", "--json"]
        assert "Learning curve" in demo.stdout
        assert json.loads(call(*replay, **as_a_user).stdout)["choices"]["accuracy"] > 0.6
        assert call(*replay, **as_a_user).stderr == ""
        without_extra = subprocess.run(
            [streampref, "demo", "--http", "8000"], capture_output=True, **as_a_user
        )
        assert b"pip install 'streampref[http]'" in without_extra.stderr
        notices.append(demo.stderr)
        make_writable(package)
        call(pip, "uninstall", "--yes", "streampref")
    assert "compiling" in notices[0].lower()
