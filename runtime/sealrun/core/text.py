"""Keeps untrusted text harmless in terminals, records and file names."""

import hashlib
import json
import re

from sealrun.core.rounding import rounded

_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_sorted_json = json.JSONEncoder(sort_keys=True).encode


def printable(text: str, limit: int | None = None) -> str:
    """Spells out control characters, and cuts to `limit` characters."""
    if limit is not None and len(text) > limit:
        text = text[: limit - 3] + "..."
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)


def dollars(amount: float) -> str:
    places = 2 if amount >= 1 or not amount else 4 if amount > 1e-3 else 6
    return "$" + rounded(amount, f",.{places}f", apart_from=[0])


def digest(value: object) -> str:
    return hashlib.sha256(_sorted_json(value).encode()).hexdigest()


def folder_name(name: str) -> str:
    """The name itself if it is safe as one part of a path, else a unique stand-in."""
    if re.fullmatch(r"\w[\w.-]{0,99}", name, re.ASCII):
        return name
    readable = re.sub(r"[^\w.-]", "_", name, flags=re.ASCII)[:80].lstrip(".-")
    return f"{readable}-{digest(name)[:8]}".lstrip("-")


def split_epoch(name: str) -> tuple[str, int | None]:
    """`NAME#2` is the second epoch. Tables show it with a space, which may be copied too."""
    found = re.fullmatch(r"(.+?) ?#([0-9]{1,9})", name)
    return (found[1], int(found[2])) if found else (name, None)


def split_ids(text: str) -> list[str]:
    """With commas between them, or one to a line."""
    ids = (id.strip() for id in re.split("[,\r\n]", text.lstrip("\ufeff")))
    return [id for id in ids if id]
