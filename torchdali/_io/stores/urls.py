"""Splits URLs, and takes the credentials out of them."""

import hashlib
import os
import re
from collections.abc import Sequence
from typing import NamedTuple

_SCHEME = re.compile(r"(s3|gs|az|https?)://", re.IGNORECASE)
# A secret key may hold slashes. Digits after the colon are a port, and the rest is then a path.
_USER = re.compile(r"[^/?#]*@|[^/?#:\[]*:(?!\d*(?:[/?#]|$))[^@]*@")
_SIGNED_QUERY = re.compile(r"\?(?:[^?]*&)?(?:sig|(?:x-amz-|x-goog-)?signature)=", re.IGNORECASE)
# These parameters change when a URL is signed anew. Any other may say which object is meant.
_SIGNING_PARAMETER = re.compile(
    r"(x-amz-.*|x-goog-.*|awsaccesskeyid|googleaccessid|signature|expires|policy|key-pair-id"
    r"|sig|s[eiprstv]|spr|sip|srt|ss|sk(oid|tid|[estv]))=",
    re.IGNORECASE,
)


class Url(NamedTuple):
    scheme: str
    user: str  # With the password.
    host: str  # Or the bucket.
    path: str  # Without the first slash.
    query: str

    @property
    def is_http(self) -> bool:
        return self.scheme.startswith("http")

    def __repr__(self) -> str:
        return f"{self.scheme}://{self.host}/{self.path}"


def is_url(path: str) -> bool:
    return _SCHEME.match(path) is not None


def has_urls(paths: Sequence[str]) -> bool:
    """Whether any path is a URL. It is quick for many local paths."""
    return "://" in "".join(paths) and any(map(is_url, paths))


def split(url: str) -> Url:
    """A bucket's keys are taken as they are written, so `%`, `#` and `?` may be part of one."""
    scheme, _, rest = url.partition("://")
    scheme, query = scheme.lower(), ""
    user = found[0] if (found := _USER.match(rest)) else ""
    rest = rest[len(user) :]
    if scheme.startswith("http"):
        rest, _, query = rest.partition("#")[0].partition("?")
    elif signed := _SIGNED_QUERY.search(rest):
        rest, query = rest[: signed.start()], rest[signed.start() + 1 :]
    host, _, path = rest.partition("/")
    return Url(scheme, user[:-1], host, path, query)


def redact(path: str) -> str:
    """The name for errors, reports and stored state: no query, user or password."""
    return repr(split(path)) if ("?" in path or "@" in path) and is_url(path) else path


def identity(path: str) -> str:
    """A name for caches, which holds no credentials and stays when a URL is signed anew."""
    if not is_url(path):
        return absolute(path)
    if "?" not in path:
        return redact(path)
    url = split(path)
    rest = "&".join(pair for pair in url.query.split("&") if not _SIGNING_PARAMETER.match(pair))
    return f"{url}?{digest(rest)}" if rest else repr(url)


def absolute(path: str) -> str:
    return path if path.startswith("/") or is_url(path) else os.path.join(os.getcwd(), path)


def join(root: str, name: str) -> str:
    """Like `os.path.join`. A root's query stays at the end."""
    if is_url(name):
        return name
    if not is_url(root):
        return os.path.join(root, name)
    url = split(root)
    if url.is_http:
        name = re.sub(r"[%?#]", lambda found: f"%{ord(found[0]):02X}", name)
    return with_path(url, os.path.normpath(os.path.join("/", url.path, name)).lstrip("/"))


def folder_of(path: str) -> str:
    if not is_url(path):
        return os.path.dirname(path)
    url = split(path)
    return with_path(url, os.path.dirname(url.path))


def listed_in(list_path: str, name: str) -> str:
    """A relative name starts at the working folder, as in DALI, or else beside a remote list."""
    return join(folder_of(list_path), name) if is_url(list_path) and name[:1] != "/" else name


def with_path(url: Url, path: str) -> str:
    user, query = url.user and f"{url.user}@", url.query and f"?{url.query}"
    return f"{url.scheme}://{user}{url.host}/{path}{query}"


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:32]
