"""Picks out the LaTeX to compare, from a reply and from a worked solution."""

import re

from sealrun_eval.extract import bold_answer, boxes, final_number, marked_answer, numbers

_BETWEEN_PARTS = re.compile(r"\}(?:[\s$,]|\\[()]|\band\b|\bor\b){1,20}\\boxed")
_DELIMITED = re.compile(r"(?<!\\)\$([^$]+)\$|\\[(\[](.{1,500}?)\\[)\]]", re.DOTALL)
_WORD = re.compile(r"(?<![\\{a-zA-Z])(?!sqrt|arc)(?:[a-zA-Z]{4,}|is|so|are|get|the|The)\b")
_SEVERAL_ACCEPTED = re.compile(r"\b(?:accepted|either|both|or)\b", re.IGNORECASE)


def _boxed_answer(text: str) -> str | None:
    """The last box; for "box and box", both as a list."""
    found = boxes(text)
    parts = found[-1:]
    end = text.rfind(found[-1] + "}") if found else -1
    for earlier in reversed(found[-9:-1]):
        start = text.rfind(earlier + "}", 0, max(end, 0))
        if start < 0 or not _BETWEEN_PARTS.fullmatch(text, start + len(earlier), end - 1):
            break
        parts.insert(0, earlier)
        end = start
    return ", ".join(dict.fromkeys(parts)) or None


def math_answer(reply: str) -> str | None:
    """A box, else a stated or bare expression, else the last formula or number."""
    if boxes(reply):
        return _boxed_answer(reply)
    marked = marked_answer(reply)
    if not marked and (bold := bold_answer(reply)) and not re.search(r"[\w)]\*\*[\w(]", reply):
        marked = bold
    text = (marked or reply).strip().removesuffix(".")
    if formulas := list(_DELIMITED.finditer(text)):
        if len(formulas) > 1 and not re.sub(r"and|or|[\s,]", "", _DELIMITED.sub("", text)):
            return ", ".join(formula[1] or formula[2] for formula in formulas)
        if not numbers(text[formulas[-1].end() :]):
            return (formulas[-1][1] or formulas[-1][2]).strip() or None
    elif "\n" not in text and ("\\" in text or " " not in text or not _WORD.search(text)):
        return re.sub(r"(?<![\\{a-z])pi\b", r"\\pi", text.replace("**", "^")) or None
    return final_number(reply)


def math_golds(solution: str) -> tuple[str, ...]:
    """The last box, as officially; also the whole list where its parts are boxed one by one."""
    found = boxes(solution)
    if not found:
        return tuple(filter(None, [math_answer(solution)]))
    return tuple(filter(None, dict.fromkeys([_boxed_answer(solution), found[-1]])))


def aime_golds(solution: str) -> tuple[str, ...]:
    several = numbers(solution) if _SEVERAL_ACCEPTED.search(solution) else []
    return tuple(boxes(solution) or several or math_golds(solution))
