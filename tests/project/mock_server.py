"""A server with no model, for the race's tests. It is also copied to be an engine's __main__.py.

`script` maps the text of a request's last message to its steps: text to send, seconds to wait,
a whole chunk, or None to hang up.
"""

import contextlib
import json
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response_only(200)
        self.end_headers()

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.bodies.append(body)
        self.do_GET()
        with contextlib.suppress(ConnectionError):
            for step in self.server.script.get(body["messages"][-1]["content"], ["Hello"]):
                if step is None:
                    return
                if isinstance(step, float):
                    time.sleep(step)
                else:
                    self.send(
                        {"choices": [{"delta": {"content": step}}]}
                        if isinstance(step, str)
                        else step
                    )
            self.send({"choices": [{"delta": {}, "finish_reason": "length"}]})

    def send(self, chunk):
        self.wfile.write(f"data: {json.dumps(chunk)}\n\n".encode())


def make_server(script, port=0):
    server = ThreadingHTTPServer(("127.0.0.1", port), Handler)
    server.script, server.bodies = script, []
    return server


if __name__ == "__main__":
    assert sys.argv[1::3] == ["serve", "--port"] and len(sys.argv) == 6, "no other flags"
    script = json.loads(Path(__file__).with_name("script.json").read_bytes())
    make_server(script, int(sys.argv[-1])).serve_forever()
