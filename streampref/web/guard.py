"""What a request must pass before any route sees it, and the headers of every answer."""

import base64
import hmac
import ipaddress
import re
from contextlib import suppress

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from streampref.core.limits import MAX_BODY_BYTES

_POLICY = (
    b"default-src 'none'; style-src 'self' 'unsafe-inline'; img-src data:; script-src 'self'; "
    b"connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_HEADERS = [
    (b"cache-control", b"no-store"),
    (b"content-security-policy", _POLICY),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"x-content-type-options", b"nosniff"),
]
_PAGES = ("/", "/report", "/docs")
_PROBES = ("/live", "/ready")
EVENTS_PATH = "/events"


def is_loopback(name: str) -> bool:
    """Whether a host name or an address is sure to mean this machine, whatever DNS says."""
    with suppress(ValueError):
        return ipaddress.ip_address(name).is_loopback
    return name.lower() == "localhost"


class Guard:
    """ASGI middleware. Without a token it serves only programs and pages that are on this machine."""

    def __init__(self, app: ASGIApp, token: str | None, write_token: str | None = None) -> None:
        self._app = app
        self._token = token.encode() if token else None
        self._write_token = write_token.encode() if write_token else None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS]
            await send(message)

        app, headers = self._app, Headers(scope=scope)
        try:
            self._require_access(headers, scope["path"])
            _require_own_site(headers, scope)
            _require_small_json(headers, scope)
        except HTTPException as refusal:
            app = JSONResponse({"detail": refusal.detail}, refusal.status_code, refusal.headers)
        await app(scope, _limited(receive), send_with_headers)

    def _require_access(self, headers: Headers, path: str) -> None:
        # By its start, since the router also takes the path with a line end after it.
        if path.startswith(EVENTS_PATH) and self._write_token:
            _require_token(headers, self._write_token, "write token (STREAMPREF_WRITE_TOKEN)")
        elif path in _PROBES:
            return
        elif self._token:
            _require_token(headers, self._token, "token")
        else:
            _require_local_name(headers)


def _require_token(headers: Headers, token: bytes, name: str) -> None:
    scheme, _, text = headers.get("authorization", "").partition(" ")
    given = b""
    if scheme.lower() == "bearer":
        given = text.strip().encode("latin-1")
    elif scheme.lower() == "basic":
        with suppress(ValueError):
            given = base64.b64decode(text).partition(b":")[2]
    if not hmac.compare_digest(given, token):
        raise HTTPException(
            401,
            f"send the service's {name} as `Authorization: Bearer TOKEN`, or in a browser as the password",
            {"WWW-Authenticate": 'Basic realm="streampref"'},
        )


def _require_local_name(headers: Headers) -> None:
    """A site can point its own name at 127.0.0.1 (DNS rebinding), but its requests then carry that name."""
    if not is_loopback(re.sub(r":\d+$", "", headers.get("host", "")).strip("[]")):
        raise HTTPException(
            403,
            "without a token this service answers only as localhost or a loopback address; "
            "set STREAMPREF_TOKEN to reach it by another name",
        )


def _require_own_site(headers: Headers, scope: Scope) -> None:
    """Another site's page may link to our pages, and do nothing else with its visitor's access."""
    if site := headers.get("sec-fetch-site"):
        is_link = headers.get("sec-fetch-dest") == "document" and scope["method"] == "GET"
        allowed = site in ("same-origin", "none") or (is_link and scope["path"] in _PAGES)
    else:  # browsers do not send that header over plain HTTP to another machine
        allowed = "origin" not in headers or headers["origin"].partition("://")[2] == headers.get("host")
    if not allowed:
        raise HTTPException(403, "a page of another site may not call this service; call it from your server")


def _require_small_json(headers: Headers, scope: Scope) -> None:
    _require_small(int(headers.get("content-length", 0)))
    kind = headers.get("content-type", "").partition(";")[0].strip().lower()
    if scope["method"] == "POST" and kind != "application/json":
        raise HTTPException(415, "send the body as JSON, with `Content-Type: application/json`")


def _require_small(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise HTTPException(413, f"the body is larger than the limit of {MAX_BODY_BYTES:,} bytes")


def _limited(receive: Receive) -> Receive:
    """For a body that comes in chunks, with no length declared."""
    size = 0

    async def receive_up_to_limit() -> Message:
        nonlocal size
        message = await receive()
        size += len(message.get("body", b""))
        _require_small(size)
        return message

    return receive_up_to_limit
