"""Runs the application on a thread of its own, beside whatever keeps the models current."""

import logging
import re
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Self

import uvicorn
from fastapi import APIRouter

from streampref.core.errors import OptionError
from streampref.live.receiver import Receiver
from streampref.web.app import create_app
from streampref.web.guard import is_loopback
from streampref.web.sources import Source
from streampref.web.warming import warm_up

_SWITCH_SECONDS = 0.0005
"""A request needs the interpreter lock a dozen times, and by default waits 5 ms for it each time."""
_IDLE_CONNECTION_SECONDS = 75
"""Longer than proxies and clients keep theirs, so that they never reuse one that is being closed."""

log = logging.getLogger(__name__)


class Service:
    """A running service, which `start` makes. Leaving it as a context manager stops it."""

    def __init__(self, config: uvicorn.Config, listener: socket.socket) -> None:
        host, port = listener.getsockname()[:2]
        self.url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        self._usual_switch = sys.getswitchinterval()
        sys.setswitchinterval(_SWITCH_SECONDS)
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=([listener],), name="http", daemon=True)
        self._thread.start()
        while self._thread.is_alive() and not self._server.started:
            time.sleep(0.005)

    def wait(self, each_second: Callable[[], object] = lambda: None) -> None:
        """Return on Ctrl-C or SIGTERM. Call it from the main thread."""
        usual = signal.signal(signal.SIGTERM, signal.default_int_handler)
        with suppress(KeyboardInterrupt):
            while self._thread.is_alive():
                time.sleep(1)
                each_second()
        signal.signal(signal.SIGTERM, usual)

    def stop(self) -> None:
        """Finish the requests under way, and close the port."""
        self._server.should_exit = True
        self._thread.join()
        sys.setswitchinterval(self._usual_switch)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


def start(
    source: Source,
    host: str = "127.0.0.1",
    port: int = 8000,
    token: str | None = None,
    routers: Sequence[APIRouter] = (),
    write_token: str | None = None,
) -> Service:
    """Answer queries from `source`. Port 0 is any free one. Any host but loopback needs a token.

    A `Receiver` also takes events. If there is a `token`, those need a `write_token`.
    """
    token, write_token = checked_tokens(host, token, write_token, learns=isinstance(source, Receiver))
    config = uvicorn.Config(
        create_app(source, token, routers, write_token),
        log_config=None,
        access_log=False,  # query strings hold users' ids
        server_header=False,
        proxy_headers=False,
        lifespan="off",
        ws="none",
        timeout_keep_alive=_IDLE_CONNECTION_SECONDS,
        timeout_graceful_shutdown=3,
    )
    listener = _listen(host, port)
    warm_up()
    service = Service(config, listener)
    log.info("Serving on %s", service.url)
    return service


def checked_tokens(
    host: str, token: str | None, write_token: str | None, learns: bool
) -> tuple[str | None, str | None]:
    """Without the spaces around them. Raises `OptionError` if one that is needed is missing."""
    token, write_token = _checked(token, "STREAMPREF_TOKEN"), _checked(write_token, "STREAMPREF_WRITE_TOKEN")
    if not token and not is_loopback(host):
        raise OptionError(
            f"serving on {host or 'every address'} needs a token, as other machines could read each user's "
            "preferences. Set STREAMPREF_TOKEN to a long random text, or leave --host out."
        )
    if learns and token and not write_token:
        raise OptionError(
            "a service that needs a token to read needs another to write. Set STREAMPREF_WRITE_TOKEN to a "
            "second long random text."
        )
    return token, write_token


def _checked(token: str | None, variable: str) -> str | None:
    token = token.strip() if token else None
    if token and not re.fullmatch(r"[!-~]+", token):
        raise OptionError(f"the token ({variable}) must be printable ASCII, without spaces")
    return token


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except (OSError, TypeError) as error:  # the latter for a name that cannot be encoded
        raise OptionError(
            f"cannot listen on {host} port {port} ({error}). Give another --http or --host."
        ) from None
    # Connections inherit this. Without it, each answer's body waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
