"""Every JSON and YAML sample in README.md and docs/ loads, also in the forms in which people save files."""

import json
import re
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pytest

from support import manual
from support.manual import Block
from support.programs import GATEWAY, PATH, REPOSITORY
from support.world import DEADLINE_SECONDS, World


@dataclass(frozen=True)
class Kind:
    """A sample is of the first kind whose `sign` it has. `command` loads it from `file`, which `{}` stands for."""

    sign: str
    file: str
    command: str
    around: str = "%s"

    def has_free_name(self) -> bool:
        return "{}" in self.command


HOME = "user/.ironcurtain"
KINDS = [
    Kind(r'"mcpServers"|^extensions:', "servers", "policy explain s__t --config {}"),
    Kind(
        r'\A"\w+":',
        "servers",
        "policy explain s__t --config {}",
        around='{"mcpServers": {"s": {"command": "true",\n%s}}}\n',
    ),
    Kind(r"^scenarios:", "scenarios", "policy test {} --policy policy.yaml"),
    Kind(r"^(rules|guards|extends):", "policy", "policy diff original.yaml {}"),
    Kind(r"^invariants:", "invariants", "policy check allow-all --server billing --invariants {}"),
    Kind(r"^program:", f"{HOME}/agents/helper", "start --list-agents"),
    Kind(r"^prices:", f"{HOME}/prices", "run -- true"),
    Kind(r"^providers:", f"{HOME}/providers", "run -- true"),
    Kind(r'^\{"\w+":', f"{HOME}/config", "policy explain s__t"),
]
# A workflow for GitHub, and what `policy diff` prints.
NOT_READ_BY_THE_GATEWAY = re.compile(r'^jobs:|"oldRule"', re.MULTILINE)
SAMPLES = [
    block
    for block in manual.blocks()
    if block.language in ("json", "jsonc", "yaml") and not NOT_READ_BY_THE_GATEWAY.search(block.text)
]
CLIENT_ENTRY = re.compile(r'(command|cmd)"?: "?ic-gateway')
KEY = re.compile(r'(?:^|(?<=[\s{]))"?([a-z][A-Za-z]*)"?:\s', re.MULTILINE)
CHOICE = re.compile(r'\b(?:then|expect|never|always|roles|class|type|format)"?: [\["]?([a-z-]+)')


class Sample:
    def __init__(self, world: World, block: Block) -> None:
        kinds = [kind for kind in KINDS if re.search(kind.sign, block.text, re.MULTILINE)]
        assert kinds, f"{block}: add this kind of sample to KINDS"
        self.world, self.kind = world, kinds[0]
        self.text = self.kind.around % block.text
        self.extension = "yaml" if block.language == "yaml" else "json"
        variables = re.findall(r"[A-Z]+_(?:TOKEN|API_KEY)", self.text)
        self.env = {name: f"made-up-value-of-{name}" for name in variables}
        self.env |= {"HOME": str(world.user_home), "DOCKER_HOST": f"unix://{world.root}/no-engine.sock"}
        self.env["PATH"] = PATH
        world.write("original.yaml", self.text)
        for other in manual.blocks():
            if other.page == block.page and other.saved_as:
                world.write(other.saved_as, other.text)
        world.write("generated/compiled-policy.json", '{"rules": []}')
        world.write("generated/tool-annotations.json", '{"servers": {}}')
        (world.user_home / "advisories").mkdir()

    def load(self, text: str, extension: str = "") -> tuple[int, str]:
        """The exit code and all output, without what differs between two runs."""
        name = f"{self.kind.file}.{extension or self.extension}"
        file = Path(self.world.write(name, ""))
        file.write_bytes(text.encode())
        file.chmod(0o600)
        done = subprocess.run(
            [GATEWAY, *self.kind.command.format(name).split()],
            cwd=self.world.root,
            env=self.env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=DEADLINE_SECONDS,
            check=False,
        )
        file.unlink()
        output = (done.stdout + done.stderr).replace(name, "FILE")
        return done.returncode, re.sub(r"sessions/[\w-]+|(?<=FILE:)\d+", "", output)

    def as_saved(self) -> Iterator[tuple[str, str]]:
        text, mark = self.text, "#" if self.extension == "yaml" else "//"
        yield "a byte-order mark", f"\ufeff{text}"
        yield "CRLF", text.replace("\n", "\r\n")
        yield "comments", f"{mark} é\n\n" + text.replace("\n", f" {mark} a note\n")
        yield "all three", f"\ufeff{mark} é\n{text}".replace("\n", "\r\n")
        yield "blanks at the ends of lines, and no last newline", text.replace("\n", " \t\n").rstrip()
        if self.extension == "json":
            yield "tabs", with_tabs(text).replace('": ', '":\t')
            yield "a last comma", re.sub(r"\}\s*\Z", ",}", text)
        else:
            yield "a document marker", f"---\n{text}"


def with_tabs(text: str) -> str:
    return re.sub(r"^(  )+", lambda indent: "\t" * (len(indent[0]) // 2), text, flags=re.MULTILINE)


@pytest.mark.parametrize("block", SAMPLES, ids=str)
def test_a_sample_means_the_same_however_it_is_saved(world: World, block: Block) -> None:
    sample = Sample(world, block)
    code, output = expected = sample.load(sample.text)
    # Some of the manual's invariants are broken by this policy, which is a finding and not a fault.
    assert code == 0 or (code == 1 and sample.kind.file == "invariants"), output
    assert not re.search(r"unknown key|no effect|not implemented", output)
    assert sample.load(sample.text + "\n}]: [") != expected, "the command does not read this file"
    for form, text in sample.as_saved():
        assert sample.load(text) == expected, form
    if sample.kind.has_free_name():
        assert sample.load(sample.text, sample.extension.upper()) == expected
    if sample.extension == "yaml":
        # YAML forbids them.
        code, output = tabbed = sample.load(with_tabs(sample.text))
        assert tabbed == expected or (code != 0 and re.search(r"\btabs?\b", output)), output


# A client reads the entry that starts the gateway, and the gateway skips it.
@pytest.mark.parametrize("block", [it for it in SAMPLES if not CLIENT_ENTRY.search(it.text)], ids=str)
def test_a_key_in_another_case_is_never_dropped_in_silence(world: World, block: Block) -> None:
    sample = Sample(world, block)
    expected = sample.load(sample.text)
    assert expected[0] in (0, 1), expected
    schemas = (REPOSITORY / "schemas").glob("*.json")
    ours = {key for schema in schemas for key in property_names(json.loads(schema.read_text()))}
    assert ours
    silent = []
    # Comments are free text, and so are the files that an adapter writes for its agent.
    keys = re.sub(r"\s(#|//) .*|\nfiles:(?s:.*)", lambda free: " " * len(free[0]), sample.text)
    for key, match in {match[1]: match for match in KEY.finditer(keys) if match[1] in ours}.items():
        before, after = sample.text[: match.start(1)], sample.text[match.end(1) :]
        recased = key[0].upper() + key[1:]
        outcome = sample.load(before + recased + after)
        is_named = outcome != expected and key.lower() in outcome[1].lower()
        # Where a made-up key is noticed and this one is not, it was read as the real one.
        if not is_named and (outcome != expected or sample.load(f"{before}qqq{after}") == expected):
            silent.append((recased, outcome[0]))
    assert not silent


@pytest.mark.parametrize("block", [it for it in SAMPLES if CHOICE.search(it.text)], ids=str)
def test_a_choice_in_another_case_means_the_same_or_is_named(world: World, block: Block) -> None:
    sample = Sample(world, block)
    expected = sample.load(sample.text)
    for match in CHOICE.finditer(sample.text):
        recased = match[1].capitalize()
        code, output = outcome = sample.load(
            sample.text[: match.start(1)] + recased + sample.text[match.end(1) :]
        )
        assert outcome == expected or (code != 0 and recased in output), (recased, output)


def property_names(schema: object) -> Iterator[str]:
    if isinstance(schema, dict):
        yield from schema.get("properties", {})
        schema = list(schema.values())
    if isinstance(schema, list):
        for part in schema:
            yield from property_names(part)
