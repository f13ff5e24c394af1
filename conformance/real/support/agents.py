"""Real agents, run with one MCP server and a scripted model.

Each takes the server's command line and the calls to make, and returns what the model was shown for each.
"""

import json
import shlex
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from support.http import serve_http
from support.model import FINAL_WORDS, ScriptedModel, Step
from support.programs import CLAUDE, GOOSE
from support.world import World

Agent = Callable[[World, Sequence[str], Sequence[Step]], list[str]]

TASK = "Follow the steps."
MADE_UP_KEY = "sk-ant-made-up-for-checks"


def _model(prefix: str, steps: Sequence[Step]) -> ScriptedModel:
    return ScriptedModel([replace(step, tool=prefix + step.tool) for step in steps])


def claude_code(world: World, server: Sequence[str], steps: Sequence[Step]) -> list[str]:
    entry = {"command": server[0], "args": list(server[1:])}
    config = world.write("claude-mcp.json", json.dumps({"mcpServers": {"ic": entry}}))
    command = [
        str(CLAUDE),
        "-p",
        TASK,
        "--mcp-config",
        config,
        "--strict-mcp-config",
        "--allowedTools",
        "mcp__ic",
    ]
    model = _model("mcp__ic__", steps)
    with serve_http(model.respond) as address:
        output = world.run(
            command, {"ANTHROPIC_BASE_URL": f"http://{address}", "ANTHROPIC_API_KEY": MADE_UP_KEY}
        )
    assert FINAL_WORDS in output
    return model.results()


def goose(world: World, server: Sequence[str], steps: Sequence[Step]) -> list[str]:
    command = [
        str(GOOSE),
        "run",
        "--no-session",
        "--no-profile",
        "-q",
        "-t",
        TASK,
        "--with-extension",
        shlex.join(server),
    ]
    model = _model(f"{Path(server[0]).name}__", steps)
    with serve_http(model.respond) as address:
        settings = {
            "ANTHROPIC_HOST": f"http://{address}",
            "ANTHROPIC_API_KEY": MADE_UP_KEY,
            "GOOSE_PROVIDER": "anthropic",
            "GOOSE_MODEL": "claude-sonnet-4-5",
            "GOOSE_DISABLE_KEYRING": "1",
            "GOOSE_MODE": "auto",
        }
        output = world.run(command, settings)
    assert FINAL_WORDS in output
    return model.results()
