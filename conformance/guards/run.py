#!/usr/bin/env python3
"""Disables each guard of guards.toml in turn, in a copy of the tree, and checks that its test fails."""

import argparse
import filecmp
import os
import re
import shutil
import subprocess
import sys
import tomllib
from dataclasses import dataclass
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
# A binary that lacks a guard must never end up where somebody would run it.
TREE = REPOSITORY / "target/guards"
# With a guard off, a test may leave processes behind. Here they end with it, and have only loopback.
ISOLATED = (
    "conformance/offline",
    "unshare",
    "--pid",
    "--fork",
    "--mount-proc",
    "sh",
    "-c",
    '"$@"; exit',
    "sh",
)


def run_in_tree(*command: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, cwd=TREE, capture_output=True, text=True, check=False)


@dataclass(frozen=True)
class Guard:
    name: str
    file: str
    on: str
    off: str
    test: str

    def is_in_place(self) -> bool:
        return (REPOSITORY / self.file).read_text().count(self.on) == 1

    def cargo_test(self) -> list[str]:
        match self.test.split():
            case ["--lib", package, name]:
                return ["cargo", "test", "--package", package, "--lib", name]
            # Cargo builds the gateway's binary only for a test of that package.
            case ["black_box", name]:
                return ["cargo", "test", "--workspace", "--test", "cli", "--test", "black_box", name]
            case [target, name]:
                return ["cargo", "test", "--workspace", "--test", target, name]
        raise SystemExit(f"{self.name}: `test` must be a target and a name")

    def test_passes(self) -> bool:
        built = run_in_tree(*self.cargo_test(), "--no-run")
        if built.returncode:
            raise SystemExit(f"{built.stderr}\n{self.name}: the tree does not build")
        ran = run_in_tree(*ISOLATED, *self.cargo_test())
        if not re.search(r"^running [1-9]", ran.stdout, re.MULTILINE):
            raise SystemExit(f"{ran.stderr}\n{self.name}: no test ran")
        return ran.returncode == 0

    def loss_is_noticed(self) -> bool:
        file = TREE / self.file
        source = file.read_text()
        file.write_text(source.replace(self.on, self.off))
        try:
            return not self.test_passes()
        finally:
            file.write_text(source)


def copy_tree() -> None:
    """Leaves unchanged files alone, so that Cargo does not build them again."""
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listing, cwd=REPOSITORY, text=True).split("\0"):
        source, copy = REPOSITORY / name, TREE / name
        if source.is_file() and not (copy.exists() and filecmp.cmp(source, copy, shallow=False)):
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, copy)
    for name in {str(copy.relative_to(TREE)) for copy in TREE.rglob("*.rs")}:
        if not name.startswith("target/") and not (REPOSITORY / name).exists():
            (TREE / name).unlink()


def main() -> int:
    table = tomllib.loads(Path(__file__).with_name("guards.toml").read_text())
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="the default is all")
    parser.add_argument("--check", action="store_true", help="only check that the table fits the code")
    options = parser.parse_args()
    if unknown := set(options.names) - set(table):
        parser.error(f"no such guard: {', '.join(sorted(unknown))}")
    guards = [Guard(name, **table[name]) for name in options.names or table]
    if moved := [guard.name for guard in guards if not guard.is_in_place()]:
        raise SystemExit(f"guards.toml: `on` is not in its file exactly once: {', '.join(moved)}")
    if options.check:
        return 0

    copy_tree()
    os.environ["CARGO_TARGET_DIR"] = str(TREE / "target")
    if broken := [guard.name for guard in guards if not guard.test_passes()]:
        raise SystemExit(f"the test fails even with its guard on: {', '.join(broken)}")
    unnoticed = 0
    for guard in guards:
        is_noticed = guard.loss_is_noticed()
        unnoticed += not is_noticed
        print(f"{guard.name}: {'its test fails' if is_noticed else 'NO TEST FAILS'}", flush=True)
    print(f"{len(guards) - unnoticed} of {len(guards)} disabled guards were noticed")
    return int(unnoticed > 0)


if __name__ == "__main__":
    sys.exit(main())
