"""The reference server answers over each HTTP transport, and again after it has been restarted."""

import contextlib
import json
import socket
import time
from collections.abc import Callable, Iterator

import pytest

from support.programs import node_server
from support.world import DEADLINE_SECONDS, World


def wait_until(holds: Callable[[], bool]) -> None:
    deadline = time.monotonic() + DEADLINE_SECONDS
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def everything(world: World, transport: str, port: int) -> Iterator[None]:
    with world.spawn(node_server("everything", transport), {"PORT": str(port)}):
        wait_until(lambda: is_listening(port))
        yield


@pytest.mark.parametrize(("transport", "path"), [("streamableHttp", "mcp"), ("sse", "sse")])
def test_calls_work_before_and_after_a_restart(world: World, transport: str, path: str) -> None:
    with socket.create_server(("127.0.0.1", 0)) as reserved:
        port = reserved.getsockname()[1]
    world.config.write_text(json.dumps({"mcpServers": {"e": {"url": f"http://127.0.0.1:{port}/{path}"}}}))

    def starts() -> int:
        return sum(line["event"] == "ready" for line in world.audit("server"))

    with contextlib.ExitStack() as first_run:
        first_run.enter_context(everything(world, transport, port))
        with world.serve("--policy", "allow-all") as client:
            assert client.call("e__echo", message="one").ok() == "Echo: one"
            first_run.close()
            with everything(world, transport, port):
                if transport == "sse":
                    wait_until(lambda: starts() == 2)
                assert client.call("e__echo", message="two").ok() == "Echo: two"
