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

HERE = Path(__file__).parent
JARS = HERE / "jars"
HOST = "127.0.0.1"
USER, PASSWORD = "learner", "only-for-the-test-broker"
JAVA = ["java", "-Xmx384m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-cp", str(JARS / "*")]


def missing_programs(*extra):
    return [program for program in ("java", "mvn", *extra) if shutil.which(program) is None]


def fetch_jars():
    pom, fetched = HERE / "pom.xml", JARS / "pom.xml"
    if fetched.exists() and fetched.read_bytes() == pom.read_bytes():
        return
    shutil.rmtree(JARS, ignore_errors=True)
    command = ["mvn", "-B", "-q", "-f", pom, "dependency:copy-dependencies", f"-DoutputDirectory={JARS}"]
    subprocess.run(command, check=True, stdout=sys.stderr)
    shutil.copy(pom, fetched)


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server((HOST, 0))).getsockname()[1] for _ in range(count)]


class Broker:
    """One KRaft node with its data in `folder`. With `secure`, it also listens for SASL/PLAIN over TLS."""

    def __init__(self, folder, port=None, secure=False):
        self.folder = Path(folder)
        spare_port, self._controller_port, self._secure_port = free_ports(3)
        self._port = port or spare_port
        self.address = f"{HOST}:{self._port}"
        self.secure_address = f"{HOST}:{self._secure_port}"
        self.certificate = self.folder / "certificate.pem"
        self._secure = secure
        self._properties = self.folder / "server.properties"
        self._log = self.folder / "broker.log"

    def __enter__(self):
        fetch_jars()
        properties = self._plain_properties() | (self._secure_properties() if self._secure else {})
        self._properties.write_text("".join(f"{name}={value}\n" for name, value in properties.items()))
        cluster_id = base64.b64encode(uuid.uuid4().bytes, b"AB").decode().rstrip("=")
        command = [*JAVA, "kafka.tools.StorageTool", "format", "-t", cluster_id, "-c", self._properties]
        subprocess.run(command, check=True, capture_output=True)
        self.start()
        return self

    def __exit__(self, *exception):
        self._process.kill()
        self._process.wait()

    def start(self):
        with self._log.open("w") as log:
            self._process = subprocess.Popen([*JAVA, "kafka.Kafka", self._properties], stdout=log, stderr=log)
        deadline = time.monotonic() + 180
        while "Kafka Server started" not in (said := self._log.read_text(errors="replace")):
            if self._process.poll() is not None or time.monotonic() > deadline:
                self._process.kill()
                raise RuntimeError(f"Kafka did not start on {self.address}:\n{said[-3000:]}")
            time.sleep(0.2)

    def stop(self):
        self._process.terminate()
        self._process.wait()

    def wait(self):
        self._process.wait()

    def _plain_properties(self):
        return {
            "node.id": 1,
            "process.roles": "broker,controller",
            "controller.quorum.voters": f"1@{HOST}:{self._controller_port}",
            "controller.listener.names": "CONTROLLER",
            "listeners": self._listeners(),
            "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL",
            "log.dirs": (self.folder / "data").as_posix(),
            "log.cleaner.dedupe.buffer.size": 8 << 20,
            "offsets.topic.num.partitions": 1,
            "offsets.topic.replication.factor": 1,
            "transaction.state.log.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "share.coordinator.state.topic.replication.factor": 1,
            "share.coordinator.state.topic.min.isr": 1,
            "group.initial.rebalance.delay.ms": 0,
            "group.min.session.timeout.ms": 1000,
        }

    def _listeners(self):
        listeners = f"PLAINTEXT://{self.address},CONTROLLER://{HOST}:{self._controller_port}"
        return listeners + (f",SASL_SSL://{self.secure_address}" if self._secure else "")

    def _secure_properties(self):
        key, keystore = self.folder / "key.pem", self.folder / "keystore.pem"
        request = f"req -x509 -newkey rsa:2048 -nodes -subj /CN={HOST} -addext subjectAltName=IP:{HOST}"
        command = ["openssl", *request.split(), "-keyout", key, "-out", self.certificate]
        subprocess.run(command, check=True, capture_output=True)
        keystore.write_text(key.read_text() + self.certificate.read_text())
        login = f'org.apache.kafka.common.security.plain.PlainLoginModule required user_{USER}="{PASSWORD}";'
        return {
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": keystore.as_posix(),
            "sasl.enabled.mechanisms": "PLAIN",
            "listener.name.sasl_ssl.plain.sasl.jaas.config": login,
        }


def main():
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
