"""An OpenAI-compatible server on loopback, whose model is a function of the request."""

import base64
import io
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from PIL import Image


class Request:
    def __init__(self, body, key, path=""):
        self.body, self.key, self.path = body, key, path
        self.parts = body["messages"][-1]["content"]
        self.text = "".join(part.get("text", "") for part in self.parts)
        self.urls = [part["image_url"]["url"] for part in self.parts if "image_url" in part]

    @property
    def images(self):
        return [Image.open(io.BytesIO(base64.b64decode(url.split(",")[1]))) for url in self.urls]

    @property
    def question(self):
        return re.search(r"Question: (.*) \n", self.text)[1]

    @property
    def options(self):
        return dict(re.findall(r"^([A-E])\. (.*)$", self.text, re.MULTILINE))


class Refused(Exception):
    """Raised by a model to answer with an HTTP error: its status and message."""

    def __init__(self, status, message, headers=(), **fields):
        self.status, self.headers, self.error = status, headers, {"message": message} | fields


class ModelServer(ThreadingHTTPServer):
    """`model` takes a Request and returns a reply, (reply, tokens[, finish reason]) or a body."""

    request_queue_size = 256

    def __init__(self, model=lambda request: "A"):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.model, self.requests = model, []
        self.count_input = lambda request: 10
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def arguments(self, name="stand-in"):
        return f"model={name},base_url={self.url},api_key=EMPTY,max_retries=1,retry_backoff_s=0"

    def handle_error(self, request, client_address):
        """Tests kill their clients."""

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        key = self.headers["Authorization"] or self.headers["api-key"] or self.headers["x-api-key"]
        request = Request(body, key.removeprefix("Bearer "), self.path)
        self.server.requests.append(request)
        try:
            reply = self.server.model(request)
        except Refused as refusal:
            return self._send(refusal.status, {"error": refusal.error}, refusal.headers)
        if isinstance(reply, dict):
            return self._send(200, reply)
        text, tokens, reason = (
            (*reply, "stop")[:3] if isinstance(reply, tuple) else (reply, 1, "stop")
        )
        message = {"role": "assistant", "content": text}
        choice = {"index": 0, "message": message, "finish_reason": reason}
        usage = {"prompt_tokens": self.server.count_input(request), "completion_tokens": tokens}
        self._send(200, {"choices": [choice], "usage": usage})

    def _send(self, status, body, headers=()):
        content = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        for header in headers:
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *arguments):
        pass
