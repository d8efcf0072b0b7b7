"""Other ways to reach an engine, all on this machine."""

import json
import re
import socket
import threading
from contextlib import contextmanager, suppress


@contextmanager
def relayed_engine(engine, address=None, rewrite=lambda data: data):
    """Yields a DOCKER_HOST that leads to `engine`: TCP on loopback, or a unix socket at `address`.

    Like some TLS proxies, it passes on no half-close.
    """
    if address:
        listener = socket.create_server(str(address), family=socket.AF_UNIX)
    else:
        listener = socket.create_server(("127.0.0.1", 0))

    def pump(source, target, change):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                target.sendall(change(data))
        for end in (source, target):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def accept():
        with suppress(OSError):
            while True:
                client, _ = listener.accept()
                upstream = socket.socket(socket.AF_UNIX)
                upstream.connect(re.sub(r"^.*unix://", "", engine.url))
                for way in ((client, upstream, rewrite), (upstream, client, lambda data: data)):
                    threading.Thread(target=pump, args=way, daemon=True).start()

    with listener:
        threading.Thread(target=accept, daemon=True).start()
        yield f"unix://{address}" if address else f"tcp://127.0.0.1:{listener.getsockname()[1]}"


def swap_path(seen, unseen):
    """A rewrite under which the engine mounts another folder, as an engine in a VM does."""
    assert len(str(seen)) == len(str(unseen))
    old, new = (json.dumps(str(path)).encode() for path in (seen, unseen))
    return lambda data: data.replace(old, new)
