"""The "client" that the official suite starts: a real gateway in front of the scenario's URL.

The driver plays only the people: an agent that uses all that is offered, and a user who runs
`ic-gateway login` when told to. It sends nothing to the scenario's MCP endpoint itself.
"""

import json
import os
import sys
import tempfile
import urllib.request
from pathlib import Path
from typing import Any

from support.client import Client
from support.world import DEADLINE_SECONDS, World

ADVICE = "ic-gateway login"
MAX_LOGINS = 3
# The suite expects this text as a client id. Nothing fetches it.
CLIENT_METADATA_URL = "https://conformance-test.local/client-metadata.json"
SAMPLES = {"string": "text", "number": 2, "integer": 2, "boolean": True}


def fill(schema: dict[str, Any]) -> dict[str, Any]:
    """Accepts each default, as a person at a form does, and makes up the rest."""
    fields = schema.get("properties", {}).items()
    return {name: field.get("default", SAMPLES.get(field.get("type"), {})) for name, field in fields}


def use_everything(world: World, calls: list[dict[str, Any]] | None) -> bool:
    """Returns whether the gateway asked for a login."""
    earlier = world.audit("server")
    with world.spawn(world.gateway("serve", "--policy", "allow-all", "--approvals", "deny")) as process:
        client = Client(process, DEADLINE_SECONDS, fill)
        tools = client.tools()
        calls = calls or [
            {"name": name, "arguments": fill(tool["inputSchema"])} for name, tool in tools.items()
        ]
        said = [client.call(call["name"], **call["arguments"]).text for call in calls]
        if os.environ["MCP_CONFORMANCE_SCENARIO"] == "http-standard-headers":
            for resource in client.request("resources/list")["resources"]:
                client.request("resources/read", uri=resource["uri"])
            for prompt in client.request("prompts/list")["prompts"]:
                client.request("prompts/get", name=prompt["name"])
        process.communicate(timeout=DEADLINE_SECONDS)
    print(*said, sep="\n", file=sys.stderr)
    return ADVICE in json.dumps([said, [line for line in world.audit("server") if line not in earlier]])


def log_in(world: World) -> bool:
    with world.spawn(world.gateway("login", "scenario"), {"BROWSER": "true"}) as process:
        assert process.stdout
        if url := process.stdout.readline().strip():
            urllib.request.urlopen(url, timeout=DEADLINE_SECONDS).close()
        return process.wait(DEADLINE_SECONDS) == 0


def main(url: str) -> int:
    context = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
    oauth = {
        "clientId": context.get("client_id"),
        "clientSecret": context.get("client_secret"),
        "clientMetadataUrl": CLIENT_METADATA_URL,
    }
    server = {"url": url, "prefix": False, "oauth": oauth}
    with tempfile.TemporaryDirectory(prefix="ic-") as folder:
        world = World(Path(folder).resolve())
        world.config.write_text(json.dumps({"mcpServers": {"scenario": server}}))
        for logins in range(MAX_LOGINS + 1):
            if not use_everything(world, context.get("toolCalls")):
                return 0
            if logins == MAX_LOGINS or not log_in(world):
                break
    return 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
