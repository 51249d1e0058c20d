"""The command line in a process of its own, forked from one that has already loaded the kernels."""

import multiprocessing
import os
import re
import signal
import sys
from contextlib import suppress

import httpx

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["tests.kafka.preload"])


def _main(arguments, out, err, prepare):
    from streampref.cli.main import main

    for descriptor, path in ((1, out), (2, err)):
        os.dup2(os.open(path, os.O_WRONLY), descriptor)
    prepare()
    sys.argv = ["streampref", *arguments]
    main()


class Process:
    def __init__(self, arguments, stem, prepare=int):
        self._out, self._err = stem.with_suffix(".out"), stem.with_suffix(".err")
        self._out.touch()
        self._err.touch()
        arguments = (list(map(str, arguments)), self._out, self._err, prepare)
        self._process = _CONTEXT.Process(target=_main, args=arguments)
        self._process.start()
        self.pid = self._process.pid

    @property
    def output(self):
        return self._out.read_text()

    @property
    def log(self):
        return " ".join(self._err.read_text().split())

    def health(self):
        """What `--http` answers, or nothing until it does."""
        serving = re.search(r"Serving on (\S+)", self.log)
        return httpx.get(f"{serving[1]}/health", trust_env=False, timeout=120).json() if serving else {}

    def signal(self, number):
        if self._process.is_alive():
            with suppress(ProcessLookupError):
                os.kill(self._process.pid, number)

    def wait(self):
        """The exit code."""
        self._process.join(180)
        assert self._process.exitcode is not None, self.log
        return self._process.exitcode

    def succeed(self):
        assert self.wait() == 0, self.log
        return self

    def terminate(self):
        self.signal(signal.SIGTERM)
        return self.succeed()

    def kill(self):
        self.signal(signal.SIGKILL)
        return self.wait()
