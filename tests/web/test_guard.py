import socket
from http.client import HTTPConnection

import pytest

from streampref import Learner, OptionError
from streampref.core.limits import MAX_BODY_BYTES
from streampref.web.service import start
from streampref.web.sources import InMemory

TOKEN = "a-token:of-this-test"
JSON = {"Content-Type": "application/json"}


@pytest.mark.parametrize(("host", "token"), [("0.0.0.0", None), ("::", ""), ("", " ")])
def test_any_address_but_loopback_needs_a_token(host, token):
    with pytest.raises(OptionError, match="STREAMPREF_TOKEN"):
        start(InMemory(Learner()), host, 0, token).stop()


def test_a_token_must_fit_in_a_header():
    with pytest.raises(OptionError, match="ASCII"):
        start(InMemory(Learner()), port=0, token="пароль").stop()


def test_a_port_that_is_taken_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(OptionError, match=f"port {port}.*--http"):
            start(InMemory(Learner()), port=port).stop()


def test_with_a_token_every_path_but_the_probes_needs_it(serve, learner):
    client = serve(learner, token=TOKEN + "\n")
    bearer = {"Authorization": f"Bearer {TOKEN}", "Host": "preferences.test"}
    description = client.get("/openapi.json", headers=bearer).json()
    assert description["security"] == [{"token": []}]
    files = ["/openapi.json", "/assets/live.js", "/swagger/swagger-ui-bundle.js"]
    for path in [*description["paths"].keys() - {"/live", "/ready"}, "/", "/docs", *files]:
        assert client.get(path).status_code == 401
        assert client.get(path, headers=bearer).status_code in (200, 422)
    assert client.get("/", auth=("anyone", TOKEN)).status_code == 200
    assert client.get("/", auth=(TOKEN, "")).status_code == 401
    for wrong in (
        b"Bearer",
        b"Bearer \xff",
        b"Basic =\xff",
        f"Bearer {TOKEN}x",
        f"Bearer {TOKEN[:-1]}",
        TOKEN,
    ):
        assert client.get("/rank", headers={"Authorization": wrong}).status_code == 401


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "LocalHost:1"}, 200),
        ({"Host": "[::1]:1"}, 200),
        ({"Host": "[::1]"}, 200),
        ({"Host": "other.test"}, 403),
        ({"Host": "localhost.other.test"}, 403),
        ({"Host": "127.0.0.1.other.test:1"}, 403),
        ({"Host": "localhost:1", "Origin": "http://localhost:1"}, 200),
        ({"Host": "localhost:1", "Origin": "http://localhost:2"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "same-origin"}, 200),
        ({"Sec-Fetch-Site": "same-site"}, 403),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}, 403),
    ],
    ids=str,
)
def test_without_a_token_only_this_machine_s_programs_and_pages_are_served(client, headers, status):
    assert client.get("/rank", headers=headers).status_code == status


def test_a_form_cannot_be_posted(client):
    answer = client.post("/rank", data={"user": "u1"})
    assert (answer.status_code, "application/json" in answer.text) == (415, True)


def test_a_large_body_is_refused_before_it_is_sent(client):
    connection = HTTPConnection(client.base_url.host, client.base_url.port, timeout=60)
    connection.request("POST", "/rank", headers=JSON | {"Content-Length": str(MAX_BODY_BYTES + 1)})
    answer = connection.getresponse()
    assert (answer.status, b"4,194,304" in answer.read()) == (413, True)
    connection.close()


@pytest.mark.parametrize(("size", "status"), [(MAX_BODY_BYTES, 200), (MAX_BODY_BYTES + 1, 413)])
def test_the_limit_holds_with_or_without_a_declared_length(client, size, status):
    body = b"{}".ljust(size)
    assert client.post("/rank", content=body, headers=JSON).status_code == status
    assert client.post("/rank", content=iter([body[:9], body[9:]]), headers=JSON).status_code == status
