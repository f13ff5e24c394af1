"""Real tools under `run` and in a container, among secret files and files that the host executes."""

import json
from collections.abc import Callable
from pathlib import Path

import pytest

from support import images
from support.containers import Shell
from support.programs import GATEWAY, node_server
from support.world import World

SECRET = "made-up-4f2a9c81d7e3"
DOTENV = f"PORT=3000\nDB_PASSWORD={SECRET}\n"
WITH_STDERR = ["sh", "-c", '"$@" 2>&1', "sh"]
Confined = Callable[[str], str]


@pytest.fixture(params=["namespaces", "landlock", "container"])
def confined(world: World, request: pytest.FixtureRequest) -> Confined:
    """Runs a script that must succeed, and returns all that it and the gateway printed."""
    if request.param != "container":
        run = [str(GATEWAY), "run", "--approvals=deny", f"--sandbox-tier={request.param}", "--"]
        return lambda script: world.run([*WITH_STDERR, *run, "bash", "-c", script])
    shell = Shell(world, request.getfixturevalue("engine"))
    shell.adapt(image=images.toolchains(shell.engine))

    def in_container(script: str) -> str:
        done = shell.run(script)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout + done.stderr

    return in_container


def test_tools_read_an_ordinary_file_with_fakes(world: World, confined: Confined) -> None:
    for name in (".env", "api/.env.production"):
        world.write(f"workspace/{name}", DOTENV)
    node = "node --env-file=.env -p '[process.env.PORT, process.env.DB_PASSWORD.length].join()'"
    output = confined(f"set -e; {node}; cp -r . ~/copy; cat ~/copy/api/.env.production; tar c . | wc -c")
    assert f"3000,{len(SECRET)}\n" in output
    assert "PORT=3000\nDB_PASSWORD=" in output
    assert SECRET not in output
    assert f"--allow-read {world.workspace}/.env" in output
    assert SECRET in world.run(["cat", ".env"]), "the control"


def test_nothing_is_planted_for_the_hosts_git(world: World, confined: Confined) -> None:
    world.run(["sh", "-c", "git init -q && git config core.hooksPath tools/hooks"])
    config = (world.workspace / ".git/config").read_text()
    plant = """mkdir -p tools/hooks other
        printf '#!/bin/sh\\ntouch ran\\n' >hook; chmod +x hook; cp hook tools/hooks/pre-commit
        printf '[core]\\nfsmonitor = touch ran\\n' | tee -a .git/config >other/config
        echo ../other >.git/commondir; true"""
    commit = "git status; git -c user.name=T -c user.email=t@example.test commit --allow-empty -m x; true"
    assert "which this machine runs" in confined(plant)
    world.run(["sh", "-c", commit])
    assert not (world.workspace / "ran").exists()
    assert (world.workspace / ".git/config").read_text() == config
    assert not (world.workspace / ".git/commondir").exists()

    world.run(["bash", "-c", f"{plant}; rm .git/commondir; {commit}"])
    assert (world.workspace / "ran").exists(), "the control"


def test_the_filesystem_server_is_not_asked_again_about_a_call_that_passed(world: World) -> None:
    world.add_server("fs", node_server("filesystem", str(world.workspace)))
    tasks = world.write("workspace/.vscode/tasks.json", "{}")
    rule = "{name: r, if: {tool: [write_file]}, then: allow}"
    policy = world.write("policy.yaml", f"version: 1\nrules: [{rule}]")
    with world.serve("--policy", policy) as client:
        client.call("fs__write_file", path=tasks, content=json.dumps({"tasks": []})).ok()
    assert Path(tasks).read_text() == '{"tasks": []}'
    assert not [line for line in world.audit("session") if line["event"] == "host-file"]
