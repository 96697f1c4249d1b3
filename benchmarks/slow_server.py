"""Serves a folder on the loopback address with an object store's latency and rate."""

import contextlib
import http.server
import os
import re
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

_PIECE_BYTES = 1 << 20


def avoid_proxies() -> None:
    """Each process that asks the server must call this."""
    os.environ["no_proxy"] = ",".join(filter(None, [os.environ.get("no_proxy"), "127.0.0.1"]))


@contextlib.contextmanager
def serving(
    folder: Path, latency: float, bytes_per_second: float, cores: Sequence[int]
) -> Iterator[str]:
    """Gives the folder's URL. The rate is each connection's. Each core runs a process."""
    with socket.create_server(("127.0.0.1", 0), backlog=4096) as listener:
        settings = listener.fileno(), folder, latency, bytes_per_second
        servers = [
            subprocess.Popen(
                [sys.executable, "-I", __file__, *map(str, (*settings, core))],
                stdin=subprocess.PIPE,
                pass_fds=[listener.fileno()],
            )
            for core in cores
        ]
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            for server in servers:
                server.kill()
                server.communicate()


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    folder: Path
    latency: float
    bytes_per_second: float

    def log_message(self, *_: object) -> None:
        pass

    def do_GET(self) -> None:
        time.sleep(self.latency)
        path = self.folder / Path(self.path).name
        if not path.is_file():
            return self.send_error(404)
        with path.open("rb") as file:
            status = os.fstat(file.fileno())
            start, end = 0, status.st_size
            if wanted := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", "")):
                start, end = int(wanted[1]), min(int(wanted[2]) + 1, end)
            self.send_response(206 if wanted else 200)
            if wanted:
                self.send_header("Content-Range", f"bytes {start}-{end - 1}/{status.st_size}")
            self.send_header("Content-Length", str(end - start))
            self.send_header("ETag", f'"{status.st_ino}-{status.st_mtime_ns}"')
            self.end_headers()
            if self.command == "GET":
                self._send(file.fileno(), start, end)

    do_HEAD = do_GET

    def _send(self, descriptor: int, start: int, end: int) -> None:
        """Each piece waits for the time at which its last byte would have arrived."""
        due = time.monotonic()
        while start < end:
            size = min(end - start, _PIECE_BYTES)
            due += size / self.bytes_per_second
            time.sleep(max(due - time.monotonic(), 0))
            if os.sendfile(self.connection.fileno(), descriptor, start, size) < size:
                raise ConnectionResetError
            start += size


def _serve_connection(connection: socket.socket) -> None:
    with connection, contextlib.suppress(ConnectionError):
        _Handler(connection, ("127.0.0.1", 0), None)


def _accept(listener: socket.socket) -> None:
    while True:
        threading.Thread(target=_serve_connection, args=listener.accept()[:1], daemon=True).start()


def _main(descriptor: str, folder: str, latency: str, bytes_per_second: str, core: str) -> None:
    os.sched_setaffinity(0, [int(core)])
    _Handler.folder, _Handler.latency = Path(folder), float(latency)
    _Handler.bytes_per_second = float(bytes_per_second)
    listener = socket.socket(fileno=int(descriptor))
    threading.Thread(target=_accept, args=[listener], daemon=True).start()
    sys.stdin.read()  # Ends with the benchmark, however that ends.
    os._exit(0)


if __name__ == "__main__":
    _main(*sys.argv[1:])
