"""An HTTP server on loopback, for a schema registry or a token endpoint."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

from tests.kafka.broker import HOST


@contextmanager
def serving(answer):
    """Gives its address. `answer(request, body)` gives a status, JSON data or bytes, and any headers."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, body, *headers = answer(self, self.rfile.read(int(self.headers["content-length"] or 0)))
            self.send_response(status)
            for header in headers:
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with HTTPServer((HOST, 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http://{HOST}:{server.server_port}"
        finally:
            server.shutdown()
