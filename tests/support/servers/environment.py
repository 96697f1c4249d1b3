"""The variables that keep every cloud client on a loopback server, with dummy keys."""

import base64
import os

ACCESS_KEY, SECRET_KEY = "DUMMYACCESSKEY", "dummy-secret-key"
_PREFIXES = "AWS_", "GOOGLE_", "GCE_", "AZURE_", "IDENTITY_", "TORCHDALI_STORE_"


def environment_for(port, address="127.0.0.1"):
    """Even a client that has lost its keys asks no other host for them."""
    host = f"{address}:{port}"
    endpoint = f"http://{host}"
    return {
        "AWS_ACCESS_KEY_ID": ACCESS_KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_EC2_METADATA_SERVICE_ENDPOINT": f"{endpoint}/metadata/",
        "AWS_METADATA_ENDPOINT": f"{endpoint}/metadata",
        "GOOGLE_BASE_URL": endpoint,
        "GOOGLE_BEARER_TOKEN": SECRET_KEY,
        "GCE_METADATA_HOST": host,
        "GCE_METADATA_ROOT": host,
        "GCE_METADATA_IP": host,
        "AZURE_STORAGE_ACCOUNT_NAME": "dummy",
        "AZURE_STORAGE_ACCOUNT_KEY": base64.b64encode(SECRET_KEY.encode()).decode(),
        "AZURE_STORAGE_ENDPOINT": endpoint,
        "AZURE_MSI_ENDPOINT": f"{endpoint}/metadata",
        "NO_PROXY": address,
        "no_proxy": address,
    }


def use(environment, monkeypatch):
    """Puts these variables in the place of the user's own."""
    for name in [name for name in os.environ if name.startswith(_PREFIXES)]:
        monkeypatch.delenv(name)
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
