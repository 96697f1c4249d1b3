"""All stores as one: each call is retried, and each answer is checked."""

import errno
import itertools
import random
from collections.abc import Callable
from datetime import datetime
from typing import TYPE_CHECKING, TypeVar

from torchdali._io.stores import local_files
from torchdali._io.stores.fetcher import clients
from torchdali._io.stores.fetcher.errors import Problem, problem_of
from torchdali._io.stores.messages import Failure, Object, changed
from torchdali._io.stores.settings import Settings
from torchdali._io.stores.urls import Url, is_url, split, with_path

if TYPE_CHECKING:
    from obstore import ObjectMeta

_Result = TypeVar("_Result")
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.1, 20.0
# For a first look-up at a host that cannot be reached, which is more likely mistyped than down.
_RETRIES_FOR_A_STRANGER = 4
_hosts_that_answered: set[str] = set()


class Store:
    """Looks up, lists and reads objects in any store. Its calls raise Failure.

    `pause` waits so many seconds, and raises if the job has ended.
    """

    def __init__(
        self, settings: Settings, pause: Callable[[float], None], note_progress: Callable[[], None]
    ) -> None:
        self.settings, self.pause, self._note_progress = settings, pause, note_progress

    def stat(self, url: str) -> Object:
        if not is_url(url):
            return _locally(url, lambda: local_files.stat(url), of_one_file=True)

        def attempt(client: "clients.Client", path: str) -> Object:
            # A signed URL is good for GET alone, and the answer to HEAD names no cause.
            try:
                answer = client.get(path, options={"range": (0, 1)})
                found = _described(url, answer.meta)
                answer.bytes()  # Frees the connection for the next request.
                return found
            except Exception as error:
                if not problem_of(error, split(url)).is_about_the_range:
                    raise
            return _described(url, client.get(path).meta)

        return self._retried(url, attempt, is_look_up=True)

    def list(self, folder: str, recursive: bool) -> list[Object]:
        url = split(folder)

        def attempt(client: "clients.Client", path: str) -> "list[ObjectMeta]":
            if recursive:
                return list(client.list(path, chunk_size=1000).collect())
            return list(client.list_with_delimiter(path)["objects"])

        entries = self._retried(folder, attempt, is_look_up=True, lists=True)
        # Consoles and mounts make an empty object for each folder.
        folders = {url.path.rstrip("/"), *(entry["path"].rpartition("/")[0] for entry in entries)}
        return [
            _described(with_path(url, entry["path"]), entry)
            for entry in entries
            if entry["size"] or entry["path"] not in folders
        ]

    def read_range(self, found: Object, offset: int, size: int) -> memoryview:
        if not is_url(found.url):
            return memoryview(
                _locally(found.url, lambda: local_files.read_range(found, offset, size), False)
            )

        def attempt(client: "clients.Client", path: str) -> memoryview:
            answer = client.get(path, options={"range": (offset, offset + size)})
            if _described(found.url, answer.meta) != found:
                raise changed(found.url)
            return _complete(memoryview(answer.bytes()), size)

        try:
            return self._retried(found.url, attempt)
        except Failure as failure:  # It was there when it was looked up.
            raise Failure(failure.number, failure.text, found.url) from None

    def read_file(self, url: str) -> tuple[memoryview, Object]:
        if not is_url(url):
            data, found = _locally(url, lambda: local_files.read_file(url), of_one_file=True)
            return memoryview(data), found

        def attempt(client: "clients.Client", path: str) -> tuple[memoryview, Object]:
            answer = client.get(path)
            found = _described(url, answer.meta)
            return _complete(memoryview(answer.bytes()), found.size), found

        return self._retried(url, attempt)

    def _retried(
        self,
        name: str,
        attempt: Callable[["clients.Client", str], _Result],
        is_look_up: bool = False,
        lists: bool = False,
    ) -> _Result:
        url, has_moved = split(name), False
        for failures in itertools.count(1):
            try:
                result = attempt(*clients.client_for(url, self.settings, lists))
                _hosts_that_answered.add(url.host)
                return result
            except Failure:
                raise
            except Exception as error:
                problem = problem_of(error, url)
            self._note_progress()
            if problem.is_about_the_region and not has_moved:
                has_moved = clients.find_region(url, self.settings)
                if has_moved:
                    continue
            if failures > self._retries_for(problem, url, is_look_up):
                break
            longest = min(
                _FIRST_PAUSE_SECONDS * 2.0 ** min(failures - 1, 16), _LONGEST_PAUSE_SECONDS
            )
            self.pause(random.uniform(longest / 2, longest))
        text = f"{problem.text} (tried {failures} times)" if failures > 1 else problem.text
        if problem.number == errno.EACCES:
            text += clients.advice_on_credentials(url)
        raise Failure(problem.number, text, name, problem.of_one_file)

    def _retries_for(self, problem: Problem, url: Url, is_look_up: bool) -> int:
        if not problem.may_pass:
            return 0
        if is_look_up and problem.is_unreachable and url.host not in _hosts_that_answered:
            return min(self.settings.retries, _RETRIES_FOR_A_STRANGER)
        return self.settings.retries


def _locally(path: str, call: Callable[[], _Result], of_one_file: bool) -> _Result:
    """The parent tells from the number whether a local failure really is that of one file."""
    try:
        return call()
    except OSError as error:
        raise Failure(error.errno or errno.EIO, error.strerror or "", path, of_one_file) from None


def _described(url: str, meta: "ObjectMeta") -> Object:
    """Azure lists an ETag without the quotes that it has in a header."""
    etag = (meta["e_tag"] or "").removeprefix("W/").strip('"')
    return Object(url, meta["size"], etag or _version_of(meta["last_modified"]))


def _version_of(modified: datetime) -> str:
    """obstore gives the epoch for a missing time."""
    return str(int(modified.timestamp()) or "")


def _complete(data: memoryview, size: int) -> memoryview:
    if len(data) != size:
        raise EOFError
    return data
