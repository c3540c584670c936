"""Through an ingress and a proxy, with renewed certificates and temporary credentials."""

import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from itertools import islice
from pathlib import Path

import grpc
import pytest
import yaml
from minio.credentials import AssumeRoleProvider

from cellsight.client import Client
from cellsight.cluster.adapters.rpc import MESSAGE_BYTES
from cellsight.cluster.adapters.s3_store import S3Store
from cellsight.core.errors import CellsightError, NotFoundError, OutageError
from cellsight.v1 import gateway_pb2 as api
from cellsight.v1.gateway_pb2_grpc import GatewayServiceStub
from infra.local.processes import get, until
from infra.local.stack import make_certificate
from tests.stack.helpers import await_task, frozen, new_bucket, settings_of
from tests.stack.stand_ins import Handler, Proxy, serving

NO_KEYS = {"s3_access_key": "", "s3_secret_key": ""}


def test_a_quiet_run_is_watched_through_nginx(stack, client, small):
    stack.start_nginx(
        {"ingress": "grpc_read_timeout 6s", "hasty-ingress": "grpc_read_timeout 800ms"}
    )
    stub = GatewayServiceStub(grpc.insecure_channel(stack.address("ingress")))
    metadata = [("authorization", f"Bearer {stack.tokens['alpha']}")]
    with ThreadPoolExecutor(1) as pool:
        with frozen(stack, "ingest"):
            run = client.submit(**small)
            await_task(stack, "ingest", run.id)
            waiting = pool.submit(Client(stack.address("hasty-ingress")).wait, run.id)
            started = time.monotonic()
            watch = stub.WatchRun(api.WatchRunRequest(id=run.id), metadata=metadata)
            updates = [update.run for update in islice(watch, 8)]
            assert time.monotonic() - started > 6
            assert updates == [updates[0]] * 8
            watch.cancel()
            until(lambda: "upstream timed out" in stack.log("nginx").read_text(), "a cut stream")
        assert waiting.result().status.state == api.STATE_SUCCEEDED


def test_the_largest_review_passes_nginx_as_the_chart_sets_it_up(stack):
    values = yaml.safe_load(
        (Path(__file__).parents[2] / "charts/cellsight/values.yaml").read_text()
    )
    limit = values["ingress"]["annotations"]["nginx.ingress.kubernetes.io/proxy-body-size"]
    stack.start_nginx(
        {"ingress": f"client_max_body_size {limit}", "default-ingress": "client_max_body_size 1m"}
    )
    review, no_run = bytes(MESSAGE_BYTES - 100), "0" * 19
    # Only the gateway knows that there is no such run.
    with pytest.raises(NotFoundError):
        Client(stack.address("ingress")).apply_review(no_run, review)
    with pytest.raises(CellsightError, match="has a proxy that refuses so large a request"):
        Client(stack.address("default-ingress")).apply_review(no_run, review)


def test_tls_through_a_proxy_and_with_a_renewed_certificate(servers, tmp_path, monkeypatch):
    servers.start_minio("minio-tls", tls=True)
    certificate, key = (shutil.copy(f, tmp_path) for f in (servers.certificate, servers.key))
    store = {
        "s3_endpoint": f"https://{servers.address('minio-tls')}",
        "s3_public_endpoint": f"https://cellsight.invalid:{servers.port('minio-tls')}",
        "s3_ca_file": servers.certificate,
    }
    store["bucket"] = new_bucket(settings_of(servers, **store)).bucket
    tls = {"tls_cert_file": certificate, "tls_key_file": key}
    servers.start_service("gateway", "gateway-tls", **store, **tls)
    servers.await_services("gateway-tls")
    monkeypatch.setenv("CELLSIGHT_TOKEN", servers.tokens["alpha"])
    monkeypatch.setenv("CELLSIGHT_S3_CA_FILE", str(servers.certificate))
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    (tmp_path / "file").write_text("content")
    with serving(Proxy) as proxy:
        monkeypatch.setenv("HTTPS_PROXY", proxy.url)
        client = Client(
            f"cellsight.invalid:{servers.port('gateway-tls')}", None, servers.certificate
        )
        client.upload(tmp_path / "file")
        client.close()
    ports = map(servers.port, ("gateway-tls", "minio-tls"))
    assert set(proxy.asked) == {f"cellsight.invalid:{port}" for port in ports}

    make_certificate(certificate, key)
    address = servers.address("gateway-tls")
    assert list(Client(address, ca_file=tmp_path / "public.crt").runs()) == []
    monkeypatch.setenv("CELLSIGHT_PATIENCE_SECONDS", "0")
    for refused in (Client(address), Client(address, ca_file=servers.certificate)):
        with pytest.raises(OutageError):
            list(refused.runs())


@pytest.fixture
def temporary(servers, monkeypatch):
    """Credentials with a session token, from MinIO's own token service."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    return AssumeRoleProvider(
        sts_endpoint=f"http://{servers.address('minio')}",
        access_key="cellsight",
        secret_key=servers.secret("minio"),
        region="us-east-1",
    ).retrieve()


def assert_usable(settings):
    store = S3Store(settings, "cellsight")
    store.write("probes/temporary", b"content")
    assert get(store.link("GET", "probes/temporary")) == "content"
    store.delete("probes/temporary")


def test_a_session_token_from_the_settings_or_a_file(servers, temporary, tmp_path, monkeypatch):
    keys = {"s3_access_key": temporary.access_key, "s3_secret_key": temporary.secret_key}
    assert_usable(settings_of(servers, **keys, s3_session_token=temporary.session_token))
    with pytest.raises(OutageError):
        assert_usable(settings_of(servers, **keys))
    (tmp_path / "credentials").write_text(
        f"[default]\naws_access_key_id={temporary.access_key}\n"
        f"aws_secret_access_key={temporary.secret_key}\naws_session_token={temporary.session_token}\n"
    )
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "credentials"))
    assert_usable(settings_of(servers, **NO_KEYS, s3_credentials="file"))


def test_a_pods_token_is_traded_for_credentials_that_are_renewed(
    servers, temporary, tmp_path, monkeypatch
):
    class TokenService(Handler):
        def do_POST(self):  # noqa: N802
            expiry = datetime.now(UTC) + timedelta(seconds=4)
            answer = (
                "<Response><AssumeRoleWithWebIdentityResult><Credentials>"
                f"<AccessKeyId>{temporary.access_key}</AccessKeyId>"
                f"<SecretAccessKey>{temporary.secret_key}</SecretAccessKey>"
                f"<SessionToken>{temporary.session_token}</SessionToken>"
                f"<Expiration>{expiry:%Y-%m-%dT%H:%M:%SZ}</Expiration>"
                "</Credentials></AssumeRoleWithWebIdentityResult></Response>"
            )
            self.answer(200 if "WebIdentityToken=good" in self.path else 403, answer.encode())

    token = tmp_path / "token"
    token.write_text("good")
    monkeypatch.setenv("AWS_WEB_IDENTITY_TOKEN_FILE", str(token))
    monkeypatch.setenv("AWS_ROLE_ARN", "arn:aws:iam::000000000000:role/cellsight")
    with serving(TokenService) as service:
        iam = {"s3_credentials": "iam", "s3_credentials_endpoint": service.url}
        settings = settings_of(servers, **NO_KEYS, **iam)
        assert_usable(settings)
        store = S3Store(settings, "cellsight")
        store.check()
        token.write_text("revoked")
        with pytest.raises(OutageError, match="gives none") as refusal:
            until(store.check, "the credentials to be renewed", 30)
    assert "revoked" not in str(refusal.value)
