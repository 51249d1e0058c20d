"""The package as a user installs it. This downloads the dependencies and compiles every kernel afresh."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.samples import write_samples

ROOT = Path(__file__).parents[2]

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


def test_a_wheel_and_a_git_url_install_and_run_from_a_read_only_folder(tmp_path):
    write_samples(tmp_path)
    call(sys.executable, "-m", "venv", tmp_path / "env")
    pip, streampref = tmp_path / "env/bin/pip", tmp_path / "env/bin/streampref"
    call(pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT)
    as_a_user = {"cwd": tmp_path, "env": {"HOME": str(tmp_path), "PATH": os.defpath}}
    notices = []
    for source in (next(tmp_path.glob("*.whl")), f"git+{ROOT.as_uri()}"):
        call(pip, "install", "--no-compile", source)
        package = next(tmp_path.glob("env/lib/*/site-packages/streampref"))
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
