"""Apache Kafka on loopback, for the tests and for trying streampref: `python -m tests.kafka.broker`."""

import argparse
import base64
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Self

HERE = Path(__file__).parent
JARS = HERE / "jars"
HOST = "127.0.0.1"
USER, PASSWORD = "learner", "only-for-the-test-broker"
_UNSIGNED_TOKENS = (
    "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required "
    'unsecuredLoginStringClaim_sub="broker";'
)
JAVA = ["java", "-Xmx384m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-cp", str(JARS / "*")]


def missing_programs(*extra: str) -> list[str]:
    return [program for program in ("java", "mvn", *extra) if shutil.which(program) is None]


def fetch_jars() -> None:
    pom, fetched = HERE / "pom.xml", JARS / "pom.xml"
    if fetched.exists() and fetched.read_bytes() == pom.read_bytes():
        return
    shutil.rmtree(JARS, ignore_errors=True)
    command: list[Any] = [
        "mvn",
        "-B",
        "-q",
        "-f",
        pom,
        "dependency:copy-dependencies",
        f"-DoutputDirectory={JARS}",
    ]
    subprocess.run(command, check=True, stdout=sys.stderr)
    shutil.copy(pom, fetched)


def free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server((HOST, 0))).getsockname()[1] for _ in range(count)]


class Broker:
    """One KRaft node with its data in `folder`. With `secure`, it also listens for SASL over TLS."""

    def __init__(self, folder: str | Path, port: int | None = None, secure: bool = False) -> None:
        self.folder = Path(folder)
        spare_port, self._controller_port, self._secure_port = free_ports(3)
        self.address = f"{HOST}:{port or spare_port}"
        self.secure_address = f"{HOST}:{self._secure_port}"
        self.certificate = self.folder / "certificate.pem"
        self._secure = secure
        self._properties = self.folder / "server.properties"
        self._log = self.folder / "broker.log"
        self._process: Any = None

    def __enter__(self) -> Self:
        start_together([self])
        return self

    def __exit__(self, *exception: object) -> None:
        self.kill()

    def format(self, cluster_id: str, nodes: list["Broker"]) -> subprocess.Popen[str]:
        """Begin to prepare its folder as one of `nodes`, and give the process that does so."""
        self.folder.mkdir(exist_ok=True)
        properties = self._plain_properties(nodes) | (self._secure_properties() if self._secure else {})
        self._properties.write_text("".join(f"{name}={value}\n" for name, value in properties.items()))
        command: list[Any] = [
            *JAVA,
            "kafka.tools.StorageTool",
            "format",
            "-t",
            cluster_id,
            "-c",
            self._properties,
        ]
        return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)

    def launch(self) -> None:
        if self._process is None or self._process.poll() is not None:
            with self._log.open("w") as log:
                command: list[Any] = [*JAVA, "kafka.Kafka", self._properties]
                self._process = subprocess.Popen(command, stdout=log, stderr=log)

    def start(self) -> None:
        self.launch()
        deadline = time.monotonic() + 180
        while "Kafka Server started" not in (said := self._log.read_text(errors="replace")):
            if self._process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                raise RuntimeError(f"Kafka did not start on {self.address}:\n{said[-3000:]}")
            time.sleep(0.2)

    def stop(self) -> None:
        self._process.terminate()
        self._process.wait()

    def kill(self) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()

    def wait(self) -> None:
        self._process.wait()

    def _plain_properties(self, nodes: list["Broker"]) -> dict[str, Any]:
        voters = (f"{number}@{HOST}:{node._controller_port}" for number, node in enumerate(nodes, 1))
        replicated = {
            "default.replication.factor": len(nodes),
            "broker.heartbeat.interval.ms": 300,  # so that a dead leader is soon replaced
            "broker.session.timeout.ms": 3000,
            "auto.leader.rebalance.enable": "false",
        }
        return (replicated if len(nodes) > 1 else {}) | {
            "node.id": 1 + nodes.index(self),
            "process.roles": "broker,controller",
            "controller.quorum.voters": ",".join(voters),
            "controller.listener.names": "CONTROLLER",
            "listeners": self._listeners(),
            "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL",
            "log.dirs": (self.folder / "data").as_posix(),
            "log.cleaner.dedupe.buffer.size": 8 << 20,
            "log.cleaner.backoff.ms": 200,
            "offsets.topic.num.partitions": 1,
            "offsets.topic.replication.factor": len(nodes),
            "transaction.state.log.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "share.coordinator.state.topic.replication.factor": 1,
            "share.coordinator.state.topic.min.isr": 1,
            "group.initial.rebalance.delay.ms": 0,
            "group.min.session.timeout.ms": 1000,
        }

    def _listeners(self) -> str:
        listeners = f"PLAINTEXT://{self.address},CONTROLLER://{HOST}:{self._controller_port}"
        return listeners + (f",SASL_SSL://{self.secure_address}" if self._secure else "")

    def _secure_properties(self) -> dict[str, str]:
        key, keystore = self.folder / "key.pem", self.folder / "keystore.pem"
        request = f"req -x509 -newkey rsa:2048 -nodes -subj /CN={HOST} -addext subjectAltName=IP:{HOST}"
        command: list[Any] = ["openssl", *request.split(), "-keyout", key, "-out", self.certificate]
        subprocess.run(command, check=True, capture_output=True)
        keystore.write_text(key.read_text() + self.certificate.read_text())
        login = f'org.apache.kafka.common.security.plain.PlainLoginModule required user_{USER}="{PASSWORD}";'
        return {
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": keystore.as_posix(),
            "sasl.enabled.mechanisms": "PLAIN,OAUTHBEARER",
            "listener.name.sasl_ssl.oauthbearer.sasl.jaas.config": _UNSIGNED_TOKENS,
            "listener.name.sasl_ssl.oauthbearer.connections.max.reauth.ms": "3600000",  # or the token's end
            "listener.name.sasl_ssl.plain.sasl.jaas.config": login,
        }


class Cluster:
    """Three nodes, by their ids. Any one may be down."""

    def __init__(self, folder: str | Path) -> None:
        self.nodes = {number: Broker(Path(folder) / f"node-{number}") for number in (1, 2, 3)}
        self.address = ",".join(node.address for node in self.nodes.values())

    def __enter__(self) -> Self:
        start_together(list(self.nodes.values()))
        return self

    def __exit__(self, *exception: object) -> None:
        for node in self.nodes.values():
            node.kill()


def start_together(nodes: list[Broker]) -> None:
    """Format and start the nodes of a new cluster. None of them is ready until most are running."""
    fetch_jars()
    cluster_id = base64.b64encode(uuid.uuid4().bytes, b"AB").decode().rstrip("=")
    for process in [node.format(cluster_id, nodes) for node in nodes]:
        said, _ = process.communicate()
        if process.returncode:
            raise RuntimeError(f"Kafka could not format its folder:\n{said}")
    with ExitStack() as on_failure:
        for node in nodes:
            on_failure.callback(node.kill)
            node.launch()
        for node in nodes:
            node.start()
        on_failure.pop_all()


def main() -> None:
    parser = argparse.ArgumentParser(description="Run Apache Kafka on loopback. Its data ends with it.")
    parser.add_argument("--port", type=int, default=9092)
    port = parser.parse_args().port
    if missing := missing_programs():
        sys.exit(f"Apache Kafka needs Java 17 or later and Maven; not found: {', '.join(missing)}")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), tempfile.TemporaryDirectory() as folder, Broker(folder, port) as broker:
        print(f"Apache Kafka is listening on {broker.address}. Ctrl-C stops it.", flush=True)
        broker.wait()


if __name__ == "__main__":
    main()
