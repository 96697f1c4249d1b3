"""Credentials are found where users keep them, and never shown."""

import base64
import json
import traceback

import pytest
from support.servers.environment import ACCESS_KEY, SECRET_KEY

from torchdali._io.stores.objects import stat
from torchdali._io.stores.reading import read_bytes


@pytest.fixture
def without_keys(server, monkeypatch):
    """Every metadata endpoint is still this server."""
    for name in "ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "DEFAULT_REGION":
        monkeypatch.delenv(f"AWS_{name}")
    server.put("a", b"1")


@pytest.mark.parametrize("source", ["file", "process"])
def test_an_aws_profile(server, without_keys, monkeypatch, tmp_path, source):
    config = f"[profile lab]\nregion = eu-west-3\nendpoint_url = {server.url('')[:-8]}\n"
    if source == "process":
        keys = {"Version": 1, "AccessKeyId": "LAB", "SecretAccessKey": "s", "SessionToken": "t"}
        (tmp_path / "keys").write_text(json.dumps(keys))
        config += f"credential_process = cat {tmp_path / 'keys'}\n"
    else:
        keys = "[lab]\naws_access_key_id = LAB\naws_secret_access_key = s\naws_session_token = t\n"
        (tmp_path / "keys").write_text(keys)
        monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "keys"))
    (tmp_path / "config").write_text(config)
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    monkeypatch.setenv("AWS_PROFILE", "lab")
    # It has the lowest rank, and keeps the request on this server if the profile were ignored.
    monkeypatch.setenv("AWS_ENDPOINT", server.environment["AWS_ENDPOINT_URL"] + "/ignored")
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    assert read_bytes("s3://bucket/a") == b"1"
    (request,) = server.requests
    assert "Credential=LAB/" in request.headers["authorization"]
    assert "/eu-west-3/" in request.headers["authorization"]
    assert request.headers["x-amz-security-token"] == "t"


def test_a_mistyped_profile(server, monkeypatch):
    monkeypatch.setenv("AWS_PROFILE", "lba")
    with pytest.raises(OSError, match=r"ProfileNotFound.*lba.*s3://bucket/a"):
        read_bytes("s3://bucket/a")


def test_without_credentials_a_public_bucket_is_read(server, without_keys):
    assert read_bytes("s3://bucket/a") == b"1"
    server.fail("a", 403)
    with pytest.raises(PermissionError, match="no AWS credentials were found"):
        read_bytes("s3://bucket/a")
    assert [(r.name, "authorization" in r.headers) for r in server.requests] == [("a", False)] * 2


def test_a_bucket_in_another_region(server):
    server.put("a", b"1")
    server.region = "ap-south-1"
    assert read_bytes("s3://bucket/a") == b"1"


def test_a_real_server_refuses_a_wrong_key(s3, monkeypatch):
    url = s3.put("private", b"1")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    with pytest.raises(PermissionError, match=r"SignatureDoesNotMatch.*s3://bucket/private"):
        stat(url)


def test_azures_connection_string_and_signed_urls(server, monkeypatch):
    server.put("a", b"1")
    assert read_bytes("az://bucket/a?sv=1&sig=x") == b"1"
    assert server.requests[0].query == "sv=1&sig=x"
    endpoint, key = (server.environment[f"AZURE_STORAGE_{n}"] for n in ("ENDPOINT", "ACCOUNT_KEY"))
    text = f"AccountName=lab;AccountKey={key};BlobEndpoint={endpoint}"
    monkeypatch.setenv("AZURE_STORAGE_CONNECTION_STRING", text)
    assert read_bytes("az://bucket/a") == b"1"
    assert server.requests[1].headers["authorization"].startswith("SharedKey lab:")


def test_a_user_and_password_are_sent(server):
    assert read_bytes(server.put("a", b"1").replace("//", "//me:p%40ss@")) == b"1"
    sent = server.requests[0].headers["authorization"]
    assert sent == f"Basic {base64.b64encode(b'me:p@ss').decode()}"


def test_no_error_holds_credentials(server, monkeypatch, capfd):
    monkeypatch.setenv("TORCHDALI_STORE_RETRIES", "0")
    signed = server.put("a", b"12").replace("//", "//me:hush@") + "?token=hush"
    shown = [repr(stat(signed)), str(stat(signed))]
    urls = signed, "s3://bucket/a", "gs://bucket/a", "az://bucket/a?sig=hush"
    cases = [(url, fault) for url in urls for fault in (301, 400, 403, 404, 503, "reset", "short")]
    malformed = (
        *("s3://me:hu/hush@bucket/a", "s3://bucket/a?X-Amz-Signature=hush", "s3://bucket/a//b"),
        *("http://me:hush@127.0.0.1:port/a?hush", "http://me:hush@/?hush"),
    )
    for url, fault in *cases, *((url, None) for url in malformed):
        server.fail("a", fault, times=fault is not None)
        with pytest.raises(OSError) as caught:
            read_bytes(url)
        shown += *traceback.format_exception_only(caught.value), repr(vars(caught.value))
        assert caught.value.__context__ is None
    for secret in "hush", ACCESS_KEY, SECRET_KEY, "Signature=":
        assert secret not in "".join([*shown, *capfd.readouterr()])
