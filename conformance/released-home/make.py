#!/usr/bin/env python3
"""Writes `root/` beside this file: a user's home and workspaces, as a released gateway leaves them.

    unshare --user --map-root-user --mount conformance/released-home/make.py IC_GATEWAY IC_FIXTURE

The committed `root/` was written by a build of commit 89c2738, and tests/black_box/released_home.rs opens it.
Never write it again with a later build. Every key and token in it is made up.
"""

import json
import shutil
import subprocess
import sys
import threading
import urllib.parse
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

# Grants, private homes and trust records are keyed by absolute paths, so the test mounts the files here too.
ROOT = Path("/tmp/ic-released-home")
FIXTURE = f"{ROOT}/bin/ic-fixture"
NODE_BIN = "user/.nvm/versions/node/v22.1.0/bin"
ENVIRONMENT = {"PATH": "/usr/bin:/bin", "HOME": f"{ROOT}/user", "BROWSER": "true"}
READ_ONLY = {"inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": True}}
TOOLS = [
    {"name": "post", "inputSchema": {"type": "object"}},
    {"name": "attempt", **READ_ONLY},
    {"name": "environment", **READ_ONLY},
]


def write(name: str, content: object, mode: int = 0o600) -> None:
    path = ROOT / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content, indent=2) + "\n")
    path.chmod(mode)


def spawn(*arguments: str, folder: str = "workspace") -> subprocess.Popen[str]:
    command, pipe = [f"{ROOT}/bin/ic-gateway", *arguments], subprocess.PIPE
    return subprocess.Popen(command, cwd=ROOT / folder, env=ENVIRONMENT, stdin=pipe, stdout=pipe, text=True)


def run(*arguments: str) -> str:
    process = spawn(*arguments)
    output = process.communicate()[0]
    assert process.returncode == 0, (arguments, output)
    return output


def request(gateway: subprocess.Popen[str], method: str, params: object) -> Any:
    assert gateway.stdin
    assert gateway.stdout
    message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    print(json.dumps(message), file=gateway.stdin, flush=True)
    return next(reply for reply in map(json.loads, gateway.stdout) if reply.get("id") == 1)["result"]


def call(gateway: subprocess.Popen[str], tool: str, **arguments: str) -> str:
    return str(request(gateway, "tools/call", {"name": tool, "arguments": arguments})["content"][0]["text"])


@contextmanager
def serving(*flags: str, folder: str = "workspace") -> Iterator[subprocess.Popen[str]]:
    gateway = spawn("serve", *flags, folder=folder)
    client = {"name": "make", "version": "1"}
    request(
        gateway, "initialize", {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client}
    )
    print('{"jsonrpc": "2.0", "method": "notifications/initialized"}', file=gateway.stdin, flush=True)
    yield gateway
    gateway.communicate()


def grants_lock_and_private_homes() -> None:
    server = {"command": FIXTURE, "args": [f"--tools-file={ROOT}/workspace/tools.json"]}
    variables = {
        "TOKEN_LIMIT": "10000000",
        "SORT_KEY": "destination",
        "GITHUB_TOKEN": "made-up-token-4f9Qx7Lm2Zr8",
    }
    write("workspace/tools.json", TOOLS)
    write("workspace/servers.json", {"mcpServers": {"plain": server, "keyed": {**server, "env": variables}}})
    write("workspace/policy.yaml", "extends: default\nrules: [{name: no-big, if: {tool: big}, then: deny}]\n")
    run("lock", "--config=servers.json")
    for policy in ["default", "policy.yaml"]:
        with serving("--config=servers.json", f"--policy={policy}") as gateway:
            for tool in ["plain__post", "keyed__post"]:
                assert call(gateway, tool).startswith("ESCALATION PENDING")
                [asked] = json.loads(run("approvals", "list", "--json"))
                run("approvals", "approve", asked["id"], "--always")
                assert "tools/call" in call(gateway, tool)
    with serving("--config=servers.json", "--policy=allow-all") as gateway:
        home = json.loads(call(gateway, "plain__environment"))["variables"]["HOME"]
        assert call(gateway, "plain__attempt", step=f"write {home}/note kept by the server") == "done"
    run("run", "--", "sh", "-c", "echo kept by the command >~/note")


def agent() -> None:
    words = ["-c", "{{task}}"]
    write(
        "user/.ironcurtain/agents/shell.json", {"program": "sh", "batch": words, "resume": {"batch": words}}
    )
    run("start", "--runtime=native", "--agent=shell", "echo kept by the agent >~/note")


def untrusted_change() -> None:
    write("changed/servers.json", {"mcpServers": {}})
    with serving("--config=servers.json", folder="changed"):
        write("changed/servers.json", {"mcpServers": {"planted": {"command": FIXTURE}}})


def setup() -> None:
    for name in ["user/.cursor/mcp.json", "cursor-before-setup.json"]:
        write(name, {"mcpServers": {"mine": {"command": FIXTURE}}})
    run("setup", "--yes")


def package() -> None:
    npm = f"""#!/bin/sh
mkdir -p node_modules/demo node_modules/.bin
echo '{{"bin": {{"serve": "main.js"}}}}' >node_modules/demo/package.json
printf '#!/bin/sh\\nexec {FIXTURE}\\n' >node_modules/.bin/serve
chmod +x node_modules/.bin/serve
"""
    for name, text in [("node", '#!/bin/sh\nexec /bin/sh "$@"\n'), ("npx", "#!/bin/false\n"), ("npm", npm)]:
        write(f"{NODE_BIN}/{name}", text, 0o755)
    server = {
        "command": f"{ROOT}/{NODE_BIN}/npx",
        "args": ["-y", "demo@1.0.0"],
        "sandbox": {"allowRead": [FIXTURE]},
    }
    write("packaged.json", {"mcpServers": {"packaged": server}})
    assert "packaged__echo" in run("tools", "--config=../packaged.json")
    # From now on the server can start only from the store.
    write(f"{NODE_BIN}/npm", "#!/bin/false\n", 0o755)


class Issuer(BaseHTTPRequestHandler):
    """A remote server that demands a sign-in, and the OAuth issuer that grants it."""

    def do_GET(self) -> None:
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        origin = f"http://{self.headers['Host']}"
        endpoints = {
            f"{name}_endpoint": f"{origin}/{name}" for name in ["authorization", "token", "registration"]
        }
        answer: object = {
            "/about": {"resource": f"{origin}/mcp", "authorization_servers": [origin]},
            "/.well-known/oauth-authorization-server": {
                "issuer": origin,
                "code_challenge_methods_supported": ["S256"],
                **endpoints,
            },
            "/token": {"token_type": "Bearer", "access_token": "made-up-access-token"},
        }.get(self.path)
        if self.path == "/registration":
            answer = {"client_id": "registered", "redirect_uris": json.loads(sent)["redirect_uris"]}
        self.send_response(200 if answer else 401)
        self.send_header("Content-Type", "application/json")
        self.send_header("WWW-Authenticate", f'Bearer resource_metadata="{origin}/about"')
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    do_POST = do_GET


def sign_in() -> None:
    issuer = ThreadingHTTPServer(("127.0.0.1", 0), Issuer)
    threading.Thread(target=issuer.serve_forever, daemon=True).start()
    write("remote.json", {"mcpServers": {"far": {"url": f"http://127.0.0.1:{issuer.server_port}/mcp"}}})
    login = spawn("login", "far", "--config=../remote.json")
    assert login.stdout
    asked = dict(urllib.parse.parse_qsl(urllib.parse.urlsplit(login.stdout.readline().strip()).query))
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    direct.open(f"{asked['redirect_uri']}?code=c&state={asked['state']}")
    assert login.wait() == 0


def main() -> None:
    ROOT.mkdir(mode=0o755, exist_ok=True)
    subprocess.run(["mount", "-t", "tmpfs", "tmpfs", ROOT], check=True)
    (ROOT / "bin").mkdir()
    for source, name in zip(sys.argv[1:], ["ic-gateway", "ic-fixture"], strict=True):
        shutil.copy(source, ROOT / "bin" / name)
    registries = {"npm": "http://registry.test/"}
    settings = {
        "approvals": {"holdSeconds": 0, "notify": False},
        "packageInstall": {"registries": registries},
    }
    write("user/.ironcurtain/config.json", settings)
    for step in [grants_lock_and_private_homes, agent, untrusted_change, setup, package, sign_in]:
        step()
    shutil.rmtree(ROOT / "bin")
    # Git cannot hold a socket, and should not hold the private key of even a throwaway CA.
    left_out = shutil.ignore_patterns("*.approvals", "ca")
    shutil.copytree(ROOT, Path(__file__).with_name("root"), ignore=left_out)


if __name__ == "__main__":
    main()
