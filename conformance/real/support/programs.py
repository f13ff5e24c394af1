"""Where `conformance/install` and the build put each program."""

import os
import shutil
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[3]
GATEWAY = Path(os.environ["IC_GATEWAY_BIN"])
PIP_BIN = REPOSITORY / "target/real/pip/bin"
CONDA_BIN = REPOSITORY / "target/real/conda/env/bin"
NODE, NPM = str(CONDA_BIN / "node"), str(CONDA_BIN / "npm")
# What a program under test gets as its PATH. The pinned Node comes before any that the machine has.
PATH = f"{CONDA_BIN}:/usr/bin:/bin"
NODE_MODULES = REPOSITORY / "target/real/npm/node_modules"
CLAUDE = NODE_MODULES / "@anthropic-ai/claude-code-linux-x64/claude"
CODEX = NODE_MODULES / "@openai/codex-linux-x64/vendor/x86_64-unknown-linux-musl/bin/codex"
GOOSE = NODE_MODULES / "@aaif/goose-binary-linux-x64/bin/goose"
GEMINI = NODE_MODULES / ".bin/gemini"
OPENCODE = NODE_MODULES / "opencode-linux-x64/bin/opencode"
SUITE_PACKAGE = NODE_MODULES / "@modelcontextprotocol/conformance"
SUITE = [NODE, str(SUITE_PACKAGE / "dist/index.js")]


def on_path(name: str) -> str:
    found = shutil.which(name)
    assert found, f"the checks need `{name}` on PATH"
    return found


def node_server(name: str, *arguments: str) -> list[str]:
    """The command line of a reference server written for Node."""
    script = NODE_MODULES / f"@modelcontextprotocol/server-{name}/dist/index.js"
    return [NODE, str(script), *arguments]


def python_server(name: str, *arguments: str) -> list[str]:
    """The command line of a reference server written in Python."""
    return [str(PIP_BIN / f"mcp-server-{name}"), *arguments]
