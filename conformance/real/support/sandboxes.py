"""What the checks of launchers and of the sandbox share."""

import shutil

import pytest

from support.programs import PIP_BIN
from support.world import World

both_tiers = pytest.mark.parametrize("tier", ["namespaces", "landlock"])


def lend_uv(world: World) -> None:
    """Puts uv where its own installer does, which is not on the world's PATH."""
    folder = world.user_home / ".local/bin"
    folder.mkdir(parents=True)
    for name in ("uv", "uvx"):
        shutil.copy(PIP_BIN / name, folder)
