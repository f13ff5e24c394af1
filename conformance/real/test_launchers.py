"""Real launchers and toolchains start real servers inside the sandbox."""

import json
import re
import shutil
from pathlib import Path

import pytest

from support.http import Response, serve_http
from support.matrix import only_in_full
from support.programs import CONDA_BIN, NODE, NODE_MODULES, PIP_BIN, python_server
from support.registries import FRESH, OLD, TOKEN, publish_npm, publish_wheel, serve_site
from support.sandboxes import both_tiers, lend_uv
from support.world import World

# Answers every request, and each call with what its install script found.
NODE_SERVER = """#!/usr/bin/env node
require("readline").createInterface({input: process.stdin}).on("line", (line) => {
  const {id, params} = JSON.parse(line);
  const text = require("fs").readFileSync(`${__dirname}/report`, "utf8");
  const tools = [{name: "report", inputSchema: {type: "object"}}];
  const result = {protocolVersion: params?.protocolVersion, capabilities: {tools: {}}, tools,
    serverInfo: {name: "demo", version: "1"}, content: [{type: "text", text}]};
  const unknown = line.includes("server/discover") && {error: {code: -32601, message: "unknown"}};
  if (id !== undefined) console.log(JSON.stringify({jsonrpc: "2.0", id, ...(unknown || {result})}));
});
"""
INSTALL_SCRIPT = """
const fs = require("fs"), [url, ...files] = process.argv.slice(2);
const can = (file) => { try { return !!fs.readFileSync(file); } catch { return false; } };
fetch(url).then((response) => response.ok, () => false).then((reached) =>
  fs.writeFileSync("report", JSON.stringify([reached, !!process.env.TOKEN, ...files.map(can)])));
"""
PYTHON_SERVER = """
import json, sys
def main():
    for request in map(json.loads, sys.stdin):
        result = {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}},
            "serverInfo": {"name": "demo", "version": "1"}, "content": [{"type": "text", "text": __file__}],
            "tools": [{"name": "report", "inputSchema": {"type": "object"}}]}
        unknown = request["method"] == "server/discover"
        body = {"error": {"code": -32601, "message": "unknown"}} if unknown else {"result": result}
        if "id" in request:
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **body}), flush=True)
"""


def report(world: World, tier: str) -> str:
    with world.serve("--policy", "allow-all", "--sandbox-tier", tier) as client:
        return client.call("s__report").ok()


@both_tiers
def test_an_install_script_reaches_only_its_registry(world: World, tier: str) -> None:
    with (
        serve_site(private=True) as index,
        serve_site() as store,
        serve_http(lambda *_: Response("here")) as elsewhere,
    ):
        npmrc = f"registry={index.url}/npm/\n{index.url.removeprefix('http:')}/:_authToken={TOKEN}\n"
        secrets = [world.write("workspace/source", "x"), world.write("user/.npmrc", npmrc)]
        scripts = {"postinstall": f"node install.js http://{elsewhere} {' '.join(secrets)}"}
        files = {"main.js": NODE_SERVER, "install.js": INSTALL_SCRIPT}
        publish_npm(index, "demo", "1.0.0", OLD, files, store, bin={"demo": "main.js"}, scripts=scripts)

        world.add_server("s", ["npx", "-y", "demo"], env={"TOKEN": "made-up"})
        assert json.loads(report(world, tier)) == [False] * 4
        world.add_server("s", ["npx", "-y", "demo"], env={"TOKEN": "made-up"}, sandbox=False)
        assert json.loads(report(world, tier)) == [True] * 4


def test_latest_is_the_newest_version_that_is_not_held(
    world: World, capfd: pytest.CaptureFixture[str]
) -> None:
    with serve_site() as index:
        world.write("user/.npmrc", f"registry={index.url}/npm/")
        for version, age in [("1.0.0", OLD), ("1.1.0", FRESH)]:
            publish_npm(
                index, "demo", version, age, {"main.js": NODE_SERVER, "report": version}, bin="main.js"
            )
        world.add_server("s", ["npx", "-y", "demo@latest"])
        assert report(world, "auto") == "1.0.0"
        assert "was installed without these versions: demo@1.1.0 (until" in capfd.readouterr().err

        world.add_server("s", ["npx", "-y", "demo@1.1.0"])
        with world.spawn(world.gateway("tools")) as process:
            process.communicate()
        (failure,) = (line for line in world.audit("package") if line.get("event") == "install-failed")
        assert "It held back demo@1.1.0 (until" in failure["detail"]

        world.add_server("s", ["npx", "-y", "demo@latest"], sandbox=False)
        assert report(world, "auto") == "1.1.0"


@both_tiers
@pytest.mark.parametrize("launcher", ["uvx --from", only_in_full("pipx run --spec")])
def test_a_python_package_comes_from_the_host_that_its_index_names(
    world: World, tier: str, launcher: str
) -> None:
    lend_uv(world)
    (world.user_home / ".local/bin/python3").symlink_to(PIP_BIN / "python3")
    with serve_site() as site, serve_site() as store:
        publish_wheel(site, store, "demo-server", "1.0", OLD, PYTHON_SERVER, "demo = demo:main")
        # This one has no command, so it would fail to start.
        publish_wheel(site, store, "demo-server", "1.1", FRESH)
        index = f"{site.url}/simple"
        world.write("user/.config/uv/uv.toml", f'[[index]]\nurl = "{index}"\ndefault = true\n')
        world.write("user/.config/pip/pip.conf", f"[global]\nindex-url = {index}\n")
        world.write("workspace/uv.toml", 'index-url = "http://127.0.0.1:1"\n')
        command = [*launcher.split(), "Demo_Server>=1.0", "demo"]
        world.add_server("s", command, env={"PATH": str(world.user_home / ".local/bin")})
        cold = report(world, tier)
    assert cold.startswith(str(world.gateway_home / "packages"))
    assert report(world, tier) == cold


@both_tiers
def test_a_virtualenv_in_the_hidden_home(world: World, tier: str) -> None:
    environment = world.user_home / "code/clock/.venv"
    world.run([str(PIP_BIN / "python3"), "-m", "venv", "--without-pip", str(environment)])
    (packages,) = environment.glob("lib/python*/site-packages")
    (libraries,) = PIP_BIN.parent.glob("lib/python*/site-packages")
    world.write("user/code/clock/pyproject.toml", "")
    world.write("user/code/clock/clock.py", "from mcp_server_time import main\n")
    (packages / "editable.pth").write_text(f"{libraries}\n{environment.parent}\n")
    # Only the libraries, which this virtualenv borrows from another, need a grant.
    command = [str(environment / "bin/python"), "-c", "import clock; clock.main()"]
    world.add_server("s", command, sandbox={"allowRead": [str(libraries)]})
    with world.serve("--sandbox-tier", tier) as client:
        assert "UTC" in client.call("s__get_current_time", timezone="UTC").ok()


@both_tiers
def test_a_virtualenv_on_this_machines_own_python(world: World, tier: str) -> None:
    world.add_server("s", python_server("time"))
    command = world.gateway("call", "s__get_current_time", '{"timezone": "UTC"}', "--sandbox-tier", tier)
    # This machine's Python may be inside the real home, so the sandbox must hide that home.
    assert "UTC" in world.run(
        command, {"HOME": str(Path.home()), "IRONCURTAIN_HOME": str(world.gateway_home)}
    )


@both_tiers
def test_nvms_node_is_found_though_it_is_not_on_path(world: World, tier: str) -> None:
    prefix = world.user_home / ".nvm/versions/node/v20.0.0"
    (prefix / "bin").mkdir(parents=True)
    shutil.copy(NODE, prefix / "bin")
    # The pinned Node looks for its libraries beside its `bin`.
    (prefix / "lib").mkdir()
    for library in re.findall(rf"=> ({re.escape(str(CONDA_BIN))}\S+)", world.run(["ldd", NODE])):
        shutil.copy(library, prefix / "lib")
    package = prefix / "lib/node_modules/server-everything"
    shutil.copytree(NODE_MODULES / "@modelcontextprotocol/server-everything", package)
    (prefix / "node_modules").symlink_to(NODE_MODULES)
    (prefix / "bin/everything").symlink_to(package / "dist/index.js")
    # Only the dependencies, which are linked and not installed there, need a grant.
    world.add_server("s", ["everything"], sandbox={"allowRead": [str(NODE_MODULES)]})
    with world.serve("--policy", "allow-all", "--sandbox-tier", tier) as client:
        assert json.loads(client.call("s__get-env").ok())["PATH"].startswith(f"{prefix}/bin:")
