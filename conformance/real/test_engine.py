"""The private engine and its images are what the other checks take them for."""

import socket

from support import images
from support.engine import BASE, DOCKER, Engine


def test_the_images_run_their_programs_as_any_user(engine: Engine) -> None:
    programs = "node npm python pip uv claude goose codex"
    script = f"for program in {programs}; do $program --version >/dev/null && echo $program; done"
    run = ["run", "--rm", "--init", "--network=none", "--user=1000", "--env=HOME=/tmp"]
    assert engine.docker(*run, images.agents(engine), "sh", "-c", script).split() == programs.split()


def test_only_the_host_network_reaches_a_listener_beside_the_engine(engine: Engine) -> None:
    with engine.network(), socket.create_server(("127.0.0.1", 0)) as listener:
        dial = [BASE, "bash", "-c", f": </dev/tcp/127.0.0.1/{listener.getsockname()[1]}"]
        engine.docker("run", "--rm", "--network=host", *dial)
        assert "refused" in engine.run(DOCKER, "run", "--rm", "--network=none", *dial).stderr
