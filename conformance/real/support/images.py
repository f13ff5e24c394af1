"""Images for the private engine, made of the pinned programs. Each takes about a second."""

from pathlib import Path

from support.engine import INSTALLED, Engine
from support.programs import CLAUDE, CODEX, GOOSE, NODE_MODULES, PIP_BIN

PATH = "ENV PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


def _alias(command: str) -> str:
    return f'#!/bin/sh\nexec {command} "$@"\n'


def toolchains(engine: Engine) -> str:
    """The base, with `node`, `npm`, `npx`, `python`, `python3`, `pip`, `uv`, `uvx` and `rg`."""
    conda = "/opt/conda/bin"
    commands = {
        **{name: f"{conda}/{name}" for name in ("node", "python", "python3", "rg")},
        **{name: f"{conda}/node {conda}/{name}" for name in ("npm", "npx")},
        "pip": f"{conda}/python -m pip",
    }
    files: dict[str, Path | str] = {
        "/opt/conda": INSTALLED / "conda/env",
        **{f"/usr/local/bin/{name}": _alias(command) for name, command in commands.items()},
        **{f"/usr/local/bin/{name}": PIP_BIN / name for name in ("uv", "uvx")},
    }
    return engine.image("ic-test/toolchains", files, PATH)


def agents(engine: Engine) -> str:
    """The toolchains, with `claude`, `goose` and `codex`."""
    files: dict[str, Path | str] = {
        "/usr/local/bin/claude": CLAUDE,
        "/usr/local/bin/goose": GOOSE,
        "/opt/codex": CODEX.parents[1],
        "/usr/local/bin/codex": _alias("/opt/codex/bin/codex"),
    }
    return engine.image("ic-test/agents", files, base=toolchains(engine))


def node_servers(engine: Engine) -> str:
    """The toolchains, with `mcp-server-filesystem` and `mcp-server-everything`."""
    files: dict[str, Path | str] = {"/opt/node_modules": NODE_MODULES}
    for name in ("filesystem", "everything"):
        script = f"/opt/node_modules/@modelcontextprotocol/server-{name}/dist/index.js"
        files[f"/usr/local/bin/mcp-server-{name}"] = _alias(f"node {script}")
    return engine.image("ic-test/node-servers", files, base=toolchains(engine))
