"""Finds the final answer in a reply, which may be a whole explanation or the bare answer."""

import re
from fractions import Fraction

_BOX = re.compile(r"\\(?:boxed|fbox)\s*\{")
_BRACE = re.compile(r"\\.|[{}]", re.DOTALL)
_MARKER = re.compile(r"\banswer[*_]{0,2}(?: is\b[*_]{0,2}[:：]?| ?[:：])", re.IGNORECASE)
_HASHES = re.compile(r"####[ \t]*([-$]{0,2}[\d.,]+)[ \t\r]*$", re.MULTILINE)
_BOLD = re.compile(r"\*\*([^*\n]{1,200})\*\*")
_NUMBER = re.compile(
    r"(?P<minus>(?<![\w)])-[$€£]?)?"  # Not the hyphen of 10-12.
    r"(?P<value>(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?|(?<![\w.])\.\d+)"
    r"(?:/(?P<denominator>[1-9]\d*))?"
)
_LATEX_FRACTION = re.compile(r"\\[dt]?frac\{(\d+)\}\{(\d+)\}")
_MAX_DIGITS = 1000


def boxes(text: str) -> list[str]:
    """The contents of each outermost, closed `\\boxed{...}`."""
    found = []
    position = 0
    while opening := _BOX.search(text, position):
        depth = 1
        for brace in _BRACE.finditer(text, opening.end()):
            depth += {"{": 1, "}": -1}.get(brace[0], 0)
            if depth == 0:
                found.append(text[opening.end() : brace.start()].strip())
                position = brace.end()
                break
        else:
            break
    return found


def marked_answer(text: str) -> str | None:
    """The line that follows the last "Answer:" or "the answer is"."""
    *before, after = _MARKER.split(text)
    line = after.lstrip("*_ \t\r\n").partition("\n")[0].strip("*_ \t\r")
    return line if before and line else None


def bold_answer(text: str) -> str | None:
    """The last bold span with a digit, in the last line that has one."""
    line = next((line for line in reversed(text.splitlines()) if re.search(r"\d", line)), "")
    spans: list[str] = [
        span
        for span in _BOLD.findall(line)
        if re.search(r"\d", span) and not span.endswith(":") and not span.startswith("Step")
    ]
    return spans[-1] if spans else None


def numbers(text: str) -> list[str]:
    """Each number, without currency sign or thousands separators."""
    text = text.replace("−", "-").replace("\\$", "$").replace("{,}", ",").replace(",\\!", ",")
    text = _LATEX_FRACTION.sub(r"\1/\2", text.replace("\\,", ""))
    return [
        ("-" if match["minus"] else "")
        + match["value"].replace(",", "")
        + (f"/{match['denominator']}" if match["denominator"] else "")
        for match in _NUMBER.finditer(text)
        if len(match[0]) <= _MAX_DIGITS
    ]


def final_number(text: str) -> str | None:
    """The number after `####`, in a box, after "answer is" or in bold; else the last one."""
    stated = [*_HASHES.findall(text)[-1:], *boxes(text)[-1:]]
    if marked := marked_answer(text):
        stated.append(bold_answer(marked) or marked)
    for span in (*stated, bold_answer(text) or ""):
        if found := numbers(span.rpartition("=")[2]):
            return found[0]
    return next(reversed(numbers(text)), None)


def same_number(first: str, second: str) -> bool:
    """Compares two results of `numbers`."""

    def value(number: str) -> Fraction:
        numerator, _, denominator = number.partition("/")
        return Fraction(numerator) / int(denominator or 1)

    return abs(value(first) - value(second)) <= Fraction(1, 10**6)
