"""`ic-gateway start` in either runtime, against a mock provider that accepts only the real key."""

import contextlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from email.message import Message

from support import images
from support.engine import Engine
from support.http import Response, serve_http
from support.model import ScriptedModel, Step
from support.programs import CLAUDE, CODEX, GATEWAY, GOOSE, PATH
from support.responses_model import ScriptedResponses
from support.world import World

REAL_KEY = "made-up-real-key-5d81c0b7"
AGENTS = ["claude-code", "goose", "codex"]


@dataclass
class Runtime:
    flags: list[str]
    env: dict[str, str]

    def start(self, world: World, *arguments: str) -> list[str]:
        config = ["--config", str(world.config)] if world.servers else []
        return [str(GATEWAY), "start", *self.flags, *config, "--workspace", str(world.workspace), *arguments]


def native(world: World, *flags: str) -> Runtime:
    """The pinned agents are on PATH, and there is no engine."""
    path = ":".join([*(str(program.parent) for program in (CLAUDE, GOOSE, CODEX)), PATH])
    return Runtime(
        ["--runtime=native", *flags], {"PATH": path, "DOCKER_HOST": f"unix://{world.root}/no-engine"}
    )


def docker(engine: Engine) -> Runtime:
    """The pinned agents are in an image."""
    return Runtime(["--runtime=docker", "--image", images.agents(engine)], engine.env)


@dataclass
class Provider:
    model: ScriptedModel | ScriptedResponses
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
    prefix = "gateway__" if agent == "goose" else "mcp__gateway__"
    script = ScriptedResponses if agent == "codex" else ScriptedModel
    mock = Provider(script([replace(step, tool=prefix + step.tool) for step in steps]))

    def check(headers: Message) -> Response | None:
        sent = {headers["x-api-key"], headers["authorization"]} - {None}
        return None if sent in ({REAL_KEY}, {f"Bearer {REAL_KEY}"}) else Response("wrong key", status=401)

    with serve_http(mock.respond, check) as address:
        name = "OPENAI" if agent == "codex" else "ANTHROPIC"
        mock.env = {f"{name}_BASE_URL": f"http://{address}", f"{name}_API_KEY": REAL_KEY}
        yield mock
