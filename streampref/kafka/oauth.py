"""Tokens for SASL/OAUTHBEARER: from a file, or by the client credentials grant (RFC 6749, section 4.4).

kafka-python asks for one at each connection, and again before the session that the broker grants ends.
"""

import base64
import json
import logging
import re
import ssl
import threading
import time
import urllib.request
from collections.abc import Mapping
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote_plus, urlencode, urlsplit

from kafka import errors
from kafka.net.sasl.oauth import AbstractTokenProvider

from streampref.core.errors import OptionError

PREFIX = "sasl_oauthbearer_"
_URL, _FILE = "token_endpoint_url", "token_file"
_OF_ENDPOINT = (_URL, "client_id", "client_secret", "scope", "audience", "cafile")
SETTINGS = {PREFIX + name for name in (*_OF_ENDPOINT, _FILE, "extensions")}

_RENEW_AT = 0.75
"""Of a token's life. kafka-python renews a session at 85 to 95% of what was left, and must get a new one."""
_UNSTATED_LIFE_SECONDS = 60.0
_TIMEOUT_SECONDS = 3.0
"""The request is made on the client's network thread, where it holds up heartbeats."""
_PAUSE_SECONDS = 1.0
_MOST_BYTES = 1 << 20
_TOKEN = re.compile(r"[\w.~+/-]+=*", re.ASCII)

log = logging.getLogger(__name__)


class NoTokenError(errors.KafkaConnectionError):
    """To the client it is a failed connection, which it tries again. It never quotes a secret."""


class Tokens(AbstractTokenProvider):
    """One for all the clients of a connection."""

    def __init__(self, options: Mapping[str, str]) -> None:
        self._options = options
        pairs = [pair.strip() for pair in options.get("extensions", "").split(",") if pair.strip()]
        if not all(re.fullmatch(r"[A-Za-z]+=[ -~]+", pair) for pair in pairs):
            raise OptionError(f"write {PREFIX}extensions as NAME=VALUE, or several separated by commas")
        self._extensions = dict(pair.split("=", 1) for pair in pairs)
        self.has_worked = False

    def extensions(self) -> dict[str, str]:
        return self._extensions

    def token(self) -> str:
        token = self._current()
        self.has_worked = True
        return token

    def _current(self) -> str:
        raise NotImplementedError


class _FromFile(Tokens):
    def _current(self) -> str:
        """Read each time, since whatever writes the file also renews it."""
        path = self._options[_FILE]
        try:
            return _checked(Path(path).read_text(errors="replace").strip(), path)
        except OSError as error:
            raise NoTokenError(f"cannot read the token file {path}: {error.strerror}") from None


class _FromEndpoint(Tokens):
    def __init__(self, options: Mapping[str, str]) -> None:
        super().__init__(options)
        if missing := {"client_id", "client_secret"} - options.keys():
            raise OptionError(f"a token endpoint needs the client setting {PREFIX}{min(missing)}")
        if not re.fullmatch(r"https?://[^/@\s]+(/[!-~]*)?", options[_URL]):
            raise OptionError(f"{PREFIX}{_URL} must be an https:// or http:// address, with no password")
        try:
            self._place = f"the token endpoint at {urlsplit(options[_URL]).netloc}"
            secure = urllib.request.HTTPSHandler(
                context=ssl.create_default_context(cafile=options.get("cafile"))
            )
        except (OSError, ValueError) as error:
            raise OptionError(f"{PREFIX}{_URL} or {PREFIX}cafile cannot be used: {error}") from None
        self._open = urllib.request.build_opener(secure, _NoRedirects).open
        self._lock = threading.Lock()
        self._token = self._problem = ""
        self._ask_at = self._expires_at = 0.0

    def _current(self) -> str:
        with self._lock:
            if time.time() >= self._ask_at:
                self._renew()
            if self._problem and time.time() >= self._expires_at:
                raise NoTokenError(self._problem)
            return self._token

    def _renew(self) -> None:
        """After a failure the old token serves for as long as it lasts."""
        asked_at = time.time()
        try:
            self._token, life = self._request()
        except NoTokenError as error:
            if self.has_worked and not self._problem:
                log.warning("Cannot renew the OAuth token: %s.", error.args[0])
            self._problem, self._ask_at = error.args[0], time.time() + _PAUSE_SECONDS
        else:
            self._problem, self._ask_at, self._expires_at = "", asked_at + _RENEW_AT * life, asked_at + life

    def _request(self) -> tuple[str, float]:
        options = self._options
        form = {name: options[name] for name in ("scope", "audience") if name in options}
        login = f"{quote_plus(options['client_id'])}:{quote_plus(options['client_secret'])}"
        request = urllib.request.Request(
            options[_URL],
            urlencode({"grant_type": "client_credentials", **form}).encode(),
            {"Authorization": f"Basic {base64.b64encode(login.encode()).decode()}"},
        )
        try:
            with self._open(request, timeout=_TIMEOUT_SECONDS) as response:
                answer = json.loads(response.read(_MOST_BYTES))
            life = float(answer.get("expires_in") or _UNSTATED_LIFE_SECONDS)
            return _checked(answer.get("access_token"), f"the answer of {self._place}"), life
        except HTTPError as error:
            with error:
                hint = f"; check {PREFIX}client_id, its secret and the scope" * (
                    error.code in (400, 401, 403)
                )
                raise NoTokenError(f"{self._place} answered with the status {error.code}{hint}") from None
        except OSError as error:
            raise NoTokenError(f"{self._place} does not answer: {getattr(error, 'reason', error)}") from None
        except (HTTPException, ValueError, AttributeError, TypeError):
            raise NoTokenError(f"the answer of {self._place} is not a token in JSON") from None


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """A redirect would take the secret along."""

    def redirect_request(self, *_: Any, **__: Any) -> None:
        return None


def tokens_for(client: Mapping[str, Any]) -> Tokens | None:
    """What the client settings ask for. None for another mechanism, or a program's own provider."""
    options = {name.removeprefix(PREFIX): str(client[name]) for name in SETTINGS if client.get(name)}
    if client.get("sasl_mechanism") != "OAUTHBEARER" or client.get("sasl_oauth_token_provider"):
        if options:
            raise OptionError(
                f"{PREFIX}{min(options)} needs sasl_mechanism=OAUTHBEARER, and no sasl_oauth_token_provider"
            )
        return None
    if _FILE in options and options.keys().isdisjoint(_OF_ENDPOINT):
        return _FromFile(options)
    if _URL in options and _FILE not in options:
        return _FromEndpoint(options)
    raise OptionError(
        f"OAUTHBEARER needs either {PREFIX}{_URL}, with a client id and a secret, or {PREFIX}{_FILE}"
    )


def _checked(token: Any, source: str) -> str:
    if not (isinstance(token, str) and _TOKEN.fullmatch(token)):
        raise NoTokenError(f"{source} holds no bearer token")
    return token
