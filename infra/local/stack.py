"""Kafka, MinIO, Triton and cellsight's services on loopback: `python -m infra.local.stack up|down`."""

import secrets
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

from infra.local.processes import BIN, TOOLS, Processes, get

SERVICES = ("ingest", "doublets", "expression", "imaging", "annotation", "reporting", "gateway")
CELLSIGHT = (sys.executable, "-m", "cellsight.cli")
_KAFKA = (
    "java",
    "-Xmx512m",
    "-XX:TieredStopAtLevel=1",
    "-XX:+UseSerialGC",
    "-cp",
    f"{TOOLS}/kafka/*",
)
_TRITON_PACKAGES = TOOLS / "triton/lib/python3.11/site-packages"


def make_certificate(certificate, key):
    """It is self-signed. Its last name resolves nowhere, for requests that must go through a proxy."""
    names = "subjectAltName=DNS:localhost,IP:127.0.0.1,DNS:cellsight.invalid"
    command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=localhost"]
    command += ["-addext", names, "-keyout", key, "-out", certificate]
    subprocess.run(command, check=True, capture_output=True)


class Stack(Processes):
    """``settings`` are CELLSIGHT_* variables for every service, by their lower-case names."""

    def __init__(self, folder, **settings):
        super().__init__(folder)
        self.folder.chmod(0o700)
        self.settings = settings
        self.certificate = self.folder / "certs/public.crt"
        self.key = self.folder / "certs/private.key"
        if not self.certificate.exists():
            self.certificate.parent.mkdir(exist_ok=True)
            make_certificate(self.certificate, self.key)

    def secret(self, name):
        file = self.folder / f"{name}.secret"
        if not file.exists():
            file.write_text(secrets.token_hex(16))
        return file.read_text()

    def environment(self, **settings):
        addresses = {
            "s3_endpoint": f"http://{self.address('minio')}",
            "s3_access_key": "cellsight",
            "s3_secret_key": self.secret("minio"),
            "kafka_servers": self.address("kafka"),
            "triton": self.address("triton"),
            "gateway": self.address("gateway"),
            "service_token": self.secret("service"),
            "inbox_arn": "arn:minio:sqs::INBOX:kafka",
            "scratch": self.folder / "scratch",
        }
        return {
            f"CELLSIGHT_{k.upper()}": str(v)
            for k, v in (addresses | self.settings | settings).items()
        }

    def start_kafka(self):
        """It also listens for SASL over TLS, whose user is `cellsight`, and for client certificates."""
        listeners = {
            "PLAINTEXT": "kafka",
            "SASL_SSL": "kafka-tls",
            "SSL": "kafka-mtls",
            "CONTROLLER": "kafka-controller",
        }
        listening = ",".join(f"{kind}://{self.address(name)}" for kind, name in listeners.items())
        (self.folder / "kafka.pem").write_text(self.key.read_text() + self.certificate.read_text())
        properties = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.bootstrap.servers": self.address("kafka-controller"),
            "listeners": listening,
            "advertised.listeners": listening,
            "controller.listener.names": "CONTROLLER",
            "inter.broker.listener.name": "PLAINTEXT",
            "listener.security.protocol.map": (
                "PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,SSL:SSL,CONTROLLER:PLAINTEXT"
            ),
            "sasl.enabled.mechanisms": "SCRAM-SHA-512",
            "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": (
                "org.apache.kafka.common.security.scram.ScramLoginModule required;"
            ),
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": "kafka.pem",
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": self.certificate,
            "listener.name.ssl.ssl.client.auth": "required",
            "log.dirs": "kafka-data",
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 2,
            "group.initial.rebalance.delay.ms": 0,
            "group.min.session.timeout.ms": 1000,
            "broker.session.timeout.ms": 4000,
            "auto.create.topics.enable": "false",
        }
        (self.folder / "kafka.properties").write_text(
            "".join(f"{k}={v}\n" for k, v in properties.items())
        )
        if not (self.folder / "kafka-data").exists():
            user = f"SCRAM-SHA-512=[name=cellsight,password={self.secret('kafka')}]"
            options = [
                "--standalone",
                "--cluster-id=cellsight-local-stack0",
                "--add-scram",
                user,
                "-c",
                "kafka.properties",
            ]
            subprocess.run(
                [*_KAFKA, "kafka.tools.StorageTool", "format", *options],
                cwd=self.folder,
                check=True,
                capture_output=True,
            )
        self.start("kafka", [*_KAFKA, "kafka.Kafka", "kafka.properties"])
        self.await_ready("kafka", lambda: self.listens("kafka"))

    def listens(self, name):
        with socket.socket() as probe:
            return probe.connect_ex((self.host, self.port(name))) == 0

    def wipe_kafka(self):
        """Lose every topic, group and offset, and start again as an operator would."""
        self.kill("kafka")
        shutil.rmtree(self.folder / "kafka-data")
        self.start_kafka()
        self.initialise()

    def initialise(self, **settings):
        init = self.start("init", [*CELLSIGHT, "cluster", "init"], self.environment(**settings))
        if init.wait():
            raise RuntimeError(self.log("init").read_text()[-3000:])

    def start_nginx(self, directives):
        """It fronts the gateway as an ingress does, with a port and a directive for each name."""
        servers = "".join(
            f"server {{ listen {self.address(name)} http2; location / {{"
            f" grpc_pass grpc://{self.address('gateway')}; {directive}; }} }}\n"
            for name, directive in directives.items()
        )
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        folders = "".join(f"{kind}_temp_path nginx-temp; " for kind in kinds)
        (self.folder / "nginx.conf").write_text(
            "daemon off; master_process off; pid nginx.own-pid; events {}\n"
            f"http {{ access_log off; {folders}\n{servers}}}\n"
        )
        program = shutil.which("nginx") or "/usr/sbin/nginx"
        self.start("nginx", [program, "-p", self.folder, "-c", "nginx.conf", "-e", "stderr"])
        self.await_ready("nginx", lambda: all(map(self.listens, directives)))

    def start_minio(self, name="minio", *, tls=False, notifies=True, inside=()):
        """``inside`` is a command that runs it elsewhere, as that of a `SmallDisk` does."""
        environment = {
            "MINIO_ROOT_USER": "cellsight",
            "MINIO_ROOT_PASSWORD": self.secret("minio"),
            "MINIO_BROWSER": "off",
        }
        if notifies and not tls:
            target = {
                "ENABLE": "on",
                "BROKERS": self.address("kafka"),
                "TOPIC": "cellsight.inbox",
                "QUEUE_DIR": self.folder / "minio-events",
            }
            environment |= {
                f"MINIO_NOTIFY_KAFKA_{key}_INBOX": value for key, value in target.items()
            }
        certificates = self.folder / ("certs" if tls else "no-certs")
        self.start(
            name,
            [
                *inside,
                BIN / "minio",
                "server",
                self.folder / f"{name}-data",
                "--address",
                self.address(name),
                "--certs-dir",
                certificates,
                "--quiet",
            ],
            environment,
        )
        health = f"http{'s' * tls}://{self.address(name)}/minio/health/cluster"
        self.await_ready(name, lambda: get(health, self.certificate))

    def start_triton(self, name="triton", *, tls=False, arguments=None):
        if self.pid(name):
            return
        server = _TRITON_PACKAGES / "pytriton/tritonserver"
        python = TOOLS / "triton/bin/python"
        backends = self.folder / "triton-backends"
        if not backends.exists():
            (backends / "onnxruntime").mkdir(parents=True)
            (backends / "python").symlink_to(server / "backends/python")
        shutil.copy(
            Path(__file__).with_name("onnxruntime_backend.py"), backends / "onnxruntime/model.py"
        )
        ask = "import sysconfig; print(sysconfig.get_config_var('LIBDIR'))"
        libraries = subprocess.check_output([python, "-c", ask], text=True).strip()
        repository = [
            f"--model-repository=s3://http://{self.address('minio')}/cellsight-models",
            "--model-control-mode=explicit",
        ]
        command = [
            server / "bin/tritonserver",
            *(arguments or repository),
            f"--backend-directory={backends}",
        ]
        command += ["--allow-gpu-metrics=false", "--exit-timeout-secs=2"]
        for kind, port in (
            ("grpc", name),
            ("http", f"{name}-http"),
            ("metrics", f"{name}-metrics"),
        ):
            command += [f"--{kind}-address=127.0.0.1", f"--{kind}-port={self.port(port)}"]
        if tls:
            command += [
                "--grpc-use-ssl=true",
                f"--grpc-server-cert={self.certificate}",
                f"--grpc-server-key={self.key}",
                f"--grpc-root-cert={self.certificate}",
            ]
        environment = {
            "PATH": f"{python.parent}:/usr/bin:/bin",
            "LD_LIBRARY_PATH": f"{_TRITON_PACKAGES}/nvidia_pytriton.libs:{libraries}",
            "AWS_ACCESS_KEY_ID": "cellsight",
            "AWS_SECRET_ACCESS_KEY": self.secret("minio"),
            "AWS_DEFAULT_REGION": "us-east-1",
            "TMPDIR": self.folder,
        }
        self.start(name, command, environment)
        self.await_ready(name, lambda: get(f"http://{self.address(f'{name}-http')}/v2/health/live"))

    def start_service(self, service, name=None, environment=None, command=CELLSIGHT, **settings):
        name = name or service
        ports = {"port": self.port(name), "metrics_port": self.port(f"{name}-metrics")}
        return self.start(
            name,
            [*command, "serve", service],
            self.environment(**ports, **settings) | (environment or {}),
        )

    def await_services(self, *names):
        for name in names or SERVICES:
            self.await_ready(
                name, lambda name=name: get(f"http://{self.address(f'{name}-metrics')}/readyz")
            )

    def kill(self, *names):
        self.stop(*names, number=signal.SIGKILL)

    def up(self, services=SERVICES):
        self.start_kafka()
        self.start_minio()
        self.initialise()
        self.start_triton()
        for service in services:
            self.start_service(service)
        for service in services:
            self.await_services(service)

    def down(self):
        self.stop(*(name for name in self.running() if name not in ("kafka", "minio")))
        self.stop(*self.running())


if __name__ == "__main__":
    stack = Stack(Path(__file__).resolve().parents[2] / ".stack" / "run")
    if sys.argv[1:] == ["up"]:
        stack.up()
        print(
            f"Logs and data are in {stack.folder}. To use it:\n"
            f"  export CELLSIGHT_GATEWAY={stack.address('gateway')}"
        )
    else:
        stack.down()
