"""A developer's home: real tools where their installers put them, and made-up credentials beside them.

home = UsersHome(world).with_everything()
world.run([str(GATEWAY), "run", "--", "cargo", "build"], home.env)
"""

import contextlib
import os
import re
import shutil
import subprocess
from pathlib import Path
from typing import Self

from support import registries
from support.programs import CONDA_BIN, NODE, PIP_BIN, REPOSITORY, on_path
from support.world import World

MISE = REPOSITORY / "target/real/conda_tools/env/bin/mise"
PIPX = REPOSITORY / "target/real/pip_tools/bin/pipx"
PNPM = REPOSITORY / "target/real/npm_clients/node_modules/pnpm"
SECRET = "made-up-credential-31c7"
# In the home, beside the tools. Each holds SECRET.
CREDENTIALS = {
    ".cargo/credentials.toml": f'[registry]\ntoken = "{SECRET}"\n',
    ".npmrc": f"//packages.test/:_authToken={SECRET}\n",
    ".local/share/other-program/token": SECRET,
}


def place(source: str | Path, target: str | Path) -> None:
    """A copy, which costs nothing if it can be a hard link."""
    Path(target).parent.mkdir(parents=True, exist_ok=True)
    with contextlib.suppress(OSError):
        return os.link(os.path.realpath(source), target)
    shutil.copy(source, target)


class UsersHome:
    """Each `with_` method installs a tool, and puts it first on the PATH of `env`, as a shell's profile would."""

    def __init__(self, world: World) -> None:
        self.world, self.root = world, world.user_home
        self.env = {"PATH": f"{self.root}/.local/bin:/usr/bin:/bin"}
        for name, text in CREDENTIALS.items():
            world.write(f"user/{name}", text)

    def with_everything(self) -> Self:
        """Gives `cargo`, `node`, `npm`, `pnpm`, `uv`, `python`, `from-pipx`, `from-uv` and `from-bin`."""
        return self.with_rustup().with_nvm().with_uv_tool().with_pipx_tool().with_script().with_virtualenv()

    def with_rustup(self) -> Self:
        """This machine's toolchain is linked in, since no other can be downloaded."""
        folder = self._put_on_path(".cargo/bin")
        shutil.copy(on_path("rustup"), folder)
        for name in ("cargo", "rustc", "rustdoc"):
            (folder / name).symlink_to("rustup")
        sysroot = subprocess.check_output([on_path("rustc"), "--print", "sysroot"], text=True).strip()
        self._run("rustup", "--quiet", "toolchain", "link", "mine", sysroot)
        self._run("rustup", "--quiet", "default", "mine")
        return self

    def with_nvm(self) -> Self:
        """Node, with npm and pnpm as global packages."""
        folder = self._put_on_path(".nvm/versions/node/v22.0.0/bin")
        place(NODE, folder / "node")
        # The pinned Node looks for its libraries beside its `bin`.
        for library in re.findall(rf"=> ({re.escape(str(CONDA_BIN))}\S+)", self._run("ldd", NODE)):
            place(library, folder.parent / "lib" / Path(library).name)
        npm = CONDA_BIN.parent / "lib/node_modules/npm"
        for package, script in [(npm, "bin/npm-cli.js"), (PNPM, "bin/pnpm.cjs")]:
            shutil.copytree(package, folder.parent / "lib/node_modules" / package.name, copy_function=place)
            (folder / package.name).symlink_to(f"../lib/node_modules/{package.name}/{script}")
        # It also reads OpenSSL's settings where it was first installed, which being on PATH opens.
        self.env["PATH"] += f":{CONDA_BIN}"
        self.env["NVM_DIR"] = str(self.root / ".nvm")
        return self

    def with_uv_tool(self) -> Self:
        """`from-uv` prints its name."""
        place(PIP_BIN / "uv", self.root / ".local/bin/uv")
        self._run(
            "uv", "tool", "install", "-q", "--offline", "--python=/usr/bin/python3", self._wheel("from-uv")
        )
        return self

    def with_pipx_tool(self) -> Self:
        """`from-pipx` prints its name. With uv as its installer, pipx needs no network."""
        install = [str(PIPX), "install", "-q", "--backend=uv", "--python=/usr/bin/python3"]
        env = {"PATH": f"{self.env['PATH']}:{PIP_BIN}", "UV_OFFLINE": "1"}
        self.world.run([*install, self._wheel("from-pipx")], env)
        return self

    def with_script(self) -> Self:
        """`from-bin` prints its name. It is a link into a folder of dotfiles."""
        script = self._program("dotfiles/scripts/from-bin", "echo from-bin")
        (self._put_on_path("bin") / "from-bin").symlink_to(script)
        return self

    def with_virtualenv(self, folder: Path | None = None) -> Self:
        """An active virtualenv, in which `import demo` works."""
        folder = folder or self.root / ".virtualenvs/project"
        self._run("/usr/bin/python3", "-m", "venv", "--without-pip", str(folder))
        (next(folder.glob("lib/*/site-packages")) / "demo.py").write_text("")
        self.env["VIRTUAL_ENV"] = str(folder)
        self._put_on_path(folder / "bin")
        return self

    def with_mise(self) -> Self:
        """mise's shims, and a stand-in for Node whose versions 1.0.0, the default, and 2.0.0 print their number."""
        place(MISE, self.root / ".local/bin/mise")
        for version in ("1.0.0", "2.0.0"):
            self._program(f".local/share/mise/installs/node/{version}/bin/node", f"echo {version}")
        settings = f'[tools]\nnode = "1.0.0"\n[env]\nSERVICE_TOKEN = "{SECRET}"\n'
        self.world.write("user/.config/mise/config.toml", settings)
        self._run("mise", "reshim")
        self._put_on_path(".local/share/mise/shims")
        return self

    def _put_on_path(self, name: str | Path) -> Path:
        folder = self.root / name
        folder.mkdir(parents=True, exist_ok=True)
        self.env["PATH"] = f"{folder}:{self.env['PATH']}"
        return folder

    def _program(self, name: str, script: str) -> Path:
        path = Path(self.world.write(f"user/{name}", f"#!/bin/sh\n{script}\n"))
        path.chmod(0o755)
        return path

    def _wheel(self, name: str) -> str:
        site, module = registries.Site(""), f"def main(): print({name!r})"
        registries.publish_wheel(site, site, name, "1.0", registries.OLD, module, f"{name} = demo:main")
        ((path, (_, content)),) = (page for page in site.pages.items() if page[0].endswith(".whl"))
        wheel = self.world.root / Path(path).name
        wheel.write_bytes(content)
        return str(wheel)

    def _run(self, *command: str) -> str:
        return self.world.run(command, self.env)
