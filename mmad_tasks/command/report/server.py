"""`mmad view`: the page on a local server, with every case, and images at their full size."""

import gc
import re
import socketserver
from collections.abc import Iterable, Sequence
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from itertools import islice
from urllib.parse import parse_qsl

from mmad_tasks.command.report.page import Page
from mmad_tasks.core.terminal import printable
from mmad_tasks.dataset.images import encode_png
from mmad_tasks.errors import MMADError, notice_once
from mmad_tasks.runs.run import Run

# Any other name may be a web site's, which has been pointed at this machine to read the page.
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.IGNORECASE)
_CARDS = re.compile(r"/cards/(\d{1,9})-(\d{1,9})")
_PICTURE = re.compile(r"/pictures/(\w+)(/full)?")
_CARD_PIXELS = 640 * 640
_HTML = "text/html; charset=utf-8"
_HEADERS = {
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Content-Security-Policy": "frame-ancestors 'none'",
}


def serve(runs: Sequence[Run], port: int) -> None:
    with Viewer(runs, port) as server, suppress(KeyboardInterrupt):
        gc.freeze()  # The records are never scanned, but what the requests leave is collected.
        gc.enable()
        print(f"Open {server.url} in a browser. Ctrl-C stops the server.", flush=True)
        server.serve_forever()


class Viewer(socketserver.ThreadingTCPServer):
    daemon_threads = allow_reuse_address = True
    request_queue_size = 64

    def __init__(self, runs: Sequence[Run], port: int) -> None:
        self.page = Page(runs, served=True)
        try:
            super().__init__(("127.0.0.1", port), _Handler)
        except (OSError, OverflowError) as error:
            raise MMADError(
                f"Cannot listen on port {port}: {error}. Choose another with --port."
            ) from None
        self.url = f"http://127.0.0.1:{self.server_address[1]}/"


class _Handler(BaseHTTPRequestHandler):
    server: Viewer

    def do_GET(self) -> None:
        with suppress(ConnectionError):  # A browser drops the pictures that it no longer shows.
            if not _LOOPBACK.fullmatch(self.headers.get("Host", "")):
                self.send_error(HTTPStatus.FORBIDDEN, explain=f"Open {self.server.url}")
                return
            try:
                self._answer()
            except MMADError as error:
                notice_once(printable(str(error)))
                self.send_error(HTTPStatus.NOT_FOUND)

    def log_message(self, format: str, *args: object) -> None:
        pass

    def _answer(self) -> None:
        path, _, query = self.path.partition("?")
        page, pictures = self.server.page, self.server.page.pictures
        if path == "/":
            self._send(_HTML, (part.encode(errors="replace") for part in page.parts()))
        elif span := _CARDS.fullmatch(path):
            cases = islice(page.cases(dict(parse_qsl(query))), int(span[1]), int(span[2]))
            self._send(_HTML, (page.card(case).encode(errors="replace") for case in cases))
            if notice := pictures.notice():
                notice_once(notice)
        elif (named := _PICTURE.fullmatch(path)) and (file := pictures.found.get(named[1])):
            if named[2]:
                self._send("image/png", [encode_png(pictures.image(file))])
            else:
                self._send("image/webp", [pictures.webp(file, _CARD_PIXELS)])
        else:
            self.send_error(HTTPStatus.NOT_FOUND)

    def _send(self, content_type: str, parts: Iterable[bytes]) -> None:
        self.send_response(HTTPStatus.OK)
        for name, value in {"Content-Type": content_type, **_HEADERS}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.writelines(parts)
