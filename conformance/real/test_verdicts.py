"""`policy eval` gives the verdicts that IronCurtain's own engine gave, but for the listed differences.

This check is optional: IRONCURTAIN_DATA=FOLDER conformance/run verdicts
"""

import json
import os
import shutil
from typing import Any

import pytest

from support.programs import GATEWAY, REPOSITORY
from support.world import World

VERDICTS = REPOSITORY / os.environ["IRONCURTAIN_DATA"] / "verdicts"
DIFFERENCES = REPOSITORY / "conformance/verdict-differences.jsonl"
POLICY_FILES = {
    "policy": "compiled-policy.json",
    "annotations": "tool-annotations.json",
    "lists": "dynamic-lists.json",
}
CONTEXT = json.loads((VERDICTS / "context.json").read_text())


def json_lines(text: str) -> list[dict[str, Any]]:
    return [json.loads(line) for line in text.splitlines()]


def evaluate(world: World, recorded: dict[str, Any]) -> list[dict[str, Any]]:
    """Decides one set in its recorded context. No server starts: some of the calls would do harm."""
    policy = world.root / "policy"
    policy.mkdir()
    for key, name in POLICY_FILES.items():
        if recorded[key]:
            shutil.copyfile(VERDICTS / recorded[key], policy / name)
    for server, domains in CONTEXT["serverDomainAllowlists"].items():
        world.add_server(server, ["false"], sandbox={"network": {"allowedDomains": domains}})
    command = [str(GATEWAY), "policy", "eval", "--policy", str(policy), "--config", str(world.config)]
    command += ["--workspace", CONTEXT["workspace"], "--agent-workspace", CONTEXT["containerWorkspace"]]
    command += [f"--protect={path}" for path in CONTEXT["protectedPaths"]]
    return json_lines(
        world.run(command, {"HOME": CONTEXT["home"]}, (VERDICTS / recorded["verdicts"]).read_text())
    )


@pytest.mark.parametrize("recorded", CONTEXT["sets"], ids=lambda recorded: recorded["verdicts"])
def test_verdicts_agree(world: World, recorded: dict[str, Any]) -> None:
    theirs = json_lines((VERDICTS / recorded["verdicts"]).read_text())
    ours = evaluate(world, recorded)
    assert len(ours) == len(theirs) == recorded["cases"]

    found = {
        line: (our["decision"], our["rule"])
        for line, (our, their) in enumerate(zip(ours, theirs, strict=True), start=1)
        if (our["decision"], our["rule"]) != (their["decision"], their["rule"])
    }
    differences = json_lines(DIFFERENCES.read_text())
    for entry in differences:
        assert entry["reason"]
        assert entry["set"] in {known["verdicts"] for known in CONTEXT["sets"]}
    listed = {e["line"]: (e["decision"], e["rule"]) for e in differences if e["set"] == recorded["verdicts"]}
    assert found == listed
