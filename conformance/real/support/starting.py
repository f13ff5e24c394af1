"""`ic-gateway start` in either runtime, against a mock provider that accepts only the real key."""

import contextlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from email.message import Message

from support import images
from support.engine import Engine
from support.gemini_model import ScriptedGemini
from support.http import Response, serve_http
from support.model import FINAL_WORDS, ScriptedModel, Step
from support.programs import CLAUDE, CODEX, GATEWAY, GEMINI, GOOSE, OPENCODE, PATH
from support.responses_model import ScriptedResponses
from support.world import DEADLINE_SECONDS, World

REAL_KEY = "made-up-real-key-5d81c0b7"
AGENTS = ["claude-code", "goose", "codex"]
TOOL_PREFIXES = {"goose": "gateway__", "gemini": "mcp_gateway_", "opencode": "gateway_"}


@dataclass
class Runtime:
    flags: list[str]
    env: dict[str, str]

    def start(self, world: World, *arguments: str) -> list[str]:
        config = ["--config", str(world.config)] if world.servers else []
        return [str(GATEWAY), "start", *self.flags, *config, "--workspace", str(world.workspace), *arguments]


def finish(world: World, command: list[str], env: dict[str, str]) -> str:
    """Stdout and stderr of an agent that must reach the end of its script."""
    with world.spawn(["sh", "-c", 'exec "$@" 2>&1', "sh", *command], env) as process:
        output, _ = process.communicate("", timeout=DEADLINE_SECONDS)
    assert process.returncode == 0, output
    assert FINAL_WORDS in output, output
    return output


def native(world: World, *flags: str) -> Runtime:
    """The pinned agents are on PATH, and there is no engine."""
    path = ":".join([*(str(program.parent) for program in (CLAUDE, GOOSE, CODEX, OPENCODE, GEMINI)), PATH])
    return Runtime(
        ["--runtime=native", *flags], {"PATH": path, "DOCKER_HOST": f"unix://{world.root}/no-engine"}
    )


def docker(engine: Engine) -> Runtime:
    """The pinned agents are in an image."""
    return Runtime(["--runtime=docker", "--image", images.agents(engine)], engine.env)


@dataclass
class Provider:
    model: ScriptedModel | ScriptedResponses | ScriptedGemini
    env: dict[str, str] = field(default_factory=dict)
    """The variables that point the gateway at this provider."""
    requests: list[str] = field(default_factory=list)
    """The body of each request for a completion."""

    def respond(self, path: str, body: bytes) -> Response:
        if body:
            self.requests.append(json.dumps(json.loads(body), ensure_ascii=False))
        return self.model.respond(path, body)


@contextlib.contextmanager
def provider(agent: str, steps: Sequence[Step]) -> Iterator[Provider]:
    """A model that calls these of the gateway's tools."""
    prefix = TOOL_PREFIXES.get(agent, "mcp__gateway__")
    steps = [replace(step, tool=prefix + step.tool) for step in steps]
    mock, url, key = {
        "codex": (Provider(ScriptedResponses(steps)), "OPENAI_BASE_URL", "OPENAI_API_KEY"),
        "gemini": (Provider(ScriptedGemini(steps)), "GOOGLE_GEMINI_BASE_URL", "GEMINI_API_KEY"),
    }.get(agent, (Provider(ScriptedModel(steps)), "ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY"))

    def check(headers: Message) -> Response | None:
        sent = {headers["x-api-key"], headers["x-goog-api-key"], headers["authorization"]} - {None}
        return None if sent in ({REAL_KEY}, {f"Bearer {REAL_KEY}"}) else Response("wrong key", status=401)

    with serve_http(mock.respond, check) as address:
        mock.env = {url: f"http://{address}", key: REAL_KEY}
        yield mock
