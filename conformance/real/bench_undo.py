"""Times what the snapshots add to a `run` in a repository of 20,000 files, against a `run` that takes none."""

import statistics
import tempfile
import time
from pathlib import Path

from support.outcomes import outcome
from support.programs import GATEWAY
from support.world import World

FOLDERS, FILES = 1000, 20
ROUNDS = 9


def timed_run(world: World, script: str, snapshots: bool) -> tuple[float, float]:
    """The seconds before the command starts, and after it ends."""
    env = {} if snapshots else {"IC_GATEWAY_LEAVE_WORKSPACE": "1"}
    began = time.time()
    command = [str(GATEWAY), "run", "--", "bash", "-c", f"{script}; echo $EPOCHREALTIME"]
    ran = float(outcome(world, command, env).stdout)
    return ran - began, time.time() - ran


def main(world: World) -> None:
    for folder in range(FOLDERS):
        for file in range(FILES):
            world.write(f"workspace/src/{folder // 20}/{folder}/{file}.js", f"// {folder} {file}\n" * 200)
    world.write("workspace/.gitignore", "node_modules/\n*.py[cod]\n/dist\n")
    commit = "git -c user.name=T -c user.email=t@example.test -c gc.auto=0 commit -qm first"
    world.run(["sh", "-ec", f"git init -q; git add -A; {commit}; git gc -q"])
    print(f"the first snapshot      {timed_run(world, ':', True)[0]:6.3f} s, with the gateway's start")
    for name, script in {"unchanged": ":", "one file changed": "echo $RANDOM >changed"}.items():
        pairs = [(timed_run(world, script, True), timed_run(world, script, False)) for _ in range(ROUNDS)]
        before, after = (statistics.median(on[at] - off[at] for on, off in pairs) for at in (0, 1))
        print(f"{name:23} {before:6.3f} s more before the command, {after:.3f} s after; median of {ROUNDS}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="ic-") as root:
        main(World(Path(root).resolve()))
