"""A loopback stand-in for the Hub, its file host and GitHub, for the real client to talk to.

As on the Hub, a zip's address redirects to a signed one on another host, which serves ranges and
expires. JSON files are served directly. Xet storage is not imitated.
"""

import hashlib
import io
import json
import re
import threading
import zipfile
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

from huggingface_hub import HfFileSystem, constants, file_download

from mmad_tasks.dataset import pins


def zip_bytes(files, compression=zipfile.ZIP_DEFLATED):
    """A zip like the published ones, with ZIP64 headers and __MACOSX entries."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", compression) as archive:
        for name, content in files.items():
            with archive.open(name, "w", force_zip64=True) as member:
                member.write(content)
            folder, _, base = name.rpartition("/")
            archive.writestr(f"__MACOSX/{folder}/._{base}", b"resource fork")
    return buffer.getvalue()


@dataclass
class Request:
    route: str  # "api", "resolve", "signed" or "github"
    method: str
    name: str
    range: str | None
    authorization: str | None
    body_bytes: int = 0


class HubStandIn:
    """Serves `files` by name, each at its pinned revision only.

    `faults[route]` lists what happens to that route's next requests: None (nothing), "429",
    "drop" (the connection closes part-way), "garble", "expire" (all signatures so far), or
    "drop and expire".
    """

    def __init__(self, files):
        self.files = files
        self.sha256 = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
        self.token = None
        self.faults = {}
        self.requests = []
        self.valid_signature = 0
        self._servers = [ThreadingHTTPServer(("127.0.0.1", 0), _Handler) for _ in range(2)]
        self.endpoint, self.file_host = (f"http://127.0.0.1:{s.server_port}" for s in self._servers)
        self.boxes_url = f"{self.file_host}/github/{pins.BOXES}"

    def __enter__(self):
        for server in self._servers:
            server.hub = self
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        for server in self._servers:
            server.shutdown()
            server.server_close()

    def sent(self, route):
        return [request for request in self.requests if request.route == route]

    def zip_bytes_sent(self):
        return sum(request.body_bytes for request in self.sent("signed"))


@contextmanager
def published(files, home, monkeypatch):
    """Serve the files as the pinned ones, to a client in this process whose HF_HOME is `home`."""
    with HubStandIn(dict(files)) as hub:
        for name in files.keys() - {pins.KNOWLEDGE}:  # That one has no known hash.
            pin = pins.Pin(pins.PINS[name].revision, hub.sha256[name])
            monkeypatch.setitem(pins.PINS, name, pin)
        monkeypatch.setattr(pins, "BOXES_URL", hub.boxes_url)
        monkeypatch.delenv("HF_TOKEN", raising=False)
        file_address = hub.endpoint + "/{repo_id}/resolve/{revision}/{filename}"
        for constant, value in {  # The client has read its variables on import.
            "ENDPOINT": hub.endpoint,
            "HUGGINGFACE_CO_URL_TEMPLATE": file_address,
            "HF_HUB_CACHE": str(home / "hub"),
            "HF_ASSETS_CACHE": str(home / "assets"),
            "HF_TOKEN_PATH": str(home / "token"),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_TELEMETRY": True,
            "DOWNLOAD_CHUNK_SIZE": 2**16,  # A download resumes after its last whole chunk.
        }.items():
            for module in (constants, file_download):  # Older releases copy some into the second.
                monkeypatch.setattr(module, constant, value, raising=module is constants)
        HfFileSystem.clear_instance_cache()  # An older release would keep the last address.
        yield hub


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        self.hub = self.server.hub
        self.url = urlsplit(self.path)
        first, name = self.url.path.split("/")[1], self.url.path.split("/")[-1]
        route = "resolve" if first == "datasets" else first
        self.record = Request(
            route, self.command, name, self.headers["Range"], self.headers["Authorization"]
        )
        self.hub.requests.append(self.record)
        faults = self.hub.faults.get(route)
        self.fault = (faults.pop(0) if faults else None) or ""
        if self.fault == "429":
            self.reply(429, {"RateLimit": '"resolvers";r=0;t=7'})
        elif route in ("api", "resolve") and not self.is_authorized():
            self.reply(401, {"X-Error-Message": "Invalid credentials in Authorization header"})
        else:
            getattr(self, route)(name)

    do_HEAD = do_GET

    def is_authorized(self):
        return not self.hub.token or self.record.authorization == f"Bearer {self.hub.token}"

    def api(self, revision):
        if self.url.path == f"/api/datasets/{pins.HUB_REPO}/revision/{revision}":
            answer = {"id": pins.HUB_REPO, "sha": revision}
        elif self.url.path == f"/api/datasets/{pins.HUB_REPO}/tree/{revision}":
            answer = [
                {"type": "file", "path": name, "size": len(content), "oid": "0" * 40}
                for name, content in self.hub.files.items()
            ]
        else:
            return self.reply(404)
        self.reply(200, body=json.dumps(answer).encode())

    def resolve(self, name):
        revision = self.url.path.split("/")[-2]
        if name not in self.hub.files or revision not in (pins.PINS[name].revision, "f" * 40):
            return self.reply(404, {"X-Error-Code": "EntryNotFound"})
        etag = f'"{self.hub.sha256[name]}"'
        if name.endswith(".json"):
            return self.send_file(name, {"X-Repo-Commit": revision, "ETag": etag})
        headers = {
            "X-Repo-Commit": revision,
            "X-Linked-Etag": etag,
            "X-Linked-Size": len(self.hub.files[name]),
            "Location": f"{self.hub.file_host}/signed/{name}?signature={self.hub.valid_signature}",
        }
        self.reply(302, headers)

    def signed(self, name):
        self.hub.valid_signature += self.fault == "expire"
        if int(parse_qs(self.url.query)["signature"][0]) < self.hub.valid_signature:
            return self.reply(403, body=b"Request has expired")
        self.hub.valid_signature += self.fault == "drop and expire"
        self.send_file(name, {})

    def github(self, name):
        return self.send_file(name, {}) if name in self.hub.files else self.reply(404)

    def send_file(self, name, headers):
        content = self.hub.files[name]
        if not self.record.range:
            return self.reply(200, headers, content)
        first, last = re.fullmatch(r"bytes=(\d+)-(\d*)", self.record.range).groups()
        start, end = int(first), min(int(last) + 1 if last else len(content), len(content))
        content_range = f"bytes {start}-{end - 1}/{len(content)}"
        self.reply(206, {**headers, "Content-Range": content_range}, content[start:end])

    def reply(self, status, headers=None, body=b""):
        self.send_response(status)
        for header, value in {**(headers or {}), "Content-Length": len(body)}.items():
            self.send_header(header, str(value))
        self.end_headers()
        if self.command == "HEAD":
            return
        middle = len(body) // 2
        if self.fault == "garble":
            body = body[:middle] + bytes([body[middle] ^ 0xFF]) + body[middle + 1 :]
        if self.fault.startswith("drop"):
            body = body[:middle]
            self.close_connection = True
        self.record.body_bytes = len(body)
        self.wfile.write(body)

    def log_message(self, *args):
        pass
