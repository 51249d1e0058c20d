"""Which pages can post events, in Chromium."""

import json
import re
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

from tests.live.conftest import learning, rating
from tests.web.browser import REBOUND_NAME

_TRY_EVERY_WAY = """async ([url, body]) => {
  const json = { "Content-Type": "application/json" };
  for (const options of [{ headers: json }, { headers: json, mode: "no-cors" }, { mode: "no-cors" }]) {
    await fetch(url, { method: "POST", body, ...options }).catch(() => {});
  }
  await fetch(url, { method: "POST", mode: "no-cors", body: new Blob([body]) }).catch(() => {});
}"""
_SUBMIT_A_FORM = """([action, body]) => {
  const make = (tag, fields) => Object.assign(document.createElement(tag), fields);
  const form = make("form", { action, method: "POST", enctype: "text/plain" });
  form.append(make("input", { name: body.replace(/}$/, ',"x":"'), value: '"}' }));
  document.body.appendChild(form).submit();
}"""


@contextmanager
def another_server(folder):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server.server_port
        server.shutdown()


def test_only_the_service_s_own_pages_can_post(browser, tmp_path):
    body = json.dumps(rating("ann"))
    with learning(tmp_path / "state") as (receiver, client), browser.new_page() as page:
        port, events = client.base_url.port, str(client.base_url.join("/events"))

        def refused():
            counts = re.findall(
                r'request_seconds_count{route="none",status="4\d\d"} (\d+)', client.get("/metrics").text
            )
            return sum(map(int, counts))

        with another_server(tmp_path) as other_port:
            for site in (f"http://{REBOUND_NAME}:{other_port}", f"http://127.0.0.1:{other_port}"):
                page.goto(site)
                before = refused()
                page.evaluate(_TRY_EVERY_WAY, [events, body])
                assert refused() >= before + 4
                with page.expect_navigation() as navigation:
                    page.evaluate(_SUBMIT_A_FORM, [events, body])
                assert navigation.value.status == 403
        # A page whose name has been rebound is of the same origin as what it posts to.
        page.goto(f"http://{REBOUND_NAME}:{port}/live")
        before = refused()
        page.evaluate(_TRY_EVERY_WAY, ["/events", body])
        assert refused() >= before + 4
        assert receiver.totals()["events",] == 0
        page.goto(str(client.base_url.join("/docs")))
        page.evaluate(_TRY_EVERY_WAY, [events, body])
        assert receiver.totals()["events",] == 1
