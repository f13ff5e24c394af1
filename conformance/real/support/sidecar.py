"""The sidecar's images, built from the committed Dockerfiles, and the services that its examples call.

Nothing can be pulled, so each base image has a stand-in with the same programs at the same paths.
"""

import contextlib
import functools
import shutil
import ssl
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from email.message import Message
from pathlib import Path

from support import images
from support.engine import BASE, Engine
from support.http import Response, serve_http
from support.model import ScriptedModel
from support.programs import GATEWAY, PIP_BIN, REPOSITORY
from support.registries import OLD, Site, publish_npm, serve_site

EXAMPLES = REPOSITORY / "docker"
REAL_KEY = "made-up-real-key-5d1c08b7"
OUTSIDE = "10.99.0.1"
"""An address in the engine's own network, which containers reach through their bridge."""
FILESYSTEM_SERVER = "@modelcontextprotocol/server-filesystem"


def is_static(program: Path) -> bool:
    """Only a dynamically linked program names a loader, and it does so in its first page."""
    with program.open("rb") as file:
        return b"/ld-linux" not in file.read(4096)


def _build(engine: Engine, dockerfile: str, tag: str, **arguments: str) -> None:
    flags = [f"--build-arg={name}={value}" for name, value in arguments.items()]
    with tempfile.TemporaryDirectory() as context:
        shutil.copy(EXAMPLES / "sidecar" / dockerfile, Path(context, "Dockerfile"))
        if dockerfile == "Dockerfile":
            shutil.copy(GATEWAY, Path(context, "ic-gateway"))
        engine.docker("build", "--network=none", f"--tag={tag}", *flags, context)


@functools.cache
def build_images(engine: Engine) -> None:
    """Makes `ic-gateway`, `ic-gateway-tools` and `ic-gateway-agent`."""
    roots = ssl.DER_cert_to_PEM_cert(ssl.create_default_context().get_ca_certs(binary_form=True)[0])
    with_roots = engine.image("ic-test/roots", {"/etc/ssl/certs/ca-certificates.crt": roots})
    base = {} if is_static(GATEWAY) else {"BASE": BASE}
    _build(engine, "Dockerfile", "ic-gateway", BUILD_BASE=with_roots, **base)
    uv = engine.image("ic-test/uv", {f"/{name}": PIP_BIN / name for name in ("uv", "uvx")})
    tools = images.node_servers(engine)
    _build(engine, "tools.Dockerfile", "ic-gateway-tools", NODE_BASE=tools, PYTHON_BASE=tools, UV_BASE=uv)
    _build(engine, "agent.Dockerfile", "ic-gateway-agent", AGENT_BASE=images.agents(engine), INSTALL="true")


def _publish_filesystem_server(registry: Site) -> None:
    """A package that runs the image's pinned copy, which spares the mock all its dependencies."""
    main = f'#!/usr/bin/env node\nimport("/opt/node_modules/{FILESYSTEM_SERVER}/dist/index.js");\n'
    publish_npm(registry, FILESYSTEM_SERVER, "1.0.0", OLD, {"main.js": main}, bin={"server": "main.js"})


@dataclass
class Outside:
    """What the gateway's container can reach: a provider that wants the real key, and a registry."""

    model: ScriptedModel
    provider: str
    registry: str

    def variables(self) -> dict[str, str]:
        return {
            "ANTHROPIC_API_KEY": REAL_KEY,
            "ANTHROPIC_BASE_URL": f"http://{self.provider}",
            "npm_config_registry": self.registry,
        }

    def dial(self) -> str:
        """A bash command that succeeds only if the provider itself answers. A sandbox accepts any connect."""
        ask = r"{ printf 'GET / HTTP/1.0\r\n\r\n' >&3 && grep -q 'wrong key' <&3; }"
        return f"{ask} 3<>/dev/tcp/{self.provider.replace(':', '/')}"


@contextlib.contextmanager
def outside(engine: Engine) -> Iterator[Outside]:
    def refuse(headers: Message) -> Response | None:
        return None if headers["x-api-key"] == REAL_KEY else Response("wrong key", status=401)

    def respond(path: str, body: bytes) -> Response:
        return services.model.respond(path, body)

    with contextlib.ExitStack() as stack:
        with engine.network():
            add = ["ip", "address", "replace", OUTSIDE, "dev", "lo"]
            subprocess.run(add, env={"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}, check=True)
            provider = stack.enter_context(serve_http(respond, refuse, OUTSIDE))
            registry = stack.enter_context(serve_site(host=OUTSIDE))
        _publish_filesystem_server(registry)
        services = Outside(ScriptedModel([]), provider, f"{registry.url}/npm/")
        yield services
