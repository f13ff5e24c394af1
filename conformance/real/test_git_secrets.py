"""A git server shows what was committed, and nothing else of a `.env`."""

import pytest

from support.programs import python_server
from support.world import World

# Nothing masks these, so only the sandbox can keep them out of a result.
COMMITTED, EDITED, UNTRACKED = "c0mmitted-Zq81x", "ed1ted-Kp47w", "untr4cked-Vm29j"


@pytest.mark.parametrize("is_sandboxed", [True, False], ids=["sandboxed", "control"])
def test_only_committed_content_of_an_env_file_is_shown(world: World, is_sandboxed: bool) -> None:
    repository = str(world.workspace)
    world.run(["git", "init", "--quiet", repository])
    world.write("workspace/api/.env", f"UPSTREAM={COMMITTED}\n")
    world.run(["git", "add", "."])
    world.run(
        ["git", "-c", "user.name=A", "-c", "user.email=a@example.com", "commit", "--quiet", "-m", "One"]
    )
    world.write("workspace/api/.env", f"UPSTREAM={EDITED}\n")
    world.write("workspace/web/.env.local", f"UPSTREAM={UNTRACKED}\n")
    world.add_server("s", python_server("git"), **({} if is_sandboxed else {"sandbox": False}))
    with world.serve() as client:
        assert COMMITTED in client.call("s__git_show", repo_path=repository, revision="HEAD").ok()
        client.call("s__git_show", repo_path=repository, revision="HEAD:api/.env").refused("DENIED:")
        shown = client.call("s__git_diff_unstaged", repo_path=repository).ok()
        client.call("s__git_add", repo_path=repository, files=["."]).ok()
        shown += client.call("s__git_diff_staged", repo_path=repository).ok()
    assert [EDITED in shown, UNTRACKED in shown] == [not is_sandboxed] * 2
