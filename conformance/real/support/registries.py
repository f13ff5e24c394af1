"""npm, PyPI, Cargo and apt registries on loopback. They share no code with the gateway."""

import base64
import contextlib
import hashlib
import io
import json
import ssl
import subprocess
import tarfile
import threading
import zipfile
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from support.programs import on_path

OLD = timedelta(days=30)
FRESH = timedelta(hours=1)
TOKEN = "made-up-registry-token"
JSON = "application/json"


class Site:
    """One origin. It serves `pages` by path, and notes each request as `METHOD /path`."""

    def __init__(self, url: str) -> None:
        self.url = url
        self.pages: dict[str, tuple[str, bytes]] = {}
        self.requests: list[str] = []
        self.posted: list[bytes] = []

    def put(self, path: str, body: bytes | str, content_type: str = "application/octet-stream") -> str:
        self.pages[path] = (content_type, body.encode() if isinstance(body, str) else body)
        return self.url + path

    def document(self, path: str, default: dict[str, Any]) -> dict[str, Any]:
        return dict(json.loads(self.pages[path][1])) if path in self.pages else default


class Server(ThreadingHTTPServer):
    request_queue_size = 128


@contextlib.contextmanager
def serve_site(
    certificate: tuple[Path, Path] | None = None, private: bool = False, host: str = "127.0.0.1"
) -> Iterator[Site]:
    """A `private` site requires TOKEN: alone, as a bearer token, or as the password of the user `me`."""
    logins = [TOKEN, f"Bearer {TOKEN}", "Basic " + base64.b64encode(f"me:{TOKEN}".encode()).decode()]

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_GET(self) -> None:
            site.requests.append(f"{self.command} {self.path}")
            if sent := self.rfile.read(int(self.headers.get("Content-Length", 0))):
                site.posted.append(sent)
            page = site.pages.get(unquote(self.path).split("?")[0])
            status = 401 if private and self.headers["Authorization"] not in logins else 200 if page else 404
            content_type, body = page if page and status == 200 else ("text/plain", b"")
            self.send_response(status)
            self.send_header("Content-Type", content_type)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else body)

        def log_message(self, *_: object, **__: object) -> None:
            pass

        do_HEAD = do_POST = do_PUT = do_GET

    with Server((host, 0), Handler) as server:
        site = Site(f"{'https' if certificate else 'http'}://{host}:{server.server_port}")
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*certificate)
            server.socket = context.wrap_socket(server.socket, True, do_handshake_on_connect=False)
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield site
        finally:
            server.shutdown()


def make_certificate(folder: Path) -> tuple[Path, Path]:
    """A certificate for 127.0.0.1 that is its own root, and its key."""
    certificate, key = folder / "registry-cert.pem", folder / "registry-key.pem"
    request = "req -x509 -days 9 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=registry"
    extensions = "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
    files = ["-keyout", str(key), "-out", str(certificate)]
    command = [on_path("openssl"), *request.split(), *extensions.split(), *files]
    subprocess.run(command, check=True, capture_output=True)
    return certificate, key


def ago(age: timedelta) -> str:
    return (datetime.now(UTC) - age).strftime("%Y-%m-%dT%H:%M:%SZ")


def tarball(folder: str, files: Mapping[str, str]) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz", format=tarfile.GNU_FORMAT) as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(f"{folder}/{name}")
            member.size = len(text.encode())
            archive.addfile(member, io.BytesIO(text.encode()))
    return packed.getvalue()


def publish_npm(
    index: Site,
    name: str,
    version: str,
    age: timedelta,
    files: Mapping[str, str] | None = None,
    store: Site | None = None,
    **fields: Any,
) -> None:
    """`store` is the site of its tarball, if that is another. `fields` go into its manifest."""
    manifest = {"name": name, "version": version, **fields}
    content = tarball("package", {"package.json": json.dumps(manifest), **(files or {})})
    dist = {
        "tarball": (store or index).put(f"/npm/{name}/-/{name.split('/')[-1]}-{version}.tgz", content),
        "shasum": hashlib.sha1(content).hexdigest(),
        "integrity": "sha512-" + base64.b64encode(hashlib.sha512(content).digest()).decode(),
    }
    page = index.document(f"/npm/{name}", {"name": name, "versions": {}, "time": {}})
    page["versions"][version], page["time"][version] = {**manifest, "dist": dist}, ago(age)
    index.put(f"/npm/{name}", json.dumps({**page, "dist-tags": {"latest": version}}), JSON)


def publish_wheel(
    index: Site, store: Site, name: str, version: str, age: timedelta, module: str = "", scripts: str = ""
) -> None:
    """The wheel has `demo.py`, which holds `module`."""
    stem, packed = f"{name.replace('-', '_')}-{version}", io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr("demo.py", module)
        for part, text in {
            "METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
            "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            "entry_points.txt": f"[console_scripts]\n{scripts}\n",
            "RECORD": "",
        }.items():
            archive.writestr(f"{stem}.dist-info/{part}", text)
    wheel, content = f"{stem}-py3-none-any.whl", packed.getvalue()
    page = index.document(f"/simple/{name}/", {"meta": {"api-version": "1.1"}, "name": name, "files": []})
    page["versions"] = [*page.get("versions", []), version]
    page["files"].append(
        {
            "filename": wheel,
            "url": store.put(f"/files/{wheel}", content),
            "hashes": {"sha256": hashlib.sha256(content).hexdigest()},
            "size": len(content),
            "upload-time": ago(age),
        }
    )
    index.put(f"/simple/{name}/", json.dumps(page), "application/vnd.pypi.simple.v1+json")


def publish_crate(index: Site, store: Site, name: str, version: str, age: timedelta) -> None:
    """`name` needs four letters or more, because Cargo's index keeps shorter names elsewhere."""
    manifest = f'[package]\nname = "{name}"\nversion = "{version}"\nedition = "2021"\n'
    content = tarball(f"{name}-{version}", {"Cargo.toml": manifest, "src/lib.rs": ""})
    store.put(f"/crates/{name}/{version}/download", content)
    index.put("/cargo/config.json", json.dumps({"dl": f"{store.url}/crates"}), JSON)
    release = {"name": name, "vers": version, "deps": [], "features": {}, "yanked": False}
    line = json.dumps({**release, "cksum": hashlib.sha256(content).hexdigest(), "pubtime": ago(age)})
    path = f"/cargo/{name[:2]}/{name[2:4]}/{name}"
    index.put(path, index.pages.get(path, ("", b""))[1] + line.encode() + b"\n")


def publish_debs(index: Site, folder: Path, *names: str) -> None:
    """Makes the suite `stable`, with version 1.0 of each named package."""
    listing = ""
    for name in names:
        control = (
            f"Package: {name}\nVersion: 1.0\nArchitecture: all\nMaintainer: none\nDescription: made up\n"
        )
        (folder / name / "DEBIAN").mkdir(parents=True, mode=0o755)
        (folder / name / "DEBIAN/control").write_text(control)
        subprocess.run([on_path("dpkg-deb"), "--build", folder / name], check=True, capture_output=True)
        content, path = (folder / f"{name}.deb").read_bytes(), f"pool/main/{name}_1.0_all.deb"
        index.put(f"/debian/{path}", content)
        listing += f"{control}Filename: {path}\nSize: {len(content)}\n"
        listing += f"SHA256: {hashlib.sha256(content).hexdigest()}\n\n"
    packages = "main/binary-amd64/Packages"
    index.put(f"/debian/dists/stable/{packages}", listing)
    release = "Suite: stable\nDate: Mon, 01 Jan 2024 00:00:00 UTC\nArchitectures: amd64\nComponents: main\n"
    sums = f"SHA256:\n {hashlib.sha256(listing.encode()).hexdigest()} {len(listing)} {packages}\n"
    index.put("/debian/dists/stable/Release", release + sums)
