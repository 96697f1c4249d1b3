"""Says in our own words what a client's error means.

obstore's errors quote the URL, and the server's answer, which may quote the request's headers. So
only known words are taken from them.
"""

import errno
import http
import os
import re
from typing import NamedTuple

from torchdali._io.stores.urls import Url

_STATUS = re.compile(r"non-2xx status code: (\d{3})")
_CODE = re.compile(r"<Code>([A-Za-z]{1,64})</Code>")
_SECRET_VARIABLE = re.compile(r"(AWS|GOOGLE|AZURE)_.*(KEY|SECRET|TOKEN|STRING)")
_BUSY_STATUSES = 408, 425, 429
_BUSY_CODES = "RequestTimeout", "SlowDown", "ExpiredToken", "TokenRefreshRequired"


class Problem(NamedTuple):
    number: int
    text: str
    may_pass: bool = False
    of_one_file: bool = False
    is_unreachable: bool = False
    is_about_the_range: bool = False
    is_about_the_region: bool = False


_CUT_OFF = Problem(errno.ECONNRESET, "the answer was cut off", may_pass=True)
# The first whose words are in the error.
_PROBLEMS = {
    "RangeNotSupported|NotPartial": Problem(
        errno.ENOTSUP, "the server does not serve byte ranges", is_about_the_range=True
    ),
    "UnexpectedRange": Problem(errno.ESTALE, "the server sent another range than was asked for"),
    "MissingContentLength": Problem(errno.ENOTSUP, "the server does not tell the file's size"),
    "BareRedirect": Problem(
        errno.EIO, "the bucket is in another region; set AWS_REGION", is_about_the_region=True
    ),
    "InvalidCertificate": Problem(
        errno.EPROTO, "the server's certificate is not trusted; see SSL_CERT_FILE"
    ),
    "dns error": Problem(
        errno.EHOSTUNREACH, "the host's name was not found", may_pass=True, is_unreachable=True
    ),
    "ConnectionRefused": Problem(
        errno.ECONNREFUSED, "the connection was refused", may_pass=True, is_unreachable=True
    ),
    "kind: Timeout|TimedOut": Problem(errno.ETIMEDOUT, "the server stalled", may_pass=True),
    "ConnectionReset": Problem(errno.ECONNRESET, "the connection was reset", may_pass=True),
    "kind: Connect": Problem(
        errno.EHOSTUNREACH, "no connection could be made", may_pass=True, is_unreachable=True
    ),
    "kind: Interrupted|Incomplete": _CUT_OFF,
    "HttpError": Problem(errno.EIO, "the request failed", may_pass=True),
}


def problem_of(error: Exception, url: Url) -> Problem:
    message = str(error)
    if isinstance(error, EOFError):
        return _CUT_OFF
    if status := _STATUS.search(message):
        problem = _problem_of_status(int(status[1]), message, url)
    else:
        known = (found for words, found in _PROBLEMS.items() if re.search(words, message))
        problem = next(known, Problem(errno.EINVAL, describe(error, url)))
    if re.search(r"TokenRequest|Metadata \{|Error performing token", message):
        text = f"no credentials could be had: {problem.text}"
        return Problem(errno.EACCES, text, problem.may_pass, is_unreachable=problem.is_unreachable)
    return problem


def _problem_of_status(status: int, message: str, url: Url) -> Problem:
    code = found[1] if (found := _CODE.search(message)) else ""
    phrase = next((known.phrase for known in http.HTTPStatus if known == status), "")
    text = f"HTTP {status} {phrase}".rstrip() + (f" ({code})" if code else "")
    if status in (404, 410):
        is_bucket = code in ("NoSuchBucket", "ContainerNotFound")
        return Problem(errno.ENOENT, text, of_one_file=not is_bucket)
    if status in (401, 403, 451):
        # Where credentials were sent, they are the likelier cause, and fail for every file.
        is_public = url.is_http and not (url.user or url.query) and status != 401
        return Problem(errno.EACCES, text, of_one_file=is_public)
    if status == 416:
        return Problem(errno.ESTALE, "the object has changed: it shrank", is_about_the_range=True)
    may_pass = status >= 500 or status in _BUSY_STATUSES or code in _BUSY_CODES
    is_elsewhere = code in ("AuthorizationHeaderMalformed", "IllegalLocationConstraintException")
    return Problem(errno.EIO, text, may_pass, is_about_the_region=is_elsewhere)


def describe(error: Exception, url: Url) -> str:
    """The first line of an error in setting up a client, without anything that may be secret."""
    text = str(error).strip().partition("\n")[0]
    secrets = [value for name, value in os.environ.items() if _SECRET_VARIABLE.match(name)]
    for secret in filter(None, (*secrets, url.query, url.user)):
        text = text.replace(secret, "...")
    text = re.sub(r"\w+://\S+|\S*[?=]\S*", "...", text)
    return f"{type(error).__name__}: {text[:300]}"
