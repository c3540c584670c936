import io
import json
import shutil
import subprocess

import onnx
import pytest
from minio import Minio
from minio.error import S3Error

from cellsight import InputError
from cellsight.client import Client
from cellsight.cluster.adapters.rpc import AccessError
from cellsight.cluster.adapters.s3_store import S3Store
from cellsight.cluster.inputs import fetch_source, pin_object
from cellsight.cluster.setup import inbox_policy
from cellsight.core.digests import file_digest
from cellsight.core.errors import NotFoundError, OutageError
from cellsight.models.format import BUILT_IN
from cellsight.v1 import gateway_pb2 as api
from infra.local.stack import CELLSIGHT
from tests.stack.helpers import admin_of, bucket_of, ended, new_bucket, settings_of


def test_a_lab_sees_nothing_of_anothers(stack, client, small, tmp_path):
    other = Client(token=stack.tokens["beta"])
    run = client.submit(**small, idempotency_key="shared")
    client.push_model(shutil.copytree(BUILT_IN / "atlas-human", tmp_path / "private"))
    assert ended(client, run.id).state == api.STATE_SUCCEEDED
    for call in (
        other.get,
        other.cancel,
        other.retry,
        other.delete,
        other.wait,
        lambda i: other.download(i, tmp_path / "out"),
        lambda i: other.submit(extend=i),
    ):
        with pytest.raises(NotFoundError):
            call(run.id)
    assert list(other.runs()) == []
    assert all(model.built_in for model in other.call("ListModels", api.ListModelsRequest()).models)
    reference = client.upload(small["counts"])
    for options in (
        {"counts": reference},
        {"counts": "inbox/../../uploads/alpha"},
        {"counts": f"runs/alpha/{run.id}"},
        {"counts": "/etc/hostname"},
    ):
        with pytest.raises(InputError):
            other.call("SubmitRun", api.SubmitRunRequest(options=options))
    with pytest.raises(NotFoundError):
        other.call("SubmitRun", api.SubmitRunRequest(member_runs=[run.id]))
    with pytest.raises(NotFoundError, match="no annotator of this lab"):
        other.submit(**small | {"annotator": "private"})
    assert other.submit(**small, idempotency_key="shared").id != run.id
    assert client.push_model(tmp_path / "private").digest[:24] in " ".join(
        key
        for key in (o.object_name for o in bucket_of(stack).client.list_objects("cellsight-models"))
        if key.startswith("alpha--")
    )


def test_an_upload_cannot_leave_its_folder(client):
    for name, path in (("..", ""), ("a/b", ""), ("a", "../../beta/x")):
        with pytest.raises(InputError):
            client.call(
                "CreateUpload",
                api.CreateUploadRequest(
                    name=name, digest="0" * 64, files=[{"path": path, "size": 1}]
                ),
            )


def test_tokens_are_needed_and_stored_hashed(stack):
    assert stack.tokens["alpha"] not in (stack.folder / "labs").read_text()
    for token in (
        "wrong",
        (stack.folder / "labs").read_text().split()[0].partition(":")[2],
        stack.secret("service"),
    ):
        with pytest.raises(AccessError):
            list(Client(token=token).runs())


@pytest.mark.parametrize(
    ("service", "setting"),
    [("gateway", "CELLSIGHT_LABS_FILE"), ("imaging", "CELLSIGHT_SERVICE_TOKEN")],
)
def test_listening_beyond_loopback_needs_credentials(stack, service, setting):
    # No such host exists, so even a service that failed to refuse would listen nowhere.
    environment = stack.environment(host="beyond.invalid") | {setting: ""}
    refused = subprocess.run(
        [*CELLSIGHT, "serve", service], env=environment, capture_output=True, text=True, timeout=60
    )
    assert (refused.returncode, f"Set {setting}" in refused.stderr) == (2, True)


def test_a_network_with_external_data_is_refused(client, tmp_path):
    folder = shutil.copytree(BUILT_IN / "atlas-human", tmp_path / "linked")
    onnx.save(
        onnx.load(folder / "network.onnx"),
        folder / "network.onnx",
        save_as_external_data=True,
        location="weights.bin",
    )
    manifest = json.loads((folder / "manifest.json").read_text())
    manifest["files"]["network.onnx"] = file_digest(folder / "network.onnx")
    (folder / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(InputError, match="external data"):
        client.push_model(folder)


def test_the_inbox_policy_keeps_a_lab_to_its_own_folder(stack):
    admin = admin_of(stack)
    admin.user_add("alpha-sync", stack.secret("sync"))
    admin.policy_add("alpha-inbox", policy=inbox_policy("cellsight", "alpha"))
    admin.policy_set("alpha-inbox", user="alpha-sync")
    sync = Minio(
        endpoint=stack.address("minio"),
        access_key="alpha-sync",
        secret_key=stack.secret("sync"),
        secure=False,
        region="us-east-1",
    )
    sync.put_object("cellsight", "inbox/alpha/policy/x", io.BytesIO(b"x"), 1)
    assert len(list(sync.list_objects("cellsight", "inbox/alpha/policy/"))) == 1
    for prefix in ("inbox/beta/", "inbox/alpha-2/", "runs/alpha/"):
        with pytest.raises(S3Error, match="AccessDenied"):
            sync.put_object("cellsight", f"{prefix}x", io.BytesIO(b"x"), 1)
        with pytest.raises(S3Error, match="AccessDenied"):
            list(sync.list_objects("cellsight", prefix))


def test_a_file_that_the_store_withholds_is_bad_input_and_no_outage(servers):
    bucket = new_bucket(settings_of(servers))
    bucket.write("inbox/alpha/locked.csv", b"gene,cell")
    source = pin_object(bucket, "alpha", "inbox/locked.csv")
    only_listing = {
        "Effect": "Allow",
        "Action": ["s3:ListBucket"],
        "Resource": [f"arn:aws:s3:::{bucket.bucket}"],
    }
    admin = admin_of(servers)
    admin.user_add("lister", servers.secret("lister"))
    admin.policy_add("lister", policy={"Version": "2012-10-17", "Statement": [only_listing]})
    admin.policy_set("lister", user="lister")

    def fetch(secret):
        settings = settings_of(servers, s3_access_key="lister", s3_secret_key=secret)
        fetch_source(S3Store(settings, bucket.bucket), source, servers.folder / "locked.csv")

    with pytest.raises(InputError, match=r"locked\.csv: can't be read from the bucket"):
        fetch(servers.secret("lister"))
    with pytest.raises(OutageError):
        fetch("a wrong secret")
