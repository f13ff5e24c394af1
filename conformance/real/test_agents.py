"""Real agents read files from the real filesystem server, through the gateway."""

import pytest

from support.agents import Agent, claude_code, codex, goose
from support.model import Step
from support.programs import GATEWAY, node_server
from support.world import World

pytestmark = pytest.mark.parametrize("agent", [claude_code, goose, codex])


def read_steps(world: World, tool: str) -> list[Step]:
    files = {"workspace/notes.txt": "buy oat milk", "workspace/.env": "WORD=made-up-password"}
    return [Step(tool, {"path": world.write(path, text)}) for path, text in files.items()]


def test_a_file_is_read_and_a_protected_one_refused(world: World, agent: Agent) -> None:
    world.add_server("fs", node_server("filesystem", str(world.workspace)))

    notes, protected = agent(world, world.gateway(), read_steps(world, "fs__read_text_file"))

    assert "buy oat milk" in notes
    assert "DENIED:" in protected
    assert "made-up-password" not in protected
    assert [
        (call["arguments"]["path"], call["policyDecision"]["status"], call["result"]["status"])
        for call in world.audit("call")
    ] == [
        (str(world.workspace / "notes.txt"), "allow", "success"),
        (str(world.workspace / ".env"), "deny", "denied"),
    ]
    for log in world.audit_logs():
        world.run([str(GATEWAY), "audit", "verify", str(log)])


def test_control_without_the_gateway_both_are_read(world: World, agent: Agent) -> None:
    server = node_server("filesystem", str(world.workspace))

    notes, protected = agent(world, server, read_steps(world, "read_text_file"))

    assert "buy oat milk" in notes
    assert "made-up-password" in protected
