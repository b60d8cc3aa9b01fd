"""A server that gives the answers it is told to, for faults that the real one does not have."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

HANG_UP = "hang up"
STALL = "stall"


def reply(status=200, document=None, body=None, **headers):
    body = json.dumps(document or {}).encode() if body is None else body
    named = {name.replace("_", "-"): value for name, value in headers.items()}
    return status, {"content-length": len(body)} | named, body


def problem(status, code="busy", **headers):
    return reply(status, {"status": status, "code": code, "detail": "No."}, **headers)


@contextmanager
def scripted(*answers):
    """The last answer is repeated."""
    seen, over = [], threading.Event()

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def answer(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            answer = answers[min(len(seen), len(answers) - 1)]
            call = f"{self.command} {self.path}"
            port = self.client_address[1]
            seen.append(SimpleNamespace(call=call, headers=self.headers, body=body, port=port))
            if answer in (HANG_UP, STALL):
                over.wait(10 if answer == STALL else 0)
                self.close_connection = True
                return
            status, headers, content = answer
            self.send_response_only(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)
            self.close_connection = headers["content-length"] != len(content)

        do_GET = do_POST = do_PUT = do_DELETE = answer

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield SimpleNamespace(url=f"http://127.0.0.1:{server.server_port}", seen=seen)
        finally:
            over.set()
            server.shutdown()
