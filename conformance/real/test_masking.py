"""The real filesystem server's writes and edits are not corrupted by what the gateway changed in its reads."""

import re

from support.programs import node_server
from support.world import World

SECRET = "dev$&pass'word"
COMPOSE = f"frontend:\n  port: 3000\n  password: {SECRET}\n  order: created_at\n"


def test_a_masked_file_is_written_and_edited(world: World) -> None:
    settings = {"DB_PASSWORD": SECRET, "PROJECT_KEY": "frontend", "SORT_KEY": "created_at"}
    world.add_server("s", node_server("filesystem", "."), env=settings)
    world.write("workspace/compose.yml", COMPOSE)
    compose = world.workspace / "compose.yml"
    with world.serve() as client:
        shown = client.call("s__read_text_file", path="compose.yml").ok()
        [mark] = re.findall(r"\[REDACTED:\w+\]", shown)
        assert shown == COMPOSE.replace(SECRET, mark)

        client.call("s__write_file", path="compose.yml", content=shown.replace(": 3000", ": 4000")).ok()
        assert compose.read_text() == COMPOSE.replace("3000", "4000")

        edits = [{"oldText": f"4000\n  password: {mark}", "newText": f"5000\n  password: {mark}"}]
        for dry_run in (True, False):
            diff = client.call("s__edit_file", path="compose.yml", edits=edits, dryRun=dry_run).ok()
            assert "+  port: 5000" in diff
            assert SECRET not in diff
        assert compose.read_text() == COMPOSE.replace("3000", "5000")

        client.call("s__write_file", path="copy.yml", content=shown).refused("DENIED:")
        assert not (world.workspace / "copy.yml").exists()
    assert all(SECRET not in log.read_text() for log in world.audit_logs())


def test_a_contained_agent_gets_its_own_paths_and_unchanged_content(world: World) -> None:
    world.add_server("s", node_server("filesystem", "."))
    content = f"root: {world.workspace}\n{world.workspace}/paths.txt\n"
    world.write("workspace/paths.txt", content)
    with world.serve("--agent-workspace=/contained") as client:
        assert client.call("s__read_text_file", path="/contained/paths.txt").ok() == content
        assert content in client.call("s__read_multiple_files", paths=["/contained/paths.txt"]).ok()
        wrote = client.call("s__write_file", path="/contained/new.txt", content="new").ok()
        assert wrote.endswith(" /contained/new.txt")
        found = client.call("s__search_files", path="/contained", pattern="*.txt").ok()
        assert sorted(found.splitlines()) == ["/contained/new.txt", "/contained/paths.txt"]
        assert "\n/contained" in client.call("s__list_allowed_directories").ok()
