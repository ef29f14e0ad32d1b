"""The shared store, against a real SeaweedFS on loopback."""

import contextlib
import json
import os
import socket
import subprocess
import time
from pathlib import Path

import boto3
import botocore.config
import pytest
import zstandard

from capsule_core import Engine, UnknownCapsuleError, recovery_id
from capsule_core.plugin import DamagedCapsuleError, StoreError
from capsule_core.testing import StoreContract
from capsule_core.tools import Tools
from capsule_plugins.s3 import S3Store
from tests.library.rules import outputs_in, source
from tests.library.test_compact import Chat

BUCKET = "originals"


def free_ports(count):
    with contextlib.ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


@pytest.fixture(scope="module")
def client(need, tmp_path_factory):
    folder = tmp_path_factory.mktemp("weed")
    names = [f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    user = {"name": "test", "credentials": [{"accessKey": "made", "secretKey": "up"}], "actions": ["Admin"]}
    (folder / "users.json").write_text(json.dumps({"identities": [user]}))
    command = [need("weed"), "server", "-ip=127.0.0.1", "-dir=.", "-s3", "-s3.config=users.json", "-s3.port.iceberg=0"]
    command += ["-master.telemetry=false", "-master.volumeSizeLimitMB=64", "-master.electionTimeout=500ms"]
    command += ["-volume.max=30", "-volume.minFreeSpace=0", *(f"-{name}={port}" for name, port in ports.items())]
    with (folder / "log").open("w") as log, pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
            patch.setenv(name, os.devnull)
        config = botocore.config.Config(proxies={}, retries={"total_max_attempts": 1})
        s3 = boto3.Session("made", "up", region_name="us-east-1").client(
            "s3", endpoint_url=f"http://127.0.0.1:{ports['s3.port']}", config=config
        )
        server = subprocess.Popen(command, cwd=folder, env={"HOME": str(folder)}, stdout=log, stderr=log)
        try:
            deadline = time.monotonic() + 120
            while not is_ready(s3):
                assert server.poll() is None and time.monotonic() < deadline, (folder / "log").read_text()[-2000:]
                time.sleep(0.2)
            yield s3
        finally:
            server.kill()
            server.wait()


def is_ready(s3):
    with contextlib.suppress(botocore.exceptions.BotoCoreError, botocore.exceptions.ClientError):
        if not s3.list_buckets()["Buckets"]:
            s3.create_bucket(Bucket=BUCKET)
        return s3.put_object(Bucket=BUCKET, Key="ready", Body=b"ready" * 1000)
    return False


@pytest.fixture
def store(client, request):
    return S3Store(client, BUCKET, tenant=request.node.name)


class TestS3Store(StoreContract):
    pass


def test_another_machine_goes_on_with_a_conversation_and_another_tenant_cannot(client, tmp_path, monkeypatch):
    def machine(name, tenant):
        (tmp_path / name).mkdir()
        monkeypatch.chdir(tmp_path / name)
        return Engine(tmp_path / name / "state", store=S3Store(client, BUCKET, tenant=tenant), installed_plugins=False)

    chat = Chat("anthropic")
    chat.engine = machine("one", "ours")
    chat.read("a")
    before = chat.read("a")
    capsule_id = recovery_id(outputs_in(before)[-1])
    chat.engine = machine("two", "ours")
    call = {"action": "expand", "payload": {"capsule_id": capsule_id}}
    assert "total_a_40 " in Tools(chat.engine).call("capsule_read", call).text
    assert chat.engine.expand(capsule_id).decode() == source("a")
    assert chat.read("a")[: len(before)] == before and "shown earlier" in outputs_in(chat.sent)[-1]
    for stranger in (machine("three", "theirs/../ours"), chat.engine.within(Path("/other"))):
        with pytest.raises(UnknownCapsuleError):
            stranger.expand(capsule_id)
        assert stranger.store.clear() == 0
    assert chat.engine.expand(capsule_id)


def test_changed_bytes_are_refused_until_they_are_stored_again(client):
    store = S3Store(client, BUCKET, tenant="ours", prefix="damaged")
    capsule_id = store.put(b"true")
    keys = [each["Key"] for each in client.list_objects_v2(Bucket=BUCKET, Prefix="damaged/")["Contents"]]
    for body in (b"not zstd at all", zstandard.compress(b"false")):
        client.put_object(Bucket=BUCKET, Key=next(key for key in keys if "/bodies/" in key), Body=body)
        with pytest.raises(DamagedCapsuleError):
            next(store.chunks(capsule_id))
    assert list(store.chunks(store.put(b"true"))) == [b"true"]


def test_a_missing_bucket_is_named(client):
    with pytest.raises(StoreError, match="bucket absent cannot be used"):
        next(S3Store(client, "absent", tenant="ours").chunks("cap_0123456789abcdef"))
