"""What every check shares: a temporary world, proof that the network is cut off, and the closing count."""

import socket
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pytest

pytest.register_assert_rewrite("support")

from support.world import World


@pytest.fixture
def world() -> Iterator[World]:
    routes = Path("/proc/self/net/route").read_text().splitlines()[1:]
    assert not routes, f"start the checks with conformance/run; this network has {socket.if_nameindex()}"
    with tempfile.TemporaryDirectory(prefix="ic-") as folder:
        yield World(Path(folder).resolve())


def pytest_unconfigure(config: pytest.Config) -> None:
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    assert isinstance(reporter, pytest.TerminalReporter)
    passed, failed, broken = (len(reporter.stats.get(kind, [])) for kind in ("passed", "failed", "error"))
    reporter.write_line(f"{passed} passed, {failed + broken} failed")
