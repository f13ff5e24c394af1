"""The code blocks, code spans and links of README.md and docs/."""

import re
import shlex
import textwrap
from dataclasses import dataclass
from pathlib import Path

from support.programs import REPOSITORY

PAGES = sorted([*REPOSITORY.glob("*.md"), *REPOSITORY.glob("docs/**/*.md")])
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)


@dataclass(frozen=True)
class Block:
    page: str
    line: int
    language: str
    text: str
    # The file name in a "Save this as `NAME`:" just above the block.
    saved_as: str | None

    def __str__(self) -> str:
        return f"{self.page}:{self.line}"

    def is_transcript(self) -> bool:
        return self.text.startswith("$ ")

    def commands(self) -> list[str]:
        """Each command of a script or a transcript, without its comment."""
        lines = self.text.replace("\\\n", " ").splitlines()
        if self.is_transcript():
            lines = [line.removeprefix("$ ") for line in lines if line.startswith("$ ")]
        commands, pending = [], ""
        for line in lines:
            pending += re.sub(r"(^|\s+)# .*", "", line) + "\n"
            try:
                if shlex.split(pending):
                    commands.append(pending.strip())
            except ValueError:
                continue  # A quotation goes on in the next line.
            pending = ""
        assert not pending, f"{self}: a quotation is not closed"
        return commands


def name(page: Path) -> str:
    return str(page.relative_to(REPOSITORY))


def blocks() -> list[Block]:
    found = []
    for page in PAGES:
        text = page.read_text()
        for match in FENCE.finditer(text):
            line = text.count("\n", 0, match.start()) + 1
            named = re.search(r"Save this as `(\S+)`:\s+\Z", text[: match.start()])
            found.append(Block(name(page), line, match[1], textwrap.dedent(match[2]), named and named[1]))
    return found


def spans() -> list[tuple[str, str]]:
    """Each piece of inline code, with its page."""
    return [
        (name(page), " ".join(span.replace("\\|", "|").split()))
        for page in PAGES
        for span in re.findall(r"`([^`]+)`", FENCE.sub("", page.read_text()))
    ]


def links(page: Path) -> list[str]:
    """The target of each link and image that stays inside the repository."""
    return re.findall(r"\]\((?!https?:)([^)\s]+)\)", FENCE.sub("", page.read_text()))


def anchors(page: Path) -> list[str]:
    """The anchor that GitHub gives each heading."""
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", page.read_text()), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
