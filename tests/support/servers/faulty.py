"""A small object store that fails on request. It speaks HTTP, and enough of S3, GCS and Azure."""

import collections
import contextlib
import hashlib
import http.server
import re
import socket
import struct
import threading
from typing import NamedTuple
from urllib.parse import parse_qsl, quote, unquote
from xml.sax.saxutils import escape

from support.servers.environment import environment_for

_HTTP_DATE, _ISO_DATE = "Mon, 01 Jan 2024 00:00:00 GMT", "2024-01-01T00:00:00.000Z"
_CODES = {403: "AccessDenied", 404: "NoSuchKey", 503: "SlowDown"}


class Request(NamedTuple):
    method: str
    name: str
    query: str
    headers: dict  # By lower-case name.


class Server(http.server.ThreadingHTTPServer):
    """It has one bucket, named `bucket`, and checks no signature."""

    request_queue_size = 1024

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.environment = environment_for(self.server_port)
        self._stalls_end = threading.Event()
        self.reset()

    def reset(self):
        self._stalls_end.set()
        self._stalls_end = threading.Event()
        self._objects = {}
        self._faults = collections.defaultdict(collections.deque)
        self.requests = []
        self.bytes_sent = 0  # Of objects.
        self.lock = threading.Lock()
        self.region = None  # If it is set, requests that are signed for another are turned away.
        self.gives_versions = self.serves_ranges = True

    def put(self, name, data):
        self._objects[name] = bytes(data), f'"{hashlib.md5(data).hexdigest()}"'
        return self.url(name)

    def delete(self, name):
        del self._objects[name]

    def url(self, name, scheme="http"):
        if scheme == "http":
            return f"http://127.0.0.1:{self.server_port}/bucket/{quote(name)}"
        return f"{scheme}://bucket/{name}"

    def fail(self, name, fault, times=1):
        """The next requests for the object get an HTTP status, or one of these faults:

        "reset" and "stall" strike before the answer; "short", "late reset" and "late stall" strike
        halfway through its body.
        """
        self._faults[name].extend([fault] * times)

    def handle_error(self, request, client_address):
        """Clients hang up on it all the time."""


@contextlib.contextmanager
def running():
    with Server() as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server
        finally:
            server.reset()
            server.shutdown()


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_GET(self):
        server, (path, _, query) = self.server, self.path.partition("?")
        name = unquote(path).removeprefix("/bucket").removeprefix("/")
        headers = {key.lower(): value for key, value in self.headers.items()}
        server.requests.append(Request(self.command, name, query, headers))
        self._fault = None
        with contextlib.suppress(IndexError):
            self._fault = server._faults[name].popleft()
        if self._fault in ("reset", "stall"):
            self._strike()
        elif isinstance(self._fault, int):
            self._refuse(self._fault)
        elif server.region and f"/{server.region}/" not in headers.get("authorization", ""):
            self._answer(301, b"", {"x-amz-bucket-region": server.region})
        elif not name and query:
            self._list(dict(parse_qsl(query)))
        elif name not in server._objects:
            self._refuse(404)
        else:
            self._send(*server._objects[name])

    do_HEAD = do_PUT = do_GET

    def _send(self, data, etag):
        server, status, size = self.server, 200, len(data)
        headers = {"ETag": etag, "Last-Modified": _HTTP_DATE} if server.gives_versions else {}
        wanted = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
        if wanted and server.serves_ranges:
            first, last = int(wanted[1]), min(int(wanted[2] or size), size - 1)
            if first >= size:
                return self._refuse(416)
            status, data = 206, memoryview(data)[first : last + 1]
            headers["Content-Range"] = f"bytes {first}-{last}/{size}"
        with server.lock:
            server.bytes_sent += len(data) * (self.command == "GET")
        return self._answer(status, data, headers)

    def _list(self, query):
        prefix, is_azure = query.get("prefix", ""), query.get("comp") == "list"
        entries, folders = [], set()
        for name, (data, etag) in sorted(self.server._objects.items()):
            if not name.startswith(prefix):
                continue
            if "delimiter" in query and "/" in name[len(prefix) :]:
                folders.add(escape(name[: name.index("/", len(prefix)) + 1]))
            else:
                entries.append((escape(name), len(data), etag))
        body = (_azure_listing if is_azure else _s3_listing)(entries, sorted(folders))
        self._answer(200, body.encode(), {})

    def _refuse(self, status):
        """Like S3, it quotes the request, credentials and all."""
        quoted = escape(f"{self.path} {self.headers}")
        body = f"<Error><Code>{_CODES.get(status, 'Failed')}</Code><Text>{quoted}</Text></Error>"
        self._fault = None
        self._answer(status, body.encode(), {})

    def _answer(self, status, body, headers):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body[: len(body) // 2] if self._fault else body)
        if self._fault:
            self._strike()

    def _strike(self):
        self.close_connection = True
        if "stall" in self._fault:
            self.server._stalls_end.wait()
        elif "reset" in self._fault:
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.rfile.close()
            self.connection.close()


def _s3_listing(entries, folders):
    parts = [
        f"<Contents><Key>{name}</Key><Size>{size}</Size><ETag>{etag}</ETag>"
        f"<LastModified>{_ISO_DATE}</LastModified></Contents>"
        for name, size, etag in entries
    ]
    parts += [f"<CommonPrefixes><Prefix>{folder}</Prefix></CommonPrefixes>" for folder in folders]
    return f"<ListBucketResult>{''.join(parts)}</ListBucketResult>"


def _azure_listing(entries, folders):
    """Azure lists an ETag without its quotes."""
    parts = [
        f"<Blob><Name>{name}</Name><Properties><Content-Length>{size}</Content-Length>"
        f"<Etag>{etag[1:-1]}</Etag><Last-Modified>{_HTTP_DATE}</Last-Modified>"
        "<Content-Type>application/octet-stream</Content-Type></Properties></Blob>"
        for name, size, etag in entries
    ]
    parts += [f"<BlobPrefix><Name>{folder}</Name></BlobPrefix>" for folder in folders]
    return f"<EnumerationResults><Blobs>{''.join(parts)}</Blobs></EnumerationResults>"
