"""A real S3 server, SeaweedFS, on loopback."""

import json
import os
import shutil
import socket
import subprocess
from contextlib import ExitStack, contextmanager, suppress

import pytest

from tests.runner.processes import wait_until

KEYS = {"AWS_ACCESS_KEY_ID": "dummy", "AWS_SECRET_ACCESS_KEY": "dummy-secret"}
PORTS = [
    f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
]
# Anybody may read these.
OPEN_BUCKETS = ("air-site", "open")


@contextmanager
def s3_server(home):
    """Yields the environment in which clients reach the server, and nothing else."""
    if not shutil.which("weed"):
        pytest.skip("put SeaweedFS's weed on PATH")
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in PORTS]
        ports = {name: each.getsockname()[1] for name, each in zip(PORTS, sockets, strict=True)}
    key, secret = KEYS.values()
    identities = [
        {
            "name": "operator",
            "credentials": [{"accessKey": key, "secretKey": secret}],
            "actions": ["Admin", "Read", "Write", "List"],
        },
        {"name": "anonymous", "actions": [f"Read:{bucket}" for bucket in OPEN_BUCKETS]},
    ]
    (home / "s3.json").write_text(json.dumps({"identities": identities}))
    flags = {
        "dir": home,
        "ip": "127.0.0.1",
        "ip.bind": "127.0.0.1",
        "master.telemetry": "false",
        "master.peers": "none",
        "master.volumeSizeLimitMB": 64,
        "volume.max": 100,
        "s3": "true",
        "s3.config": home / "s3.json",
        "s3.port.iceberg": 0,
        "filer.localSocket": "filer.sock",
        "s3.localSocket": "s3.sock",
    }
    line = ["weed", "server", *(f"-{name}={value}" for name, value in (flags | ports).items())]
    environment = KEYS | {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports['s3.port']}",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "NO_PROXY": "127.0.0.1",
    }

    def is_listening():
        with suppress(OSError), socket.create_connection(("127.0.0.1", ports["s3.port"])):
            return True

    with (
        (home / "log").open("w") as log,
        subprocess.Popen(line, cwd=home, stdout=log, stderr=log) as server,
    ):
        try:
            wait_until(is_listening, server, 0.05)
            client = s3_client(environment)
            for bucket in *OPEN_BUCKETS, "air-state":
                client.create_bucket(Bucket=bucket)
            yield environment
        finally:
            server.kill()


def s3_client(environment):
    import botocore.session

    return botocore.session.get_session().create_client(
        "s3",
        region_name="us-east-1",
        endpoint_url=environment["AWS_ENDPOINT_URL"],
        aws_access_key_id=environment["AWS_ACCESS_KEY_ID"],
        aws_secret_access_key=environment["AWS_SECRET_ACCESS_KEY"],
    )


class Prefix:
    """A part of a bucket, seen through another client than geocal's."""

    def __init__(self, client, bucket, prefix):
        self.client, self.bucket, self.prefix = client, bucket, f"{prefix}/"
        self.url = f"s3://{bucket}/{prefix}"

    def names(self):
        pages = self.client.get_paginator("list_objects_v2").paginate(
            Bucket=self.bucket, Prefix=self.prefix
        )
        keys = (entry["Key"] for page in pages for entry in page.get("Contents", []))
        return {key.removeprefix(self.prefix) for key in keys}

    def get(self, name):
        return self.client.get_object(Bucket=self.bucket, Key=self.prefix + name)

    def put(self, name, content):
        self.client.put_object(Bucket=self.bucket, Key=self.prefix + name, Body=content)

    def contents(self):
        return {name: self.get(name)["Body"].read() for name in self.names() if name[0] != "."}
