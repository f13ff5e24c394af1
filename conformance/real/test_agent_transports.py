"""Real agents use the gateway over HTTP with a bearer token."""

import pytest

from support.agents import Agent, Remote, claude_code, codex, goose
from support.listening import TOKEN, listening_gateway
from support.model import Step
from support.programs import node_server
from support.world import World


@pytest.mark.parametrize("agent", [claude_code, goose, codex])
def test_over_http_a_file_is_read_and_a_protected_one_refused(world: World, agent: Agent) -> None:
    world.add_server("fs", node_server("filesystem", str(world.workspace)))
    files = {"workspace/notes.txt": "buy oat milk", "workspace/.env": "WORD=made-up-password"}
    steps = [Step("fs__read_text_file", {"path": world.write(path, text)}) for path, text in files.items()]

    with listening_gateway(world) as url:
        notes, protected = agent(world, Remote(f"{url}/mcp", TOKEN), steps)

    assert "buy oat milk" in notes
    assert "DENIED:" in protected
    assert "made-up-password" not in protected
    assert [call["result"]["status"] for call in world.audit("call")] == ["success", "denied"]
