"""Each built-in policy has no finding, and passes its own scenarios."""

import pytest

from support.programs import GATEWAY
from support.world import World


@pytest.mark.parametrize("policy", ["default", "readonly", "strict", "allow-all"])
def test_the_strict_check_and_the_scenarios_pass(world: World, policy: str) -> None:
    world.run([str(GATEWAY), "policy", "check", policy, "--strict"])
    world.run([str(GATEWAY), "policy", "test", "--policy", policy])
