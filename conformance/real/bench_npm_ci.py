"""Times `npm ci` of 200 packages from a registry on loopback: directly, and under `run` through the gate."""

import base64
import json
import random
import statistics
import tempfile
import time
from pathlib import Path

from support.installers import Npm, attempt, settings
from support.registries import OLD, make_certificate, publish_npm, serve_site
from support.world import World

PACKAGES = 200
# The gate reads each package's metadata for its dates, which a direct `npm ci` does not.
VERSIONS = 30
FILES = 12
FILE_BYTES = 3000
ROUNDS = 7


def main(world: World) -> None:
    client, certificate, noise = Npm(), make_certificate(world.root), random.Random(0)
    roots = dict.fromkeys(["SSL_CERT_FILE", "npm_config_cafile"], str(certificate[0]))
    names = [f"package-{number}" for number in range(PACKAGES)]
    with serve_site(certificate) as index:
        client.configure(world, index, private=False)
        settings(world, packageInstall={"registries": {"pypi": [], "cargo": [], "apt": []}})
        for name in names:
            for minor in range(VERSIONS - 1):
                publish_npm(index, name, f"0.{minor}.0", OLD)
            texts = {
                f"lib/{at}.js": base64.b64encode(noise.randbytes(FILE_BYTES)).decode() for at in range(FILES)
            }
            publish_npm(index, name, "1.0.0", OLD, texts)
        files = {"package.json": json.dumps({"name": "project", "dependencies": dict.fromkeys(names, "^1")})}
        files[client.lock_file] = client.lock(
            attempt(world, client.command(False), files, roots, None).ok().folder
        )

        routes = {"direct": None, "through the gate": ["--approvals=deny"]}
        seconds: dict[str, list[float]] = {route: [] for route in routes}
        for _ in range(ROUNDS):
            for route, gate in routes.items():
                began = time.perf_counter()
                folder = attempt(world, client.command(True), files, roots, gate).ok().folder
                seconds[route].append(time.perf_counter() - began)
                assert len(list(folder.glob("node_modules/package-*"))) == PACKAGES
    medians = {route: statistics.median(samples) for route, samples in seconds.items()}
    print(f"npm ci, {PACKAGES} packages, empty cache, median of {ROUNDS}")
    for route, median in medians.items():
        print(f"  {route:17} {median:6.2f} s  {median / medians['direct']:.2f}x")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="ic-") as root:
        main(World(Path(root).resolve()))
