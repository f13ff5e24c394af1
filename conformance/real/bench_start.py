"""Times `start` in a container beside a bare `docker run` of the same image, on a private engine."""

import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from support.containers import Shell
from support.engine import BASE, Engine, private_engine
from support.world import World

ROUNDS = 21


def main(world: World, engine: Engine) -> None:
    shell = Shell(world, engine)
    shell.env["ANTHROPIC_API_KEY"] = "made-up-key-for-a-benchmark"
    # Most projects have these files, and protecting them adds to the time of a start.
    for name in (".env", ".git/config", ".git/hooks/pre-commit"):
        world.write(f"workspace/{name}", "")
    command = [word for word in shell.command("true") if word != "--approvals=deny"]
    routes: dict[str, Callable[[], str]] = {
        "docker run --rm": lambda: engine.docker("run", "--rm", BASE, "bash", "-c", "true"),
        "ic-gateway start": lambda: world.run(["sh", "-c", 'exec "$@" 2>&1', "sh", *command], shell.env),
    }
    milliseconds: dict[str, list[float]] = {route: [] for route in routes}
    for _ in range(ROUNDS):
        for route, run in routes.items():
            began = time.perf_counter()
            run()
            milliseconds[route].append((time.perf_counter() - began) * 1e3)
    medians = {route: statistics.median(samples) for route, samples in milliseconds.items()}
    bare = medians["docker run --rm"]
    print(f"A container's start to its removal, median of {ROUNDS}")
    for route, median in medians.items():
        print(f"  {route:17} {median:6.0f} ms  {median - bare:+5.0f} ms  {median / bare:.2f}x")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="ic-") as root, private_engine() as started:
        main(World(Path(root).resolve()), started)
