"""The release archive and `cargo install` each give a gateway that needs nothing of this checkout."""

import hashlib
import json
import os
import re
import shutil
import subprocess
import tarfile
import urllib.request
from pathlib import Path

import pytest

from support.engine import DOCKER, Engine
from support.http import Response, serve_http
from support.programs import CODEX, GATEWAY, REPOSITORY, on_path
from support.sidecar import is_static
from support.world import World

pytestmark = pytest.mark.full

RELEASE = str(REPOSITORY / "packaging/release")
# Runs a command where the folder in its first argument appears empty.
WITHOUT = ["unshare", "--mount", *(["--map-root-user"] if os.geteuid() else [])]
WITHOUT += ["sh", "-c", 'mount -t tmpfs tmpfs "$1" && shift && exec "$@"', "sh"]


def assert_self_contained(world: World, binary: Path) -> None:
    gateway = [*WITHOUT, str(REPOSITORY), str(binary)]
    assert "The log is verified." in world.run([*gateway, "demo"])
    read = {"server": "filesystem", "tool": "read_text_file", "arguments": {"path": f"{world.workspace}/a"}}
    verdict = world.run([*gateway, "policy", "eval", "--policy=strict"], stdin=json.dumps(read) + "\n")
    assert json.loads(verdict)["decision"] == "allow"
    agents = world.run([*gateway, "start", "--list-agents"])
    assert all(name in agents for name in ("claude-code", "codex", "goose"))
    assert (REPOSITORY / "docker/agent.Dockerfile").read_bytes() in binary.read_bytes()
    with world.spawn([*gateway, "console"]) as console:
        assert console.stdout
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        page = direct.open(console.stdout.readline().partition("#")[0]).read()
    assert page == (REPOSITORY / "gateway/console/page/index.html").read_bytes()


@pytest.fixture(scope="module")
def archive(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("release") / "with space"
    return Path(subprocess.check_output([RELEASE, folder, GATEWAY], text=True).strip())


@pytest.fixture(scope="module")
def unpacked(archive: Path) -> Path:
    with tarfile.open(archive) as opened:
        assert {(member.uid, member.mode) for member in opened} == {(0, 0o755), (0, 0o644)}
        opened.extractall(archive.parent)
    return archive.parent / archive.name.removesuffix(".tar.gz")


def test_the_archive_has_its_checksum_and_works_alone(world: World, archive: Path, unpacked: Path) -> None:
    digest = hashlib.sha256(archive.read_bytes()).hexdigest()
    assert Path(f"{archive}.sha256").read_text() == f"{digest}  {archive.name}\n"
    for name in (
        "LICENSE",
        "docs/getting-started.md",
        "docker/compose/compose.yaml",
        "docker/sidecar/Dockerfile",
    ):
        assert (unpacked / name).read_bytes() == (REPOSITORY / name).read_bytes()
    assert_self_contained(world, unpacked / "ic-gateway")


def test_the_archive_has_completions_and_a_page_for_every_command(world: World, unpacked: Path) -> None:
    script = 'source "$1"; COMP_WORDS=(ic-gateway audit ve) COMP_CWORD=2; $(complete -p ic-gateway | '
    script += "grep -o '_ic[^ ]*') ic-gateway ve audit; echo ${COMPREPLY[*]}"
    completions = unpacked / "share/bash-completion/completions/ic-gateway"
    assert world.run(["bash", "-c", script, "bash", str(completions)]) == "verify\n"
    for name in ("fish/vendor_completions.d/ic-gateway.fish", "zsh/site-functions/_ic-gateway"):
        assert "sandbox-tier" in (unpacked / "share" / name).read_text()

    pages = unpacked / "share/man/man1"
    listed = world.run([str(GATEWAY), "--help"]).partition("Usage:")[2].partition("Arguments:")[0]
    commands = set(re.findall(r"^  (\S+)", listed, re.MULTILINE)) - {"help"}
    assert {"serve", "start"} <= commands
    for command in commands:
        assert ".SH SYNOPSIS" in (pages / f"ic-gateway-{command}.1").read_text()
    assert world.run([str(GATEWAY), "man"]) == (pages / "ic-gateway.1").read_text()


def test_the_static_binary_runs_in_an_empty_image_and_reads_the_hosts_file(
    world: World, engine: Engine, unpacked: Path
) -> None:
    # If glibc obeyed this nsswitch.conf, it would try a module that the image lacks, and give up.
    files: dict[str, Path | str] = {
        "/ic-gateway": unpacked / "ic-gateway",
        "/etc/nsswitch.conf": "hosts: mdns4_minimal [UNAVAIL=return] files\n",
    }
    image = engine.image("ic-test/archive", files, base="scratch")
    run = ["run", "--rm", "--network=host", "--add-host=named.test:127.0.0.1", image, "/ic-gateway"]
    assert engine.docker(*run, "--version") == world.run([str(GATEWAY), "--version"]).strip()
    with engine.network(), serve_http(lambda *_: Response("ok")) as address:
        port = address.partition(":")[2]
        assert engine.docker(*run, "health", f"named.test:{port}") == "ok"
        assert "did not resolve" in engine.run(DOCKER, *run, "health", f"unnamed.test:{port}").stderr


def cargo_install(root: Path, *source: str) -> Path:
    """Unoptimised, and with the libraries that `cargo build` left, since a release build takes long."""
    target = REPOSITORY / os.environ.get("CARGO_TARGET_DIR", "target")
    install = [on_path("cargo"), "install", "--locked", "--debug", f"--root={root}", f"--target-dir={target}"]
    subprocess.run([*install, *source], cwd=REPOSITORY, check=True)
    assert os.listdir(root / "bin") == ["ic-gateway"]
    return root / "bin/ic-gateway"


@pytest.mark.registry
def test_cargo_installs_from_a_path(tmp_path: Path, engine: Engine) -> None:
    world, binary = World(tmp_path), cargo_install(tmp_path / "root", "--path", "gateway")
    assert_self_contained(world, binary)

    # The other checks have the static binary. This one must bring its libraries into a container.
    assert not is_static(binary)
    image = engine.image("ic-test/no-libc", {"/codex": CODEX}, base="scratch")
    adapter = {"image": image, "program": "/codex", "batch": ["{{task}}"]}
    world.write("user/.ironcurtain/agents/bare.json", json.dumps(adapter))
    start = [str(binary), "start", "--agent=bare", "--runtime=docker", "--approvals=deny", "--", "--version"]
    assert world.run(start, engine.env).startswith("codex")


@pytest.mark.registry
def test_cargo_installs_from_a_git_url(tmp_path: Path) -> None:
    # A repository of the files as they are now, so that a change is checked before it is committed.
    origin = tmp_path / f"ic-origin-{os.getpid()}"
    git = [on_path("git"), "-c", "user.name=check", "-c", "user.email=check@example.test"]
    subprocess.run([*git, "init", "--quiet", "--bare", origin], check=True)
    for command in (["add", "--all"], ["commit", "--quiet", "--no-verify", "--no-gpg-sign", "--message=All"]):
        subprocess.run([*git, f"--git-dir={origin}", "--work-tree=.", *command], cwd=REPOSITORY, check=True)
    try:
        binary = cargo_install(tmp_path / "root", "--git", origin.as_uri(), "ic-gateway")
    finally:
        cargo_home = Path(os.environ.get("CARGO_HOME", Path.home() / ".cargo"))
        for copy in cargo_home.glob(f"git/*/{origin.name}-*"):
            shutil.rmtree(copy)
    assert_self_contained(World(tmp_path), binary)
