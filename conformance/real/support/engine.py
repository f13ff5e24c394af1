"""A Docker engine of the checks' own: private namespaces, socket, data and cgroups.

As a script it runs one command with DOCKER_HOST set to such an engine, and `docker` on PATH.
"""

import contextlib
import ctypes
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

INSTALLED = (Path(__file__).parents[3] / "target/real").resolve()
DEBIAN = INSTALLED / "debian/root"
DOCKER = str(DEBIAN / "usr/bin/docker")
COMPOSE = str(INSTALLED / "conda_docker/env/bin/docker-compose")
BASE = "ic-test/base"
"""Debian's smallest system: a shell, coreutils, perl and apt."""

DEADLINE_SECONDS = 300
CLONE_NEWNET = 0x40000000

# containerd is started separately, because one that dockerd starts would create /opt/containerd.
CONTAINERD_CONFIG = """
version = 2
root = "{data}/containerd"
disabled_plugins = ["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt"]
"""
START = """
ip link set lo up
mount -t tmpfs tmpfs /run
containerd --config containerd.toml &
until test -S /run/containerd/containerd.sock; do kill -0 $!; sleep 0.05; done
exec dockerd --config-file daemon.json
"""


class Engine:
    def __init__(self, folder: Path, pid: int) -> None:
        self.socket = folder / "docker.sock"
        self.host = f"unix://{self.socket}"
        self.env = {"DOCKER_HOST": self.host, "DOCKER_CONFIG": str(folder / "client")}
        """What any program needs in order to use this engine and no other."""
        self._folder, self._pid = folder, pid
        self._images = {BASE}

    def run(
        self, *command: str, stdin: str = "", env: Mapping[str, str] | None = None
    ) -> subprocess.CompletedProcess[str]:
        """Runs a client of this engine, such as `DOCKER` or `COMPOSE`, with a cleared environment."""
        return subprocess.run(
            command,
            env={"PATH": f"{DEBIAN}/usr/bin:/usr/bin:/bin", **(env or {}), **self.env},
            input=stdin,
            capture_output=True,
            text=True,
            timeout=DEADLINE_SECONDS,
            check=False,
        )

    def docker(self, *arguments: str, stdin: str = "") -> str:
        """The output of a `docker` command that must succeed."""
        done = self.run(DOCKER, *arguments, stdin=stdin)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.strip()

    def containers(self, *filters: str) -> list[str]:
        """The ids of the containers, running or not, that pass filters such as `label=NAME`."""
        return self.docker("ps", "--all", "--quiet", *(f"--filter={each}" for each in filters)).split()

    def image(self, tag: str, files: Mapping[str, Path | str], *instructions: str, base: str = BASE) -> str:
        """Makes an image, once for each tag. A `Path` is a file or folder to add; a `str` is a script's text.

        Installed programs are hard links put straight into the image's top layer, so their size costs nothing.
        Such an image can be run and built upon, but not saved. The instructions must add no layer.
        """
        if tag in self._images:
            return tag
        with tempfile.TemporaryDirectory(dir=self._folder) as context:
            # The tag makes the layer unlike any other image's.
            Path(context, "tag").write_text(tag)
            Path(context, "Dockerfile").write_text(
                "\n".join([f"FROM {base}", "COPY tag /.tag", *instructions])
            )
            self.docker("build", "--quiet", "--tag", tag, context)
        layer = Path(self.docker("inspect", "--format={{.GraphDriver.Data.UpperDir}}", tag))
        for inside, source in files.items():
            target = layer / inside.lstrip("/")
            target.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(source, str):
                target.write_text(source)
                target.chmod(0o755)
            else:
                # A hard link cannot cross mounts, and only the installed programs are sure to share the layer's.
                can_link = source.resolve().is_relative_to(INSTALLED)
                subprocess.run(["cp", "-al" if can_link else "-a", source.resolve(), target], check=True)
        self._images.add(tag)
        return tag

    @contextlib.contextmanager
    def network(self) -> Iterator[None]:
        """Sockets that this thread makes meanwhile are on the loopback that `--network host` shares."""
        with open("/proc/thread-self/ns/net") as ours, open(f"/proc/{self._pid}/ns/net") as engines:
            _join_network(engines.fileno())
            try:
                yield
            finally:
                _join_network(ours.fileno())


def _join_network(namespace: int) -> None:
    if ctypes.CDLL(None, use_errno=True).setns(namespace, CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), "setns")


def _configure(folder: Path, data: Path) -> None:
    settings = {
        "hosts": [f"unix://{folder}/docker.sock"],
        "containerd": "/run/containerd/containerd.sock",
        "data-root": str(data / "docker"),
        "deprecated-key-path": str(data / "key.json"),
        "storage-driver": "overlay2",
        "cgroup-parent": folder.name,
        "exec-opts": ["native.cgroupdriver=cgroupfs"],
        "init-path": str(DEBIAN / "usr/bin/tini-static"),
        "bridge": "none",
        "iptables": False,
        "ip-forward": False,
        "ip-masq": False,
    }
    (folder / "daemon.json").write_text(json.dumps(settings))
    (folder / "containerd.toml").write_text(CONTAINERD_CONFIG.format(data=data))


def _stop(process: subprocess.Popen[bytes], cgroup: str) -> None:
    """Kills the first process of the engine's PID namespace, which takes every container with it."""
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        for child in Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split():
            os.kill(int(child), signal.SIGKILL)
    process.wait(DEADLINE_SECONDS)
    for folder, _, _ in os.walk("/sys/fs/cgroup", topdown=False):
        if cgroup in Path(folder).parts:
            os.rmdir(folder)


@contextlib.contextmanager
def private_engine() -> Iterator[Engine]:
    assert (INSTALLED / "debian/base.tar").exists(), "the Docker checks need root: run conformance/install"
    with contextlib.ExitStack() as stack:
        # A socket's path must be short, and the data must be on the disk that holds what images link to.
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="ic-engine-")))
        data = INSTALLED / folder.name
        data.mkdir()
        stack.callback(shutil.rmtree, data)
        _configure(folder, data)
        log = folder / "log"
        isolate = ["unshare", "--net", "--mount", "--pid", "--mount-proc", "--kill-child"]
        process = subprocess.Popen(
            ["setpriv", "--pdeathsig=KILL", *isolate, "tini-static", "--", "sh", "-ec", START],
            cwd=folder,
            env={
                "PATH": f"{DEBIAN}/usr/sbin:{DEBIAN}/usr/bin:/usr/sbin:/usr/bin:/sbin:/bin",
                "LD_LIBRARY_PATH": f"{DEBIAN}/lib/x86_64-linux-gnu:{DEBIAN}/usr/lib/x86_64-linux-gnu",
            },
            stdin=subprocess.DEVNULL,
            stdout=stack.enter_context(log.open("w")),
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        stack.callback(_stop, process, folder.name)
        engine = Engine(folder, process.pid)
        deadline = time.monotonic() + DEADLINE_SECONDS
        while not engine.socket.exists() or engine.run(DOCKER, "version").returncode:
            assert process.poll() is None, log.read_text()
            assert time.monotonic() < deadline, log.read_text()
            time.sleep(0.1)
        engine.docker("import", str(INSTALLED / "debian/base.tar"), BASE)
        yield engine


def _run_with_engine(command: list[str]) -> int:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with private_engine() as engine:
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("DOCKER_")}
        path = f"{DEBIAN}/usr/bin:{Path(COMPOSE).parent}:{os.environ['PATH']}"
        return subprocess.call(command, env={**inherited, **engine.env, "PATH": path})


if __name__ == "__main__":
    sys.exit(_run_with_engine(sys.argv[1:]))
