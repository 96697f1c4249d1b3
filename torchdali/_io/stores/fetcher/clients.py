"""Makes obstore's clients, with the credentials and endpoints that the user's other tools use."""

import base64
import errno
import functools
import os
import re
import threading
from datetime import timedelta
from typing import TYPE_CHECKING
from urllib.parse import unquote, unquote_to_bytes

from torchdali._io.stores.fetcher import aws
from torchdali._io.stores.messages import Failure
from torchdali._io.stores.settings import Settings
from torchdali._io.stores.urls import Url, with_path

if TYPE_CHECKING:
    from obstore.store import (
        AzureConfig,
        AzureSASToken,
        AzureStore,
        ClientConfig,
        GCSStore,
        HTTPStore,
        RetryConfig,
        S3Store,
    )

    Client = S3Store | GCSStore | AzureStore | HTTPStore

# obstore takes a path apart and encodes it anew. These come out as they went in.
_PLAIN_PATH = re.compile(r"(?:/(?!\.\.?(?:/|$))(?:[\w.~+,=@:()!*$&;'-]|%20)+)+", re.ASCII)
_MOST_CLIENTS = 256
_RETRIES_OF_A_PAGE = 3  # Ours start a listing again from its first page.
_regions: dict[str, str] = {}
_lock = threading.Lock()


def client_for(url: Url, settings: Settings, lists: bool) -> tuple["Client", str]:
    """Returns the client, and the path to give it."""
    path = url.path
    if not url.host:
        raise Failure(errno.EINVAL, "the URL names no host or bucket", repr(url))
    if url.is_http and not url.query and _PLAIN_PATH.fullmatch(f"/{path}"):
        url, path = url._replace(path=""), unquote(path)
    elif url.is_http:
        path = ""
    elif url.user or (url.query and url.scheme != "az"):
        text = "a bucket's URL cannot hold credentials; put them in the environment"
        raise Failure(errno.EINVAL, text, repr(url))
    elif not lists and path[-1:] in ("", "/"):
        raise Failure(errno.EISDIR, "this is a folder; name its objects, as with *.tar", repr(url))
    else:
        url = url._replace(path="")
    with _lock:  # Making one takes 10 ms, and all threads want the same one at first.
        return _client(url, settings, lists, _regions.get(url.host)), path


def find_region(url: Url, settings: Settings) -> bool:
    """Asks where a bucket is, after a request was turned away. Returns whether that is known."""
    with _lock:
        is_unknown = url.scheme == "s3" and url.host not in _regions
        if is_unknown and (region := aws.region_of(url.host, settings.timeout)):
            _regions[url.host] = region
        return url.host in _regions


def advice_on_credentials(url: Url) -> str:
    if url.scheme == "s3" and aws.lacks_credentials():
        return "; no AWS credentials were found, so set AWS_PROFILE or AWS_ACCESS_KEY_ID"
    return "; the URL's signature may have expired" if url.query else ""


@functools.lru_cache(_MOST_CLIENTS)
def _client(url: Url, settings: Settings, lists: bool, region: str | None) -> "Client":
    from obstore import store

    options: ClientConfig = {
        "allow_http": url.scheme != "https",
        "connect_timeout": timedelta(seconds=settings.timeout),
        "read_timeout": timedelta(seconds=settings.timeout),
        "timeout": timedelta(seconds=settings.longest_request),
    }
    retries: RetryConfig = {"max_retries": min(_RETRIES_OF_A_PAGE, settings.retries) * lists}
    if url.scheme == "s3":
        return aws.client(url.host, region, options, retries)
    if url.scheme == "gs":
        return store.GCSStore(url.host, client_options=options, retry_config=retries)
    if url.scheme == "az":
        signature: AzureSASToken = {"sas_token": url.query, "expires_at": None}
        return store.AzureStore(
            url.host,
            config=_azure_config(),
            client_options=options,
            retry_config=retries,
            credential_provider=(lambda: signature) if url.query else None,
        )
    if url.user:
        pair = unquote_to_bytes(url.user if ":" in url.user else f"{url.user}:")
        options["default_headers"] = {"Authorization": f"Basic {base64.b64encode(pair).decode()}"}
    address = with_path(url._replace(user=""), url.path)
    return store.HTTPStore(address, client_options=options, retry_config=retries)


def _azure_config() -> "AzureConfig":
    """obstore reads Azure's other variables by itself."""
    text = os.environ.get("AZURE_STORAGE_CONNECTION_STRING", "")
    given = dict(part.partition("=")[::2] for part in text.split(";"))
    config: AzureConfig = {}
    if account := given.get("AccountName") or os.environ.get("AZURE_STORAGE_ACCOUNT"):
        config["account_name"] = account
    if key := given.get("AccountKey") or os.environ.get("AZURE_STORAGE_KEY"):
        config["account_key"] = key
    if signature := given.get("SharedAccessSignature"):
        config["sas_key"] = signature
    if endpoint := given.get("BlobEndpoint"):
        config["endpoint"] = endpoint
    elif account and (suffix := given.get("EndpointSuffix")):
        config["endpoint"] = f"https://{account}.blob.{suffix}"
    return config
