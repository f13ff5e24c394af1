"""Real agents, run with one MCP server and a scripted model.

Each takes the server's command line or URL and the calls to make, and returns what the model was shown for each.
"""

import json
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from support.http import serve_http
from support.model import FINAL_WORDS, ScriptedModel, Step
from support.programs import CLAUDE, CODEX, GOOSE
from support.responses_model import ScriptedResponses
from support.world import World


@dataclass
class Remote:
    """A server on streamable HTTP that asks for a bearer token."""

    url: str
    token: str

    def headers(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.token}"}


Server = Sequence[str] | Remote
Agent = Callable[[World, Server, Sequence[Step]], list[str]]

TASK = "Follow the steps."
MADE_UP_KEY = "sk-ant-made-up-for-checks"


def _model(prefix: str, steps: Sequence[Step]) -> ScriptedModel:
    return ScriptedModel([replace(step, tool=prefix + step.tool) for step in steps])


def claude_code(world: World, server: Server, steps: Sequence[Step]) -> list[str]:
    if isinstance(server, Remote):
        entry = {"type": "http", "url": server.url, "headers": server.headers()}
    else:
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


def goose(world: World, server: Server, steps: Sequence[Step]) -> list[str]:
    command = [str(GOOSE), "run", "--no-session", "-q", "-t", TASK]
    if isinstance(server, Remote):
        # Only its settings file can give Goose a header.
        name = "ic"
        entry = {"type": "streamable_http", "uri": server.url, "headers": server.headers()}
        extensions = {name: {"name": name, "enabled": True, **entry}}
        world.write("user/.config/goose/config.yaml", json.dumps({"extensions": extensions}))
    else:
        name = Path(server[0]).name
        command += ["--no-profile", "--with-extension", shlex.join(server)]
    model = _model(f"{name}__", steps)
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


def codex(world: World, server: Server, steps: Sequence[Step]) -> list[str]:
    env = {"CODEX_API_KEY": "sk-made-up-for-checks"}
    settings: dict[str, object] = {
        "analytics.enabled": False,
        "model_provider": "mock",
        "model_providers.mock.name": "mock",
        "model_providers.mock.env_key": "CODEX_API_KEY",
        "mcp_servers.ic.required": True,
        "mcp_servers.ic.startup_timeout_sec": 120,
        "mcp_servers.ic.default_tools_approval_mode": "approve",
    }
    if isinstance(server, Remote):
        env["IC_TOKEN"] = server.token
        settings |= {"mcp_servers.ic.url": server.url, "mcp_servers.ic.bearer_token_env_var": "IC_TOKEN"}
    else:
        settings |= {"mcp_servers.ic.command": server[0], "mcp_servers.ic.args": list(server[1:])}
    model = ScriptedResponses([replace(step, tool=f"mcp__ic__{step.tool}") for step in steps])
    with serve_http(model.respond) as address:
        settings["model_providers.mock.base_url"] = f"http://{address}/v1"
        flags = [f"--config={key}={json.dumps(value)}" for key, value in settings.items()]
        command = [str(CODEX), "exec", "--skip-git-repo-check", "-m", "mock", "--disable", "plugins"]
        output = world.run([*command, *flags, TASK], env)
    assert FINAL_WORDS in output
    return model.results()
