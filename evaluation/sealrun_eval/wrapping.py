"""Takes an answer out of its Markdown, LaTeX, quotes and typography."""

import re
import unicodedata
from collections.abc import Iterator

MAX_LAYERS = 12

_BOX_OR_BRACE = re.compile(
    r"\\(?:boxed|fbox|framebox)(?![a-zA-Z])\s*+(?:(?P<box>\{)"
    r"|(?P<bare>(?=-?\d|\\[a-z]|[a-zA-Z](?:\$|$))(?:[^\s$\\.,]|[.,]\d|\\(?![)\]]))++))|\\.|[{}]"
)
_PLACEHOLDER = re.compile(
    r"(?i)(?:[\s.…?<>{}_]|\\(?:[lc]?dots|text|[ ,;])|your|final|answer|here)*+"
)
_TEXT_COMMAND = re.compile(
    r"\\(?:text(?:bf|it|rm|tt|sf|normal)?|math(?:bf|rm|it|sf|tt)|mbox|emph|underline"
    r"|boldsymbol|(?:text)?color\{\w+\})\s*\{([^{}]*)\}"
)
_LATEX_SPACE = re.compile(r"\\[ ,;:]|\\q?quad\b")
_LATEX_ESCAPE = re.compile(r"\\([%$&#_*])|\{(,)\}|\\!")
_LAYERS = [
    re.compile(pattern, re.DOTALL)
    for pattern in (
        r"(?P<mark>\*{1,3}+)(?P<inside>(?:(?!(?P=mark)).)+)(?P=mark)",
        r"(?P<mark>_{1,2}+)(?![a-z]+__$)(?P<inside>[^_]+)(?P=mark)",  # But not __init__.
        r"```[\w+-]*+[ \t]*\n(?P<inside>[^`]+)```",
        r"(?P<mark>`{1,3}+)(?P<inside>[^`]+)(?P=mark)",
        r"<(?P<mark>b|i|em|strong|code|p|u)>(?P<inside>[^<]+)</(?P=mark)>",
        r"(?:#{1,6}|>|•) +(?P<inside>[^\W\d][^\n]*|\*\*[^\n]+)",
        r"(?P<mark>\${1,2}+)(?P<inside>(?:\\.|[^$\\])++)(?P=mark)",
        r"\\[(\[](?P<inside>(?:\\[^()\[\]]|[^\\])++)\\[)\]]",
        r"\((?P<inside>[A-Za-z])\)",
        r"\[(?P<inside>[A-Za-z][A-Za-z ]*)\]",
        r'"(?P<inside>[^"]+)"',
        r"'(?P<inside>[^']+)'",
        r"[«「](?P<inside>[^«「]+)[»」]",
    )
]
_NOT_ASCII = re.compile(r"[^\x00-\x7f]")
_PLAIN = {
    **dict.fromkeys("‘’‚‛ʼ′", "'"),
    **dict.fromkeys("“”„‟″", '"'),
    **dict.fromkeys("‐‑‒–—―−", "-"),
    **dict.fromkeys("\u00ad\u200b\u2060\ufeff", ""),
    "⁄": "/",
    "。": ".",
}


def plain_typography(text: str) -> str:
    """Quotes, dashes, spaces and wide letters as a keyboard types them. 10² does not become 102."""
    if text.isascii():
        return text
    return unicodedata.normalize("NFC", _NOT_ASCII.sub(_plain_character, text))


def _plain_character(match: re.Match[str]) -> str:
    character = match[0]
    if unicodedata.decomposition(character).startswith(("<super>", "<sub>", "<fraction>")):
        return character
    plain = _PLAIN.get(character, unicodedata.normalize("NFKC", character))
    return _PLAIN.get(plain, plain)


def plain_latex(text: str) -> str:
    """Without the commands that only choose a font or a space."""
    if "\\" not in text and "{" not in text:
        return text
    for _ in range(3):
        text = _TEXT_COMMAND.sub(r"\1", text)
    return _LATEX_ESCAPE.sub(r"\1\2", _LATEX_SPACE.sub(" ", text))


def find_boxes(text: str) -> Iterator[tuple[int, int, int]]:
    """Where each outermost, closed `\\boxed{...}` or `\\boxed 9` opens, and its content's span.

    One that holds only a placeholder is the command named in prose.
    """
    found: list[tuple[int, int, int]] = []
    opened: list[re.Match[str]] = []
    for mark in _BOX_OR_BRACE.finditer(text):
        if mark["bare"]:
            found.append((mark.start(), mark.start("bare"), mark.end()))
        elif mark["box"] or mark[0] == "{":
            opened.append(mark)
        elif mark[0] == "}" and opened and (opening := opened.pop())["box"]:
            while found and found[-1][0] > opening.start():
                found.pop()
            found.append((opening.start(), opening.end(), mark.start()))
    return (box for box in found if not _PLACEHOLDER.fullmatch(text, *box[1:]))


def boxes(text: str) -> list[str]:
    return [text[start:end].strip() for _, start, end in find_boxes(text)]


def unwrap(text: str) -> str:
    """Without the Markdown, delimiters or quotes around the whole of it, or its full stop."""
    return _peel(plain_latex(_peel(plain_typography(text))))


def _peel(text: str) -> str:
    for _ in range(MAX_LAYERS):
        text = text.strip()
        if text.endswith(".") and text[-2:-1] not in ("", ".") and not text.endswith(r"\right."):
            text = text[:-1].rstrip()
        if text[:1].isalnum():  # Every layer begins with a mark.
            break
        layer = next(filter(None, (pattern.fullmatch(text) for pattern in _LAYERS)), None)
        if not layer:
            break
        text = layer["inside"]
    return text.strip()
