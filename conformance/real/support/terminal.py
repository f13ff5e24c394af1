"""A program in a real pseudo-terminal, and the screen that a person would see."""

import contextlib
import os
import pty
import select
import subprocess
import termios
import time
from collections.abc import Iterator, Sequence

import pyte

from support.world import DEADLINE_SECONDS, World

ROWS, COLUMNS = 40, 120


class Terminal:
    def __init__(self, descriptor: int, process: subprocess.Popen[bytes]) -> None:
        self.process = process
        self.output = b""
        self._descriptor = descriptor
        self._screen = pyte.Screen(COLUMNS, ROWS)
        self._stream = pyte.ByteStream(self._screen)

    def text(self) -> str:
        return "\n".join(row.rstrip() for row in self._screen.display)

    def press(self, keys: str) -> None:
        os.write(self._descriptor, keys.encode())

    def wait_for(self, text: str) -> None:
        deadline = time.monotonic() + DEADLINE_SECONDS
        while text not in self.text():
            assert time.monotonic() < deadline, f"`{text}` is not in:\n{self.text()}"
            if select.select([self._descriptor], [], [], 0.1)[0]:
                chunk = os.read(self._descriptor, 1 << 16)
                self.output += chunk
                self._stream.feed(chunk)


@contextlib.contextmanager
def in_terminal(world: World, command: Sequence[str]) -> Iterator[Terminal]:
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(ours, (ROWS, COLUMNS))
    env = {"PATH": "/usr/bin:/bin", "HOME": str(world.user_home), "TERM": "xterm-256color"}
    launch = ["setsid", "--ctty", *command]
    with subprocess.Popen(launch, env=env, stdin=theirs, stdout=theirs, stderr=theirs) as process:
        os.close(theirs)
        try:
            yield Terminal(ours, process)
        finally:
            process.kill()
            os.close(ours)
