"""SeaweedFS, a real S3 server, which checks signatures."""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

from support.servers.environment import ACCESS_KEY, SECRET_KEY, environment_for

_SERVICES = "master", "volume", "filer", "s3"
_STARTING_SECONDS = 120


def find_program():
    """`.ci/run` installs it within the virtual environment."""
    return shutil.which("weed") or shutil.which("weed", path=Path(sys.prefix, "seaweedfs", "bin"))


class Seaweed:
    """It has one bucket, named `bucket`. Writes wait for its warm-up, which takes 15 seconds."""

    def __init__(self, port, address):
        import botocore.config
        import botocore.session

        self.port, self.environment = port, environment_for(port, address)
        self.client = botocore.session.Session().create_client(
            "s3",
            region_name="us-east-1",
            endpoint_url=self.environment["AWS_ENDPOINT_URL"],
            aws_access_key_id=ACCESS_KEY,
            aws_secret_access_key=SECRET_KEY,
            config=botocore.config.Config(
                signature_version="s3v4",
                defaults_mode="standard",
                retries={"total_max_attempts": 1},
                proxies={},
            ),
        )

    def put(self, name, data):
        self.client.put_object(Bucket="bucket", Key=name, Body=bytes(data))
        return f"s3://bucket/{name}"

    def signed_url(self, name):
        return self.client.generate_presigned_url("get_object", {"Bucket": "bucket", "Key": name})


@contextlib.contextmanager
def running(folder, address="127.0.0.1"):
    """Its default address is not loopback, so each of its servers is given one."""
    keys = {"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}
    identity = {"name": "tests", "credentials": [keys], "actions": ["Admin", "Read", "Write"]}
    Path(folder, "s3.json").write_text(json.dumps({"identities": [identity]}))
    names = [f"{service}.port{kind}" for service in _SERVICES for kind in ("", ".grpc")]
    ports = dict(zip(names, _free_ports(len(names)), strict=True))
    command = [
        *(find_program(), "server", "-s3", "-dir=.", "-s3.config=s3.json"),
        *(f"-ip={address}", f"-ip.bind={address}", "-master.telemetry=false", "-master.peers=none"),
        *("-s3.port.iceberg=0", "-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"),
        *("-master.volumeSizeLimitMB=256", "-volume.max=32", "-volume.minFreeSpace=0"),
        *(f"-{name}={port}" for name, port in ports.items()),
    ]
    log = Path(folder, "log")
    with log.open("w") as output:
        settings = dict.fromkeys(("HOME", "TMPDIR"), os.fspath(folder))
        process = subprocess.Popen(command, cwd=folder, env=settings, stdout=output, stderr=output)
    try:
        server = Seaweed(ports["s3.port"], address)
        _wait_until_writable(server, process, log)
        yield server
    finally:
        process.kill()
        process.wait()
        for service in _SERVICES:  # It has no setting for these.
            port = ports[f"{service}.port.grpc"]
            Path(f"/tmp/seaweedfs-{service}-grpc-{port}.sock").unlink(missing_ok=True)


def _free_ports(count):
    with contextlib.ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in held]


def _wait_until_writable(server, process, log):
    from botocore.exceptions import BotoCoreError, ClientError

    deadline = time.monotonic() + _STARTING_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(BotoCoreError, ClientError):
            with contextlib.suppress(ClientError):  # An earlier round has made it.
                server.client.create_bucket(Bucket="bucket")
            server.put("ready", b"yes")
            return
        time.sleep(0.1)
    raise RuntimeError(f"SeaweedFS did not start:\n{log.read_text()[-2000:]}")
