"""events.jsonl: what happened in an attempt besides its model calls."""

import time
from pathlib import Path

from sealrun.store.files import append_line

EVENTS_FILE = "events.jsonl"


class EventLog:
    def __init__(self, folder: Path) -> None:
        self._path = folder / EVENTS_FILE

    def add(self, event: str, **fields: object) -> None:
        append_line(self._path, {"time": round(time.time(), 3), "event": event, **fields})
