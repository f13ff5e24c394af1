"""The console in real Chromium, in front of a real gateway and the real filesystem server."""

import json
from collections.abc import Iterator
from pathlib import Path

import pytest
from playwright.sync_api import Page, expect, sync_playwright

from support.approver import PENDING, answer, serve_asking, wait_for
from support.client import Client
from support.programs import GATEWAY, PATH, node_server, on_path
from support.world import DEADLINE_SECONDS, World

WATCH_POLICY = """
window.violations = [];
addEventListener("securitypolicyviolation", (event) => violations.push(event.violatedDirective));
"""
MARKUP = "<img src=x onerror=alert(1)><h1>Safe"

expect.set_options(timeout=DEADLINE_SECONDS * 1000)


@pytest.fixture
def client(world: World) -> Iterator[Client]:
    world.add_server("fs", node_server("filesystem", str(world.workspace)))
    with serve_asking(world) as client:
        yield client


@pytest.fixture
def page(world: World) -> Iterator[Page]:
    with world.spawn([str(GATEWAY), "console"]) as console, sync_playwright() as playwright:
        assert console.stdout
        env = {"PATH": PATH, "HOME": str(world.user_home)}
        page = playwright.chromium.launch(executable_path=on_path("chromium"), env={**env}).new_page()
        page.set_default_timeout(DEADLINE_SECONDS * 1000)
        errors: list[str] = []
        page.on("pageerror", lambda error: errors.append(error.message))
        page.add_init_script(WATCH_POLICY)
        page.goto(console.stdout.readline().strip())
        yield page
        assert not errors


def read_then_press(page: Page, text: str, key: str) -> None:
    expect(page.locator("#request-lines")).to_contain_text(text)
    expect(page.locator("#approve")).to_be_enabled()
    page.keyboard.press(key)


def test_the_keyboard_approves_denies_and_grants(world: World, client: Client, page: Page) -> None:
    path = world.write("user/list.txt", "milk\n")
    client.call("fs__write_file", path=path, content="tea\n").refused(PENDING)
    read_then_press(page, "tea", "a")
    expect(page.locator("#result")).to_contain_text("Approved")
    client.call("fs__write_file", path=path, content="tea\n").ok()

    client.call("fs__write_file", path=path, content="coffee\n").refused(PENDING)
    read_then_press(page, "coffee", "d")
    expect(page.locator("#result")).to_contain_text("Denied")
    client.call("fs__write_file", path=path, content="coffee\n").refused("ESCALATION DENIED:")
    assert Path(path).read_text() == "tea\n"

    client.call("fs__read_text_file", path=path).refused(PENDING)
    read_then_press(page, "read-path", "w")
    expect(page.locator("#grant-lines")).to_contain_text(f"only {path}")
    page.locator("#grant-session").press("Enter")
    expect(page.locator("#result")).to_contain_text("Granted")
    assert [client.call("fs__read_text_file", path=path).ok() for _ in range(2)] == ["tea\n"] * 2

    expect(page.locator("#entries")).to_contain_text("write_file")
    expect(page.locator("#gateways")).to_contain_text("namespaces")
    assert page.evaluate("violations") == []


def test_markup_stays_text_and_a_phone_needs_no_sideways_scroll(
    world: World, client: Client, page: Page
) -> None:
    page.set_viewport_size({"width": 390, "height": 800})
    path = str(world.user_home / f"{MARKUP}\u202e.txt")
    client.call("fs__write_file", path=path, content=MARKUP).refused(PENDING)
    for place in ("#waiting", "#request-lines", "#entries"):
        expect(page.locator(place)).to_contain_text(MARKUP + r"\u{202e}")
    assert page.locator("main img, main h1").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert page.evaluate("violations") == []

    # The control: markup that did reach the page would be refused, and the refusal seen.
    page.evaluate("markup => { try { document.body.innerHTML = markup } catch {} }", MARKUP)
    assert wait_for(lambda: page.evaluate("violations")) == ["require-trusted-types-for"]


def events(world: World) -> list[str]:
    lines = [line for log in world.root.rglob("audit.jsonl") for line in log.read_text().splitlines()]
    return [entry["event"] for entry in map(json.loads, lines) if entry["kind"] == "approval"]


def ask_to_write(world: World, client: Client, page: Page, content: str) -> None:
    client.call("fs__write_file", path=str(world.user_home / "list.txt"), content=content).refused(PENDING)
    expect(page.locator("#request-lines")).to_contain_text(content)
    expect(page.locator("#approve")).to_be_enabled()


def test_a_note_outlasts_a_failed_poll_and_denies_only_its_own_request(
    world: World, client: Client, page: Page
) -> None:
    ask_to_write(world, client, page, "first")
    page.locator("#note").click()
    page.keyboard.type("no, le")
    page.route("**/api/state", lambda route: route.abort())
    expect(page.locator("#connection")).to_have_text("not connected")
    page.unroute("**/api/state")
    expect(page.locator("#approve")).to_be_enabled()
    page.keyboard.type("ave it", delay=50)
    expect(page.locator("#note")).to_have_value("no, leave it")

    answer(world, "deny")
    expect(page.locator("#request-title")).to_contain_text("no longer waiting")
    ask_to_write(world, client, page, "second")
    page.keyboard.type(" alone\n", delay=50)
    expect(page.locator("#result")).to_contain_text("begun for another request")
    assert events(world) == ["opened", "denied", "opened"]

    # The control: once the person has turned to this request, Enter denies it.
    page.locator("#note").click()
    page.keyboard.press("Enter")
    expect(page.locator("#result")).to_contain_text("Denied")
    refusal = client.call("fs__write_file", path=str(world.user_home / "list.txt"), content="second")
    refusal.refused("ESCALATION DENIED:")
    assert "no, leave it alone" in refusal.text


def test_typing_outside_a_field_answers_nothing(world: World, client: Client, page: Page) -> None:
    ask_to_write(world, client, page, "first")
    page.locator("#approve").click()
    expect(page.locator("#result")).to_contain_text("Approved")
    ask_to_write(world, client, page, "second")
    for text, delay in [(" \n", 50), ("all good", 50), ("don't\n", 50), ("was it\n", 50), ("no a d", 900)]:
        page.keyboard.type(text, delay=delay)
        page.wait_for_timeout(1000)
        page.keyboard.press("Escape")
    for correction in ["Backspace", "Control+Backspace", "ArrowLeft"]:
        page.keyboard.press("a")
        page.keyboard.press(correction)
        page.wait_for_timeout(1000)
    assert events(world) == ["opened", "approved", "opened"]

    page.keyboard.press("d")
    expect(page.locator("#result")).to_contain_text("Denied")


def test_what_an_overwrite_loses_is_shown_and_kept_current(world: World, client: Client, page: Page) -> None:
    path = world.user_home / "list.txt"
    path.write_bytes(b"\0" * 9)
    ask_to_write(world, client, page, "first")
    expect(page.locator("#request-lines .warning").last).to_contain_text("(9 bytes) is replaced")
    path.write_bytes(b"caf\xe9\n")
    expect(page.locator("#request-lines .removed")).to_contain_text(r"caf\xe9")
