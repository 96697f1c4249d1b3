"""S3's credentials, region and endpoint. botocore finds them, as it does for AWS's own tools."""

import errno
import functools
import os
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from torchdali._io.stores.messages import INSTALL, Failure

if TYPE_CHECKING:
    from botocore.credentials import Credentials
    from obstore.store import ClientConfig, RetryConfig, S3Config, S3Credential, S3Store

# obstore asks again five minutes early, and botocore's keys are good for ten minutes at least.
_KEY_LIFE = timedelta(minutes=6)


class _Profile(NamedTuple):
    credentials: "Credentials | None"
    region: str | None
    endpoint: str | None
    has_virtual_hosts: bool
    certificates: str | None


def client(
    bucket: str, region: str | None, options: "ClientConfig", retries: "RetryConfig"
) -> "S3Store":
    """A bucket's client. Without credentials it does not sign, so obstore never looks for any."""
    from obstore.store import S3Store

    try:
        profile = _profile()
    except ModuleNotFoundError:
        raise Failure(errno.ENOPKG, f"S3 needs botocore: {INSTALL}", f"s3://{bucket}") from None
    config: S3Config = {"region": region or profile.region or "us-east-1"}
    if profile.endpoint:
        config["endpoint"] = profile.endpoint
        if profile.has_virtual_hosts:
            config["endpoint"] = profile.endpoint.replace("://", f"://{bucket}.", 1)
            config["virtual_hosted_style_request"] = True
        config["aws_endpoint_url_s3"] = config["endpoint"]
    if profile.certificates:
        options = {**options, "root_certificate": Path(profile.certificates).read_bytes()}
    if profile.credentials is None:
        config["skip_signature"] = True
    else:
        _keys()  # An error here is clearer than one from within a request.
    return S3Store(
        bucket,
        config=config,
        client_options=options,
        retry_config=retries,
        credential_provider=_keys if profile.credentials else None,
    )


def lacks_credentials() -> bool:
    return _profile().credentials is None


def region_of(bucket: str, timeout: float) -> str | None:
    """Asks for a bucket's region, which S3 names in any answer, even a refusal."""
    import urllib.error
    import urllib.request

    endpoint = (_profile().endpoint or "https://s3.amazonaws.com").rstrip("/")
    request = urllib.request.Request(f"{endpoint}/{bucket}", method="HEAD")
    try:
        answer = urllib.request.urlopen(request, timeout=timeout)
    except urllib.error.HTTPError as refusal:
        answer = refusal
    except OSError:
        return None
    with answer:
        return str(answer.headers.get("x-amz-bucket-region", "")) or None


@functools.cache
def _profile() -> _Profile:
    from botocore.configprovider import ConfiguredEndpointProvider
    from botocore.session import Session

    session = Session()
    section = session.get_scoped_config()
    s3 = section.get("s3") or {}
    endpoint = ConfiguredEndpointProvider(session.full_config, section, "s3").provide()
    is_anonymous = os.environ.get("AWS_SKIP_SIGNATURE", "").lower() in ("1", "true", "yes", "on")
    return _Profile(
        credentials=None if is_anonymous else session.get_credentials(),
        region=os.environ.get("AWS_REGION") or session.get_config_variable("region"),
        endpoint=endpoint or s3.get("endpoint_url") or os.environ.get("AWS_ENDPOINT"),
        has_virtual_hosts=s3.get("addressing_style") == "virtual",
        certificates=session.get_config_variable("ca_bundle"),
    )


def _keys() -> "S3Credential":
    credentials = _profile().credentials
    assert credentials is not None
    keys = credentials.get_frozen_credentials()
    return {
        "access_key_id": keys.access_key,
        "secret_access_key": keys.secret_key,
        "token": keys.token,
        "expires_at": datetime.now(timezone.utc) + _KEY_LIFE,
    }
