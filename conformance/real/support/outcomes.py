"""Runs a program in a world, and keeps its exit code and both of its outputs."""

import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from support.programs import PATH
from support.world import DEADLINE_SECONDS, World

Outcome = subprocess.CompletedProcess[str]


def outcome(
    world: World,
    command: Sequence[str | Path],
    env: Mapping[str, str] | None = None,
    code: int | None = 0,
    stdin: str = "",
    cwd: Path | None = None,
) -> Outcome:
    """The program must exit with `code`, unless that is None."""
    done = subprocess.run(
        command,
        cwd=cwd or world.workspace,
        env={"PATH": PATH, "HOME": str(world.user_home), **(env or {})},
        input=stdin,
        capture_output=True,
        text=True,
        timeout=DEADLINE_SECONDS,
        check=False,
    )
    assert code in (None, done.returncode), done.stdout + done.stderr
    return done
