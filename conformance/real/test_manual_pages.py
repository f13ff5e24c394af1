"""The manual's links resolve, the code names only pages that exist, and the generated pages are current."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support import manual
from support.programs import GATEWAY, REPOSITORY

UPDATE = "conformance/update_reference.py"


def resolves(page: Path, link: str) -> bool:
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in manual.anchors(target))


def check_reference(root: Path) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, str(root / UPDATE), "--check", str(GATEWAY)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.mark.parametrize("page", manual.PAGES, ids=manual.name)
def test_every_link_and_anchor_resolves(page: Path) -> None:
    assert not [link for link in manual.links(page) if not resolves(page, link)]
    assert not resolves(page, "no-such-page.md")
    assert not resolves(page, "#no-such-heading")


def test_every_page_is_linked_from_another() -> None:
    linked = {
        (page.parent / link.partition("#")[0]).resolve()
        for page in manual.PAGES
        for link in manual.links(page)
    }
    assert set(manual.PAGES) - linked <= {REPOSITORY / "README.md"}


def test_comments_name_only_pages_that_exist() -> None:
    command = ["git", "-C", str(REPOSITORY), "grep", "-InE", r"^\s*(//|#).*docs/.*\.md"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    named = [(line, page) for line in lines for page in re.findall(r"(?<![\w/])docs/[\w/-]+\.md", line)]
    assert named
    assert not [line for line, page in named if not (REPOSITORY / page).exists()]


def test_the_generated_reference_is_current() -> None:
    done = check_reference(REPOSITORY)
    advice = f"Run `cargo build && schemas/update && {UPDATE} target/debug/ic-gateway`."
    assert done.returncode == 0, f"{done.stdout}{done.stderr}{advice}"


@pytest.mark.parametrize(
    ("file", "name"),
    [("docs/reference/commands.md", "--max-cost"), ("schemas/config.schema.json", "keepDays")],
)
def test_a_renamed_flag_or_key_makes_the_reference_stale(tmp_path: Path, file: str, name: str) -> None:
    for folder in ("docs/reference", "schemas"):
        shutil.copytree(REPOSITORY / folder, tmp_path / folder)
    (tmp_path / UPDATE).parent.mkdir()
    shutil.copy(REPOSITORY / UPDATE, tmp_path / UPDATE)
    (tmp_path / file).write_text((tmp_path / file).read_text().replace(name, f"{name}Renamed"))
    done = check_reference(tmp_path)
    assert done.returncode == 1
    assert f"{name}Renamed" in done.stdout, done.stderr
