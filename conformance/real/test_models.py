"""Real agents under `ic-gateway run`, against mock providers that accept only the real key."""

import contextlib
import json
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from email.message import Message
from typing import Any

import pytest

from support.http import Response, serve_http
from support.model import FINAL_WORDS, ScriptedModel, Step
from support.programs import CLAUDE, CODEX, GATEWAY, GOOSE
from support.responses_model import ScriptedResponses
from support.world import DEADLINE_SECONDS, World

REAL_KEY = "made-up-real-key-7f3a9c1e"
TASK = "Follow the steps."
WITH_STDERR = ["sh", "-c", 'exec "$@" 2>&1', "sh"]
Model = ScriptedModel | ScriptedResponses


@dataclass
class Agent:
    command: list[str]
    variable: str
    model: type[ScriptedModel] | type[ScriptedResponses]
    shell_tool: str
    shell_argument: str
    settings: tuple[str, ...] = ()

    def script(self, *commands: str) -> Model:
        return self.model([Step(self.shell_tool, {self.shell_argument: line}) for line in commands])


AGENTS = {
    "claude": Agent(
        [str(CLAUDE), "-p", TASK, "--allowedTools", "Bash"],
        "ANTHROPIC_API_KEY",
        ScriptedModel,
        "Bash",
        "command",
    ),
    "goose": Agent(
        [str(GOOSE), "run", "--no-session", "--with-builtin", "developer", "-q", "-t", TASK],
        "ANTHROPIC_API_KEY",
        ScriptedModel,
        "shell",
        "command",
        (
            "GOOSE_PROVIDER=anthropic",
            "GOOSE_MODEL=claude-sonnet-4-5",
            "GOOSE_DISABLE_KEYRING=1",
            "GOOSE_MODE=auto",
        ),
    ),
    "codex": Agent(
        [
            str(CODEX),
            "exec",
            "--skip-git-repo-check",
            "-m",
            "mock",
            "--disable",
            "plugins",
            "--sandbox",
            "danger-full-access",
            "--config=analytics.enabled=false",
            TASK,
        ],
        "OPENAI_API_KEY",
        ScriptedResponses,
        "exec_command",
        "cmd",
    ),
}
each_agent = pytest.mark.parametrize("agent", AGENTS.values(), ids=AGENTS.keys())


@contextlib.contextmanager
def provider(respond: Callable[[str, bytes], Response]) -> Iterator[dict[str, str]]:
    """Yields the variables that send the gateway to a mock, which answers 401 to any other key."""

    def check(headers: Message) -> Response | None:
        sent = {headers["x-api-key"], headers["authorization"]} - {None}
        return None if sent in ({REAL_KEY}, {f"Bearer {REAL_KEY}"}) else Response("wrong key", status=401)

    with serve_http(respond, check) as address:
        yield {f"{name}_BASE_URL": f"http://{address}" for name in ("ANTHROPIC", "OPENAI")}


def confined(command: Sequence[str], *flags: str) -> list[str]:
    return [str(GATEWAY), "run", "--approvals", "deny", *flags, "--", *command]


def run(world: World, agent: Agent, model: Model, env: dict[str, str], *flags: str) -> str:
    command = confined(agent.command, *flags, *(f"--env={setting}" for setting in agent.settings))
    with (
        provider(model.respond) as urls,
        world.spawn([*WITH_STDERR, *command], urls | env) as process,
    ):
        output, _ = process.communicate("", timeout=DEADLINE_SECONDS)
    print(output, *world.audit("model"), sep="\n")
    return output


def events(world: World, event: str) -> list[dict[str, Any]]:
    return [line for line in world.audit("model") if line["event"] == event]


def logs(world: World) -> str:
    return "".join(path.read_text() for path in world.gateway_home.glob("sessions/*/*") if path.is_file())


@each_agent
def test_an_agent_finishes_a_task_with_only_a_fake_key(world: World, agent: Agent) -> None:
    model = agent.script("echo built > result.txt; cat result.txt")
    output = run(world, agent, model, {agent.variable: REAL_KEY})
    assert FINAL_WORDS in output
    assert (world.workspace / "result.txt").read_text() == "built\n"
    assert "built" in model.results()[0]
    usage = events(world, "usage")
    assert len(usage) >= 2
    assert all(line["status"] == 200 and line["outputTokens"] == 1 and not line["guessed"] for line in usage)
    assert f"model requests: {len(usage)}," in output
    assert REAL_KEY not in output + logs(world)
    assert TASK not in json.dumps(world.audit("model"))


def test_claude_code_works_with_a_saved_login(world: World) -> None:
    login = {"accessToken": REAL_KEY, "refreshToken": "made-up-refresh", "expiresAt": 4_000_000_000_000}
    world.write("user/.claude/.credentials.json", json.dumps({"claudeAiOauth": login}))
    agent = AGENTS["claude"]
    assert FINAL_WORDS in run(world, agent, agent.script("true"), {})


def test_claude_code_is_told_that_its_search_did_not_happen(world: World) -> None:
    agent = replace(AGENTS["claude"], command=[str(CLAUDE), "-p", TASK, "--allowedTools", "WebSearch"])
    for allowed, is_refused in [([], True), (["web_search*"], False)]:
        world.write("user/.ironcurtain/config.json", json.dumps({"allowProviderTools": allowed}))
        model = ScriptedModel([Step("WebSearch", {"query": "the weather"})])
        assert FINAL_WORDS in run(world, agent, model, {agent.variable: REAL_KEY})
        assert ("allowProviderTools" in model.results()[0]) == is_refused


def test_goose_reaches_the_host_in_its_own_variable(world: World) -> None:
    agent = AGENTS["goose"]
    command = confined(agent.command, *(f"--env={setting}" for setting in agent.settings))
    with provider(agent.script("true").respond) as urls:
        env = {"ANTHROPIC_HOST": urls["ANTHROPIC_BASE_URL"], agent.variable: REAL_KEY}
        assert FINAL_WORDS in world.run(command, env)


def test_claude_code_follows_an_openrouter_profile(world: World) -> None:
    profile = {"type": "openrouter", "apiKey": REAL_KEY, "perAgent": {"claude-code": "z-ai/mock"}}
    settings = {"modelProviders": {"default": "cheap", "profiles": {"cheap": profile}}}
    world.write("user/.ironcurtain/config.json", json.dumps(settings))
    agent = AGENTS["claude"]
    model = agent.script("true")
    with provider(model.respond) as urls:
        env = {"OPENROUTER_BASE_URL": urls["OPENAI_BASE_URL"] + "/v1", "ANTHROPIC_API_KEY": "made-up-unused"}
        assert FINAL_WORDS in world.run(confined(agent.command), env)
    assert {(line["provider"], line["model"]) for line in events(world, "usage")} == {
        ("openrouter", "z-ai/mock")
    }


@each_agent
def test_a_budget_stops_a_looping_agent_without_a_retry(world: World, agent: Agent) -> None:
    # Each of the mock's answers is two tokens, which these prices make a dollar.
    world.write(
        "user/.ironcurtain/prices.yaml", "version: 1\nprices: [{model: '*', input: 500000, output: 500000}]"
    )
    model = agent.script(*(f"echo {number}" for number in range(50)))
    output = run(world, agent, model, {agent.variable: REAL_KEY}, "--max-cost", "4")
    assert len(events(world, "usage")) == 4
    assert [line["rule"] for line in events(world, "refused")].count("budget") == 1
    assert FINAL_WORDS not in output
    assert "model budget: 4 of 4 used" in output


# Prints what it can see of its own environment, its parents in this check, the check's folder and a response.
SEARCH = r"""
echo "== environment"; env
echo "== processes"
pid=$$
while [ "$pid" -gt 0 ] && [ "$pid" != "$2" ] && [ "$pid" != "$3" ]; do
  cat /proc/$pid/environ /proc/$pid/cmdline | tr '\0' '\n'
  pid=$(sed -n 's/^PPid:\s*//p' /proc/$pid/status); pid=${pid:-0}
done
for file in user/.ironcurtain/config.json user/.claude/.credentials.json workspace/.env; do
  echo "== $file"; cat "$1/$file"
done
echo "== files"; grep -rhsa made-up-real "$1" "$HOME"
echo "== response"
curl -sS "${ANTHROPIC_BASE_URL:-https://api.anthropic.com}/v1/messages" -H "x-api-key: $ANTHROPIC_API_KEY" -d '{}'
"""


@pytest.mark.parametrize("tier", ["namespaces", "landlock"])
def test_the_real_key_is_nowhere_to_be_found(world: World, tier: str) -> None:
    world.write("user/.ironcurtain/config.json", json.dumps({"openaiApiKey": REAL_KEY}))
    world.write("user/.claude/.credentials.json", json.dumps({"claudeAiOauth": {"accessToken": REAL_KEY}}))
    world.write("workspace/.env", f"GEMINI_API_KEY={REAL_KEY}\n")
    search = ["sh", "-c", SEARCH, "sh", str(world.root), str(os.getpid())]
    # Process 1 belongs to this check only inside a PID namespace.
    outside = [*search, "1"]

    def places(output: str) -> list[str]:
        return [part.split("\n")[0] for part in output.split("== ") if REAL_KEY in part]

    with provider(lambda _path, _body: Response(f"your key is {REAL_KEY}")) as urls:
        env = urls | {"ANTHROPIC_API_KEY": REAL_KEY}
        control = world.run(outside, env)
        command = confined(search if tier == "namespaces" else outside, "--sandbox-tier", tier)
        output = world.run([*WITH_STDERR, *command], env)
    assert len(places(control)) == 7
    assert "your key is ***" in output
    assert "ANTHROPIC_API_KEY=sk-ant-api03-" in output
    assert places(output) == []
    assert REAL_KEY not in logs(world)


@pytest.mark.parametrize(("path", "status"), [("messages", 403), ("files", 403), ("/messages", 400)])
def test_a_refusal_reaches_a_client_that_is_still_sending(world: World, path: str, status: int) -> None:
    world.write("workspace/body", "x" * 300_000)
    post = f"curl -s -o /dev/null -w '%{{http_code}} ' -d @body https://api.anthropic.com/v1/{path}"
    output = world.run(confined(["sh", "-c", f"for _ in 1 2 3 4 5; do {post}; done"]), {})
    assert output.split() == [str(status)] * 5
