"""An S3 server on loopback, and an environment that points clients only at it."""

import os
import socket
import uuid

import pytest
lazy from moto.server import ThreadedMotoServer

from tasks.filesystems import get_file_system


@pytest.fixture(scope="session")
def s3_endpoint():
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    server.stop()


@pytest.fixture
def s3_environment(s3_endpoint, monkeypatch):
    for name in list(os.environ):
        if name.upper().startswith(("AWS_", "FSSPEC_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    settings = {
        "AWS_ENDPOINT_URL": s3_endpoint,
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": "dummy",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        **dict.fromkeys(
            ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"), os.devnull
        ),
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    connect = socket.socket.connect

    def connect_to_loopback(self, address):
        if self.family != socket.AF_UNIX and address[0] != "127.0.0.1":
            pytest.fail(f"Refused a connection to {address}, which is not loopback.")
        connect(self, address)

    monkeypatch.setattr(socket.socket, "connect", connect_to_loopback)


@pytest.fixture
def s3_bucket(s3_environment):
    """The URL of an empty bucket."""
    url = f"s3://test-{uuid.uuid4().hex}"
    get_file_system(url).client.mkdir(url)
    return url


def put_object(url, data):
    get_file_system(url).client.pipe_file(url, data)
