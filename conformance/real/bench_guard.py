"""Times `git status` and `npm ci` inside a sandbox that guards files, against the same commands outside one.

The commands time themselves, so the gateway's own start is not counted. npm installs from its cache.
"""

import json
import statistics
import tempfile
from pathlib import Path

from support.programs import GATEWAY
from support.world import World

FOLDERS, FILES = 500, 20
PACKAGES, PACKAGE_FILES = 200, 30
ROUNDS = 7
COMMANDS = {
    "git status": "for _ in 1 2 3 4 5; do git status --short; done",
    "npm ci": "npm ci --offline --no-audit --no-fund --silent --cache node_modules.cache",
}


def make_project(world: World) -> None:
    for folder in range(FOLDERS):
        for file in range(FILES):
            world.write(f"workspace/src/{folder // 20}/{folder}/{file}.js", f"// {folder} {file}\n")
    for name in range(PACKAGES):
        world.write("packed/package/package.json", json.dumps({"name": f"p{name}", "version": "1.0.0"}))
        for file in range(PACKAGE_FILES):
            world.write(f"packed/package/lib/{file}.js", f"// {name} {file}\n" * 300)
        world.run(["tar", "czf", f"p{name}.tgz", "-C", str(world.root / "packed"), "package"])
    wanted = {f"p{name}": f"file:p{name}.tgz" for name in range(PACKAGES)}
    world.write("workspace/package.json", json.dumps({"name": "project", "dependencies": wanted}))
    world.write("workspace/.gitignore", "node_modules*\n")
    commit = "git init -q; git add -A; git -c user.name=T -c user.email=t@example.test commit -qm first"
    world.run(["sh", "-ec", f"{COMMANDS['npm ci'].replace(' ci ', ' install ')}; {commit}"])


def main(world: World) -> None:
    make_project(world)
    run = ["sh", "-c", '"$@" 2>/dev/null', "sh", str(GATEWAY), "run", "--approvals=deny"]
    routes: dict[str, list[str]] = {"outside": []}
    routes |= {tier: [*run, f"--sandbox-tier={tier}", "--"] for tier in ("namespaces", "landlock")}
    for name, command in COMMANDS.items():
        timed = ["bash", "-ec", f"began=$EPOCHREALTIME; {command}; echo $began $EPOCHREALTIME"]
        seconds: dict[str, list[float]] = {route: [] for route in routes}
        for _ in range(ROUNDS):
            for route, prefix in routes.items():
                began, ended = map(float, world.run([*prefix, *timed]).split())
                seconds[route].append(ended - began)
        medians = {route: statistics.median(samples) for route, samples in seconds.items()}
        print(f"{name}, median of {ROUNDS}")
        for route, median in medians.items():
            print(f"  {route:11} {median:6.3f} s  {median / medians['outside']:.2f}x")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="ic-") as root:
        main(World(Path(root).resolve()))
