"""`run` on a real terminal, and with curl as the command."""

import json
import shlex

import pytest

from support.programs import GATEWAY, on_path
from support.world import World

TERMINAL = """
import os, pty, sys
child, terminal = pty.fork()
if not child:
    os.execv(sys.argv[1], sys.argv[1:])
seen = b""
for prompt, keys in [(b"first", b"\\x03"), (b"interrupted", b"typed\\n"), (b"network:", b"")]:
    while prompt not in seen:
        seen += os.read(terminal, 4096)
    os.write(terminal, keys)
print(seen.decode(), "code", os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
"""


@pytest.mark.parametrize("tier", ["namespaces", "landlock"])
def test_the_command_keeps_its_terminal_and_may_survive_ctrl_c(world: World, tier: str) -> None:
    script = """trap 'echo interrupted; hit=1' INT; stty size && echo first
        until [ "$hit" ]; do sleep 0.1; done; read b </dev/tty; echo got $b; exit 3"""
    command = [str(GATEWAY), "run", "--sandbox-tier", tier, "--", "sh", "-c", script]
    output = world.run([on_path("python3"), "-c", TERMINAL, *command])
    assert output.count("interrupted") == 1
    assert "got typed" in output
    assert output.strip().endswith("code 3")


def test_a_host_is_open_only_while_it_is_added(world: World) -> None:
    def call(tool: str, **arguments: str) -> str:
        hello = {
            "protocolVersion": "2025-11-25",
            "capabilities": {},
            "clientInfo": {"name": "sh", "version": "1"},
        }
        params = {"name": f"proxy__{tool}_proxy_domain", "arguments": {"domain": "a.test", **arguments}}
        messages = [
            {"id": 1, "method": "initialize", "params": hello},
            {"id": 2, "method": "tools/call", "params": params},
        ]
        lines = shlex.join(json.dumps({"jsonrpc": "2.0", **message}) for message in messages)
        return f'printf "%s\\n" {lines} | {GATEWAY} connect $IC_GATEWAY_URL >&2'

    # This network has no DNS, so a host that is admitted fails with 502.
    fetch = "curl -s -o /dev/null -w '%{http_code} ' http://a.test/"
    script = "; ".join([fetch, call("add", justification="docs"), fetch, call("remove"), fetch])
    output = world.run(
        [str(GATEWAY), "run", "--approvals=deny", "--policy=allow-all", "--", "sh", "-c", script]
    )
    assert output == "403 502 403 "
