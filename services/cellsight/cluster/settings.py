"""The services' settings, each a `CELLSIGHT_*` variable. docs/cluster.md describes them."""

import tempfile
from pathlib import Path
from typing import Literal

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, SecretStr

from cellsight.core.settings import Settings


class ClusterSettings(Settings):
    s3_endpoint: str
    # Only `iam` asks a server for credentials, and it has no default address.
    s3_credentials: Literal["keys", "file", "iam"] = "keys"
    s3_credentials_endpoint: str = ""
    s3_access_key: str = ""
    s3_secret_key: SecretStr = SecretStr("")
    s3_session_token: SecretStr = SecretStr("")
    # Where clients reach the same service, for presigned links.
    s3_public_endpoint: str = ""
    s3_region: str = "us-east-1"
    s3_ca_file: Path | None = None
    bucket: str = "cellsight"
    models_bucket: str = "cellsight-models"
    write_check_seconds: PositiveFloat = 30

    kafka_servers: str
    kafka_protocol: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] = "PLAINTEXT"
    kafka_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] = "SCRAM-SHA-512"
    kafka_username: str = ""
    kafka_password: SecretStr = SecretStr("")
    kafka_ca_file: Path | None = None
    kafka_cert_file: Path | None = None
    kafka_key_file: Path | None = None
    topic_prefix: str = "cellsight"
    partitions: PositiveInt = 8
    replication: int = -1
    session_timeout_ms: PositiveInt = 45_000
    max_poll_interval_ms: PositiveInt = 300_000
    watchdog_seconds: PositiveFloat = 60

    triton: str = "127.0.0.1:8001"
    triton_ca_file: Path | None = None
    triton_seconds: PositiveFloat = 600
    model_idle_seconds: PositiveFloat = 3600

    host: str = "127.0.0.1"
    port: int = 50051
    metrics_port: int = 9090
    tls_cert_file: Path | None = None
    tls_key_file: Path | None = None
    service_token: SecretStr = SecretStr("")
    labs_file: Path | None = None
    scratch: Path = Path(tempfile.gettempdir()) / "cellsight"
    cache_bytes: NonNegativeInt = 1_000_000_000

    runs_at_once: PositiveInt = 2
    calls_per_lab: PositiveInt = 64
    watch_repeat_seconds: PositiveFloat = 15
    upload_keep_seconds: PositiveFloat = 86_400

    max_attempts: PositiveInt = 5
    window: PositiveInt = 8
    large_bytes: PositiveInt = 100_000_000
    task_seconds: PositiveFloat = 1800
    task_seconds_per_gb: NonNegativeFloat = 1000
    heartbeat_seconds: PositiveFloat = 5
    backoff_seconds: PositiveFloat = 2
    grace_seconds: PositiveFloat = 280
    stall_seconds: PositiveFloat = 300
    sweep_seconds: PositiveFloat = 15
    inbox_settle_seconds: PositiveFloat = 30
    inbox_list_seconds: PositiveFloat = 300
    inbox_list_objects: PositiveInt = 20_000
    inbox_arn: str = ""

    training_template: Path | None = None
    namespace: str = "default"
    require_gpu: bool = False
