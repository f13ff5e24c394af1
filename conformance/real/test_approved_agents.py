"""Real agents wait for an approval that comes from another process."""

from pathlib import Path

import pytest

from support.agents import Agent, claude_code, goose
from support.approver import PENDING, answering, hold_for
from support.model import Step
from support.programs import node_server
from support.world import World

# The policy does not see the path of `edit_file`, so only the server's own bounds can refuse it.
POLICY = """
extends: default
rules: [{name: unjudged, if: {tool: [edit_file]}, then: allow}]
annotations: {fs: {edit_file: {path: [none], edits: [none]}}}
"""


def write(path: Path) -> Step:
    return Step("fs__write_file", {"path": str(path), "content": "new"})


def edit(path: Path) -> Step:
    return Step("fs__edit_file", {"path": str(path), "edits": [{"oldText": "old", "newText": "new"}]})


def test_claude_code_writes_the_approved_file_and_not_the_one_beside_it(world: World) -> None:
    beside, inside = (Path(world.write(name, "old")) for name in ("user/notes/b.txt", "workspace/b.txt"))
    target = beside.with_name("a.txt")
    world.add_server("fs", node_server("filesystem", str(world.root)))
    hold_for(world, 600)
    gateway = world.gateway("serve", "--policy", world.write("policy.yaml", POLICY))

    with answering(world, "approve", "deny"):
        results = claude_code(world, gateway, [write(target), write(beside), edit(beside), edit(inside)])

    assert [path.read_text() for path in (target, beside, inside)] == ["new", "old", "new"]
    assert "ESCALATION DENIED:" in results[1]
    assert [(call["policyDecision"]["status"], call["result"]["status"]) for call in world.audit("call")] == [
        ("allow", "success"),
        ("deny", "denied"),
        ("allow", "error"),
        ("allow", "success"),
    ]


@pytest.mark.parametrize("agent", [claude_code, goose])
def test_an_agent_with_no_terminal_neither_answers_nor_closes_the_request(world: World, agent: Agent) -> None:
    target = world.user_home / "a.txt"
    world.add_server("fs", node_server("filesystem", str(world.workspace)))
    hold_for(world, 2)

    results = agent(world, world.gateway(), [write(target), write(target)])

    assert [PENDING in result for result in results] == [True, True]
    assert [line["event"] for line in world.audit("approval")] == ["opened"]
    assert not target.exists()


@pytest.mark.parametrize("agent", [claude_code, goose])
def test_an_agent_with_no_terminal_is_answered_from_elsewhere(world: World, agent: Agent) -> None:
    target = world.user_home / "a.txt"
    world.add_server("fs", node_server("filesystem", str(world.workspace)))
    hold_for(world, 600)

    with answering(world, "approve"):
        agent(world, world.gateway(), [write(target)])

    assert target.read_text() == "new"
    assert [line.get("by") for line in world.audit("approval")] == [None, "cli", None]
