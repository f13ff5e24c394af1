"""`ic-gateway start` with the private engine, and a shell in place of an agent."""

import contextlib
import json
import socket
import socketserver
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from support.engine import BASE, Engine
from support.programs import GATEWAY, PATH
from support.world import DEADLINE_SECONDS, World

OURS = "label=ic-gateway.owner"


class Shell:
    """Runs scripts as the task of an adapter whose program is bash."""

    def __init__(self, world: World, engine: Engine, image: str = BASE) -> None:
        self.world, self.engine = world, engine
        self.env = dict(engine.env)
        self.adapt(image=image)

    def adapt(self, **keys: Any) -> None:
        script = ["-c", "{{task}}"]
        adapter = {"program": "bash", "batch": script, "interactive": script, "resume": {"batch": script}}
        self.world.write("user/.ironcurtain/agents/shell.json", json.dumps(adapter | keys))

    def configure(self, **settings: Any) -> None:
        Path(self.world.write("user/.ironcurtain/config.json", json.dumps(settings))).chmod(0o600)

    def command(self, script: str, *flags: str) -> list[str]:
        return [str(GATEWAY), "start", "--agent=shell", "--approvals=deny", *flags, "--", script]

    def run(
        self, script: str, *flags: str, stdin: str = "", **options: Any
    ) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            self.command(script, *flags),
            cwd=self.world.workspace,
            env={"PATH": PATH, "HOME": str(self.world.user_home), **self.env},
            input=stdin,
            capture_output=True,
            text=True,
            timeout=DEADLINE_SECONDS,
            check=False,
            **options,
        )

    def output(self, script: str, *flags: str) -> str:
        """Returns the output of a script that must succeed."""
        done = self.run(script, *flags)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def failure(self, script: str, *flags: str, **options: Any) -> str:
        """Returns the error of a start that the gateway must refuse, leaving no container."""
        done = self.run(script, *flags, **options)
        assert done.returncode == 125, done.stdout + done.stderr
        (_, error) = done.stderr.split("ic-gateway: error: ")
        assert not self.leftovers()
        return error

    @contextlib.contextmanager
    def running(self, script: str) -> Iterator[subprocess.Popen[str]]:
        """Yields once the script has written its first line."""
        with self.world.spawn(self.command(script), self.env) as process:
            assert process.stdout
            assert process.stdout.readline()
            yield process

    def containers(self, *filters: str) -> list[str]:
        """Returns the ids of the containers that this world's gateways made."""
        listed = self.engine.docker(
            "ps",
            "--all",
            *(f"--filter={each}" for each in (OURS, *filters)),
            '--format={{.ID}} {{.Label "ic-gateway.owner"}}',
        )
        return [line.split()[0] for line in listed.splitlines() if str(self.world.root) in line]

    def leftovers(self) -> list[object]:
        return [*self.containers(), *self.world.root.glob("user/**/containers/*")]


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + DEADLINE_SECONDS
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.1)


@contextlib.contextmanager
def careless_engine(world: World, engine: Engine, changes: Mapping[str, Any]) -> Iterator[dict[str, str]]:
    """A proxy for `engine` that changes these settings of each container. Yields the variables to use it."""

    class Handler(socketserver.StreamRequestHandler):
        def handle(self) -> None:
            head = list(iter(lambda: self.rfile.readline().strip(), b""))
            if not head:
                return
            lengths = [line for line in head if line.lower().startswith(b"content-length:")]
            body = self.rfile.read(sum(int(line.split(b":")[1]) for line in lengths))
            if b"/containers/create" in head[0]:
                request = json.loads(body)
                for key, value in changes.items():
                    (request if key in request else request["HostConfig"])[key] = value
                body = json.dumps(request).encode()
            head = [line for line in head if line not in lengths]
            head += [b"connection: close", b"content-length: %d" % len(body), b"", body]
            with socket.socket(socket.AF_UNIX) as upstream, contextlib.suppress(BrokenPipeError):
                upstream.connect(str(engine.socket))
                upstream.sendall(b"\r\n".join(head))
                while chunk := upstream.recv(1 << 16):
                    self.wfile.write(chunk)

    path = world.root / "careless.sock"
    with socketserver.ThreadingUnixStreamServer(str(path), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield {"DOCKER_HOST": f"unix://{path}"}
        finally:
            server.shutdown()
            path.unlink()
