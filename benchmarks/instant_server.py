"""An OpenAI-compatible server that answers at once. It runs as its own process.

A GET returns, and forgets, when each request came and which images it had.
"""

import json
import time
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

REPLY = {
    "choices": [{"index": 0, "message": {"role": "assistant", "content": "A"}}],
    "usage": {"prompt_tokens": 2600, "completion_tokens": 1, "total_tokens": 2601},
}
seen: list[tuple[float, ...]] = []


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        # The end of the last image tells the images apart, without the cost of parsing them.
        end = body.rfind(b'"}}')
        seen.append((time.perf_counter(), zlib.crc32(body[end - 1000 : end])))
        self.send(REPLY)

    def do_GET(self) -> None:
        taken = seen[:]
        del seen[: len(taken)]
        self.send(taken)

    def send(self, value: object) -> None:
        content = json.dumps(value).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *arguments: object) -> None:
        pass


def serve(handler: type[Handler]) -> None:
    ThreadingHTTPServer.request_queue_size = 256
    server = ThreadingHTTPServer(("127.0.0.1", 0), handler)
    server.handle_error = lambda *_: None  # A benchmark kills its client.
    print(server.server_port, flush=True)
    server.serve_forever()


if __name__ == "__main__":
    serve(Handler)
