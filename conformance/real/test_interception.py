"""Real TLS clients, each inside a server's sandbox, against the gateway's certificates and its key swap."""

import contextlib
import json
import ssl
import threading
import time
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from support.matrix import only_in_full
from support.programs import REPOSITORY, on_path
from support.world import DEADLINE_SECONDS, World

KEY = "made-up-key-0123456789abcdef"
CONDA = REPOSITORY / "target/real/conda/env"
PYTHON = """
import os, ssl, sys, urllib.request as web
assert ssl.create_default_context().verify_flags & ssl.VERIFY_X509_STRICT
print(web.urlopen(web.Request(sys.argv[1], headers={"x-key": os.environ["KEY"]})).read().decode())
"""
NODE = "fetch(process.argv[2], {headers: {'x-key': process.env.KEY}}).then(r => r.text()).then(console.log)"
GO = """
package main
import ("io"; "net/http"; "os")
func main() {
    request, _ := http.NewRequest("GET", os.Args[1], nil)
    request.Header.Set("x-key", os.Getenv("KEY"))
    response, err := http.DefaultClient.Do(request)
    if err != nil { panic(err) }
    io.Copy(os.Stdout, response.Body)
}
"""
CLIENTS = {
    "curl": 'curl -sS --http1.1 -H "x-key: $KEY"',
    "curl-http2": 'curl -sS --http2 -w " over %{http_version}" -H "x-key: $KEY"',
    "python": f"{CONDA}/bin/python client.py",
    "node": f"{CONDA}/bin/node --no-warnings client.js",
    "go": "./client",
}


def make_certificate(world: World, name: str, *flags: str) -> tuple[str, str]:
    certificate, key = (world.write(f"{name}-{part}.pem", "") for part in ("cert", "key"))
    world.run([on_path("openssl"), "genrsa", "-traditional", "-out", key, "2048"])
    world.run([on_path("openssl"), "req", "-x509", "-days", "365", "-key", key, "-out", certificate, *flags])
    return certificate, key


@contextlib.contextmanager
def key_checking_server(world: World) -> Iterator[tuple[int, str]]:
    """Says whether it got the real key, and echoes it. Yields its port and its certificate."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            body = f"{'accepted' if self.headers['x-key'] == KEY else 'rejected'} {self.headers['x-key']}"
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body.encode())

    extensions = ["subjectAltName=DNS:localhost,IP:127.0.0.1", "basicConstraints=CA:FALSE"]
    flags = [word for extension in extensions for word in ("-addext", extension)]
    certificate, key = make_certificate(world, "server", "-subj", "/CN=mock", *flags)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server.server_port, certificate
        finally:
            server.shutdown()


def run_as_server(world: World, script: str, host: str, *flags: str, swap: bool = True) -> str:
    """Runs a script as a sandboxed server that has `KEY`, with the mock's address in `URL`."""
    with key_checking_server(world) as (port, certificate):
        target, output = f"{host}:{port}", world.workspace / "output"
        world.write("workspace/script", script)
        world.add_server(
            "client",
            ["sh", "-c", "sh script >new 2>&1; mv new output; cat >/dev/null", KEY],
            env={"KEY": KEY, "URL": f"https://{target}/"},
            secrets={"KEY": [target]} if swap else {},
            sandbox={"allowRead": [str(CONDA.resolve())], "network": {"allowedDomains": [target]}},
            startup_timeout_sec=DEADLINE_SECONDS,
        )
        deadline = time.monotonic() + DEADLINE_SECONDS
        with world.spawn(world.gateway("serve", *flags), {"SSL_CERT_FILE": certificate}) as gateway:
            while not output.exists():
                assert gateway.poll() is None
                assert time.monotonic() < deadline, world.audit("server")
                time.sleep(0.05)
        text = output.read_text()
        output.unlink()
        return text


@pytest.mark.parametrize("client", [only_in_full(it) if it == "go" else it for it in CLIENTS])
def test_a_real_client_trusts_the_gateway_and_never_sees_the_key(world: World, client: str) -> None:
    world.write("workspace/client.py", PYTHON)
    world.write("workspace/client.js", NODE)
    if client == "go":
        source = world.write("workspace/client.go", GO)
        world.run([str(CONDA / "bin/go"), "build", source], {"CGO_ENABLED": "0", "GOTOOLCHAIN": "local"})
    for host, tier in [("localhost", "namespaces"), ("127.0.0.1", "landlock")]:
        output = run_as_server(world, f"{CLIENTS[client]} $URL", host, "--sandbox-tier", tier)
        protocol = " over 2" if client == "curl-http2" else ""
        assert output.strip() == f"accepted {'*' * len(KEY)}{protocol}", (host, tier)


@pytest.mark.parametrize("tier", ["namespaces", "landlock"])
def test_a_well_known_token_is_swapped_with_no_setting(world: World, tier: str) -> None:
    """The entry names its own host and that host's roots, as one for GitHub Enterprise does."""
    with key_checking_server(world) as (port, certificate):
        host, output = f"localhost:{port}", world.workspace / "output"
        fetch = f'curl -sS -H "x-key: $GITHUB_TOKEN" https://{host}/'
        world.add_server(
            "client",
            ["sh", "-c", f"(env; {fetch}) >output 2>&1"],
            env={"GITHUB_TOKEN": KEY, "GITHUB_HOST": host, "CURL_CA_BUNDLE": certificate},
            sandbox={"network": {"allowedDomains": [host]}},
        )
        world.run(["sh", "-c", '"$@" || true', "sh", *world.gateway("tools", "--sandbox-tier", tier)])
    assert "accepted ***" in output.read_text()
    assert KEY not in output.read_text()


def test_ironcurtains_rsa_ca_is_reused(world: World) -> None:
    flags = ["-subj", "/CN=Earlier CA", "-addext", "keyUsage=critical,keyCertSign"]
    make_certificate(world, "user/.ironcurtain/ca/ca", *flags)
    world.write("workspace/client.py", PYTHON)
    assert run_as_server(world, f"{CLIENTS['python']} $URL", "localhost").startswith("accepted ***")
    assert not (world.gateway_home / "ca/gateway-ca.pem").exists()


@pytest.mark.parametrize("tier", ["namespaces", "landlock"])
def test_the_key_is_nowhere_in_the_sandbox_or_the_logs(world: World, tier: str) -> None:
    search = f"""
        env; tr '\\0' ' ' </proc/$PPID/cmdline; {CLIENTS["curl"]} $URL
        cat {world.config} {world.gateway_home}/ca/* $SSL_CERT_FILE
    """
    assert run_as_server(world, search, "localhost", "--sandbox-tier", tier, swap=False).count(KEY) == 3
    found = run_as_server(world, search, "localhost", "--sandbox-tier", tier)
    assert "accepted ***" in found
    assert KEY not in found
    assert "PRIVATE KEY" not in found
    assert not any(KEY in log.read_text() for log in world.gateway_home.glob("sessions/*/*"))
    assert "intercepted" in json.dumps(world.audit("egress"))
