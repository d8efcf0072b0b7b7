"""Tells which of the user's files may hold a key, so that no run stores them."""

import base64
import os
import re
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from dotenv import dotenv_values

from sealrun_agents.program import DUMMY_KEY

MIN_KEY_CHARS = 8  # A shorter value would be found where it is no key.
HIDDEN = "***"

_SECRET = r"(?:api)?keys?|token|secrets?|passw(?:or)?ds?|credentials?|auth"
_KEY_VARIABLE = re.compile(rf"(?:^|_)(?:{_SECRET}|pass|pat)(?:_|$)|PASSWORD", re.I)
_KEY_FILE = re.compile(
    r"\..*|.*\.(?:env|pem|key|p12|pfx|jks|keystore|ppk|kdbx|gpg)(?:\.(?:bak|old|local|txt)|~)?"
    r"|_?(?:env|dotenv|envrc|netrc|npmrc|pypirc|kubeconfig)(?:\.(?:local|dev|prod\w*|bak|txt))?"
    r"|id_(?:rsa|dsa|ecdsa|ed25519)\w*"
    rf"|(?:.*[._-])?(?:{_SECRET})(?:\.(?:txt|json|ya?ml|toml|ini|cfg|conf|csv))?",
    re.I | re.S,
)
# These words mark a file of data wherever they stand in its path.
_AMONG_SECRETS = re.compile(r"(?:^|[/._-])(?:secrets?|credentials?|passwords?)(?:[/._-]|$)", re.I)
_DATA = ("", ".txt", ".json", ".yaml", ".yml", ".toml", ".ini", ".cfg", ".conf", ".csv", ".xml")
_KEY_STARTS = b"sk- xai- gsk_ hf_ gh[pousr]_ github_pat_ glpat- xox[abps]- AIza AKIA"
# Each begins with fixed text, which keeps the search of a large file quick.
_KEY_SHAPES = [
    re.compile(pattern)
    for pattern in (
        rb"(-----BEGIN [A-Z ]{0,20}PRIVATE KEY[^-]{0,9}-----[\s\\n]+[\w+/=\s\\:,]{20,})",
        *(
            rb"(%b(?<![\w-]%b)(?=[\w-]{0,200}\d)[\w-]{16,})" % (start, start)
            for start in _KEY_STARTS.split()
        ),
        rb"://[\w.%+-]{0,100}:([\w.%+~!*=-]{8,200})@",
        rb"Bearer ((?=[\w.-]{0,200}\d)[\w.-]{20,})",
    )
]
# In lower case: a long run of letters and digits that is given to a name such as API_KEY.
_ASSIGNED = [
    re.compile(
        word + rb"""\\?["']?[ \t]{0,9}[:=][ \t]{0,9}\\?["']?"""
        rb"((?=[\w+/-]{0,200}?\d[a-z]{1,9}\d)[\w+/-]{16,200}=*)(?![\w+/.(\[-])"
    )
    for word in (b"key", b"token", b"secret", b"password")
]
# A password is shorter than a key, and has other signs.
_PASSWORD = (
    rb"""password["']?[ \t]{0,9}[:=][ \t]{0,9}%b([\w!@#%%^&*+/=?~-]{8,200})(?:["']|[ \t\r]{0,9}$)"""
)
_NO_PLACEHOLDER = rb"""(?![^\s"']{0,200}passw)"""  # As in your-password, or a variable's name.
# In code, a bare word with no digit is the name of a variable.
_ASSIGNED += [
    re.compile(_PASSWORD % start, re.M)
    for start in (rb"""["']?(?=[^\s"']{0,200}\d)""", rb"""["']""" + _NO_PLACEHOLDER)
]
_ASSIGNED_IN_DATA = [*_ASSIGNED, re.compile(_PASSWORD % _NO_PLACEHOLDER, re.M)]


def is_key_file(name: str) -> bool:
    """By its path inside the agent's folder."""
    is_among_secrets = is_data(name) and _AMONG_SECRETS.search(name)
    return bool(_KEY_FILE.fullmatch(Path(name).name) or is_among_secrets)


def is_data(name: str) -> bool:
    return Path(name).suffix.lower() in _DATA


class KnownKeys:
    """The values in the environment and in these folders' .env files, and the usual shapes."""

    def __init__(self, variables: Collection[str | None], folders: Iterable[Path]) -> None:
        """`variables` hold keys whatever their names."""
        sources: list[Mapping[str, str | None]] = [os.environ]
        for path in (path for folder in folders for path in folder.glob(".env*")):
            with suppress(OSError, ValueError):
                if path.is_file() and not path.name.endswith(
                    ("rc", "example", "sample", "template")
                ):
                    sources.append(dotenv_values(path, encoding="utf-8-sig"))
        self._forms = set()
        for name, given in (item for source in sources for item in source.items()):
            value = (given or "").strip()
            is_plain = value.isdigit() or "://" in value or os.path.exists(value)
            is_key = name in variables or (_KEY_VARIABLE.search(name) and not is_plain)
            if is_key and len(value) >= MIN_KEY_CHARS and value != DUMMY_KEY:
                raw = os.fsencode(value)
                self._forms |= {raw, quote(raw, safe="").encode()}
                self._forms.add(base64.b64encode(raw[: len(raw) // 3 * 3]))

    def first_in(self, content: bytes, *, in_data: bool = False) -> bytes | None:
        content = content.replace(b"\0", b"")  # As UTF-16 has between letters.
        if known := next((form for form in self._forms if form in content), None):
            return known
        assigned = _ASSIGNED_IN_DATA if in_data else _ASSIGNED
        for patterns, text in ((_KEY_SHAPES, content), (assigned, content.lower())):
            if found := next(filter(None, (each.search(text) for each in patterns)), None):
                return content[found.start(1) : found.end(1)]
        return None

    def hidden_in(self, value: object, name: str = "") -> object:
        """JSON, with stars for the keys in its texts."""
        if isinstance(value, dict):
            return {key: self.hidden_in(each, str(key)) for key, each in value.items()}
        if isinstance(value, list | tuple):
            return [self.hidden_in(each) for each in value]
        while isinstance(value, str) and (
            key := self.first_in(os.fsencode(f"{name}={value}"), in_data=True)
        ):
            if (hidden := value.replace(os.fsdecode(key), HIDDEN)) == value:
                return HIDDEN
            value = hidden
        return value
