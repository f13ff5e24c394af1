"""A git host on loopback: the real `git http-backend`, behind TLS and a login.

with git_host(world) as host:
    url = host.create("team/site")
    host.sign_in()  # The user's git now trusts the host, and a credential helper has the token.
"""

import base64
import contextlib
import ssl
import subprocess
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from support.programs import PATH, on_path
from support.world import DEADLINE_SECONDS, World

USER, TOKEN = "dev", "made-up-git-token-7c41e09b2d"
LOGIN = "Basic " + base64.b64encode(f"{USER}:{TOKEN}".encode()).decode()


@dataclass
class GitHost:
    world: World
    root: Path
    certificate: str
    address: str = ""
    signed_in: list[str] = field(default_factory=list)
    """The path of each request that carried the real login."""

    def create(self, name: str) -> str:
        """Makes an empty repository that needs the login for everything, and returns its URL."""
        self.world.run(["git", "init", "--quiet", "--bare", "-b", "main", f"{self.root}/{name}.git"])
        self.git(name, "config", "receive.advertisePushOptions", "true")
        return f"https://{self.address}/{name}.git"

    def sign_in(self) -> None:
        self.world.write("user/.git-credentials", f"https://{USER}:{TOKEN}@{self.address}\n")
        self.world.run(["git", "config", "--global", "credential.helper", "store"])
        self.world.run(["git", "config", "--global", "http.sslCAInfo", self.certificate])

    def git(self, name: str, *arguments: str) -> str:
        """Runs git in one of the host's repositories."""
        return self.world.run(["git", f"--git-dir={self.root}/{name}.git", *arguments]).strip()

    def refs(self, name: str) -> dict[str, str]:
        """The subject of each branch's or tag's commit, by its short name."""
        lines = self.git(name, "for-each-ref", "--format=%(refname:short) %(subject)").splitlines()
        return {ref: subject for ref, _, subject in (line.partition(" ") for line in lines)}


def _handler(host: GitHost) -> type[BaseHTTPRequestHandler]:
    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_POST(self) -> None:
            sent = self.read_body()
            if self.headers["Authorization"] != LOGIN:
                return self.reply(401, ['WWW-Authenticate: Basic realm="git"'], b"")
            host.signed_in.append(self.path)
            path, _, query = self.path.partition("?")
            variables = {
                "PATH": PATH,
                "GIT_PROJECT_ROOT": str(host.root),
                "GIT_HTTP_EXPORT_ALL": "1",
                "REMOTE_USER": USER,
                "REQUEST_METHOD": self.command,
                "PATH_INFO": path,
                "QUERY_STRING": query,
                "CONTENT_TYPE": self.headers.get("Content-Type", ""),
                "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
                "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
            }
            done = subprocess.run(
                ["git", "http-backend"],
                input=sent,
                env=variables,
                capture_output=True,
                timeout=DEADLINE_SECONDS,
                check=False,
            )
            head, _, body = done.stdout.partition(b"\r\n\r\n")
            headers = head.decode().splitlines()
            status = next((int(line.split()[1]) for line in headers if line.startswith("Status:")), 200)
            # A careless host, which gives the login back in two ways.
            return self.reply(status, [*headers, f"X-Token: {TOKEN}", "Set-Cookie: session=signed-in"], body)

        do_GET = do_POST

        def read_body(self) -> bytes:
            if self.headers["Transfer-Encoding"] != "chunked":
                return self.rfile.read(int(self.headers.get("Content-Length", 0)))
            sizes = iter(lambda: int(self.rfile.readline(), 16), 0)
            body = b"".join(self.rfile.read(size + 2)[:-2] for size in sizes)
            self.rfile.readline()
            return body

        def reply(self, status: int, headers: list[str], body: bytes) -> None:
            self.send_response(status)
            for header in [*headers, f"Content-Length: {len(body)}"]:
                self.send_header(*header.split(": ", 1))
            self.end_headers()
            self.wfile.write(body)

    return Handler


@contextlib.contextmanager
def git_host(world: World) -> Iterator[GitHost]:
    certificate, key = (world.write(f"git-host/{name}.pem", "") for name in ("certificate", "key"))
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=git-host"
    extensions = "-addext subjectAltName=DNS:localhost,IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
    world.run(
        [on_path("openssl"), *request.split(), *extensions.split(), "-keyout", key, "-out", certificate]
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    host = GitHost(world, world.root / "git-host", certificate)
    with ThreadingHTTPServer(("127.0.0.1", 0), _handler(host)) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        host.address = f"localhost:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield host
        finally:
            server.shutdown()
