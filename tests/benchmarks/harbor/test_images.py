"""A task's image: pulled once from a registry on loopback, built clean, and removed again."""

import gzip
import hashlib
import io
import json
import socket
import tarfile
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from sealrun.benchmarks.harbor.images import Source, TaskImages
from sealrun.core.stop import NEVER
from sealrun.sandbox.docker.running import reaper
from sealrun.sandbox.images import inventory

pytestmark = pytest.mark.docker

KIND = "application/vnd.docker"
MANIFEST = f"{KIND}.distribution.manifest.v2+json"


@pytest.fixture
def registry(engine):
    """Serves one tiny image, as `tiny:1`. Yields its address and the paths that were asked for."""
    layer, blobs, asked = io.BytesIO(), {}, []
    with tarfile.open(fileobj=layer, mode="w") as archive:
        archive.addfile(tarfile.TarInfo(uuid.uuid4().hex))

    def stored(kind, content):
        blobs[digest := f"sha256:{hashlib.sha256(content).hexdigest()}"] = content
        return {"mediaType": kind, "size": len(content), "digest": digest}

    rootfs = {"type": "layers", "diff_ids": [stored("", layer.getvalue())["digest"]]}
    config = {"architecture": engine.api.version()["Arch"], "os": "linux", "rootfs": rootfs}
    manifest = {
        "schemaVersion": 2,
        "mediaType": MANIFEST,
        "config": stored(f"{KIND}.container.image.v1+json", json.dumps(config).encode()),
        "layers": [stored(f"{KIND}.image.rootfs.diff.tar.gzip", gzip.compress(layer.getvalue()))],
    }
    blobs |= {"": b"{}", "1": blobs[stored(MANIFEST, json.dumps(manifest).encode())["digest"]]}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            content = blobs.get(self.path.rpartition("/")[2])
            self.send_response_only(200 if content else 404)
            self.send_header("Content-Type", MANIFEST)
            self.send_header("Content-Length", str(len(content or b"")))
            self.end_headers()
            self.wfile.write(content if content and self.command == "GET" else b"")

        do_HEAD = do_GET

        def handle(self):
            if self.request.recv(1, socket.MSG_PEEK) != b"\x16":  # TLS is tried first.
                super().handle()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield f"127.0.0.1:{server.server_port}", asked
        server.shutdown()


def test_an_image_is_pulled_once_and_only_what_was_pulled_is_removed(
    registry, backend, monkeypatch
):
    own = f"sealrun-test-{uuid.uuid4().hex}"  # So that other tests' images are left alone.
    monkeypatch.setattr(inventory, "PULLED", own)
    monkeypatch.setattr(inventory, "TASK_IMAGES", f"{own}-built")
    monkeypatch.setattr(reaper, "left_snapshots", lambda engine: [])
    address, asked = registry
    name, replacement = f"{address}/tiny:1", {"127.0.0.1:9": address}
    for _ in range(2):
        image = TaskImages(backend, replacement).get(Source("127.0.0.1:9/tiny:1", "t", 60), NEVER)
        assert image.tag == name
    assert sum("/blobs/" in path for path in asked) == 2
    missing = TaskImages(backend, {}).get(Source(f"{address}/tiny:2", "t", 60), NEVER)
    assert "--replace-image" in missing.reason
    backend.engine.api.tag(name, f"{own}-users", "1")
    assert backend.images.prune(dry_run=True) == [name] and backend.images.find(name)
    assert backend.images.prune() == [name]
    assert not backend.images.find(name) and backend.images.find(f"{own}-users:1")
    backend.engine.api.remove_image(f"{own}-users:1")
