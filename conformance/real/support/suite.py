"""What the official conformance suite requires of each revision."""

import itertools

from support.programs import SUITE_PACKAGE


def scored_scenarios(revision: str, side: str) -> list[str]:
    """`side` is `client` or `server`."""
    lines = (SUITE_PACKAGE / f"requirements/{revision}.yaml").read_text().splitlines()
    listed = itertools.takewhile(lambda line: not line[:1].isalpha(), lines[lines.index(f"{side}:") + 1 :])
    names = [line.removeprefix("  - ") for line in listed if line.startswith("  - ")]
    assert names, f"the suite lists no {side} scenario for {revision}"
    return names
