"""Multiple choice: which options a gold names. The whole table shows how its golds are written."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from string import ascii_uppercase

from sealrun.benchmarks.custom.cells import written_list
from sealrun_eval.wrapping import unwrap

FORMS = ("letter", "text", "index0", "index1", "mask")

_WORD = r"(?i:(?:option|choice|answer)[ _:]*)?"
_INDEX = re.compile(r"\(?(\d\d?)\)?")
_WHOLE = re.compile(r"(-?\d+)\.0")
_MARKS = {"1": True, "true": True, "0": False, "false": False}
_BARE_LETTERS = {letter: letter for letter in ascii_uppercase}
_BETWEEN = (r"\s*[|;\n]\s*", r"\s*(?:,\s*and\b|,|\band\b|[&+，、])\s*", r"\s+")
_ALTERNATIVES = r"\s+or\s+"
_ASKS_FOR_SEVERAL = re.compile(
    r"\b(?:select|choose|pick|mark|tick|check|identify|list|name) (?:all|every|each|both|"
    r"(?:the )?(?:two|three|four|[234]))\b|all that apply|\bwhich (?:two|three|four)\b|多选",
    re.IGNORECASE,
)


class Gold:
    def __init__(self, answers: Sequence[str], options: Mapping[str, str]) -> None:
        self.answers = answers  # Several, if the cell is a list.
        self.options = options  # Empty where they are in the question's own text.
        # The letters that it names, in each form that it can be read in.
        self.readings = self._readings(answers)
        if not self.readings and len(answers) == 1:
            self.readings = next(filter(None, map(self._readings, self._splits())), {})

    def _readings(self, golds: Sequence[str]) -> dict[str, tuple[str, ...]]:
        return {form: letters for form in FORMS if (letters := self._letters(form, golds))}

    def are_all_needed(self, question: str) -> bool | None:
        """Of the several options that it names. None where a list may mean either."""
        if len(self.answers) == 1:
            return not re.search(_ALTERNATIVES, self.answers[0])
        return True if "mask" in self.readings or _ASKS_FOR_SEVERAL.search(question) else None

    def _splits(self) -> list[list[str]]:
        (gold,) = self.answers
        bare = gold.strip("[]{}").removesuffix(".")
        splits = [
            written_list(gold) or [],
            *(re.split(b, bare) for b in (*_BETWEEN, _ALTERNATIVES)),
        ]
        if re.fullmatch("(?=..)A?B?C?D?E?F?G?H?I?J?", gold):
            splits.append([*gold])
        return [parts for parts in splits if parts and all(parts)]

    def _letters(self, form: str, golds: Sequence[str]) -> tuple[str, ...]:
        if form == "mask":
            if len(golds) != len(self.options):
                return ()
            if None in (marks := [_MARKS.get(gold.lower()) for gold in golds]):
                return ()
            return tuple(a for a, mark in zip(ascii_uppercase, marks, strict=False) if mark)
        letters: dict[str, None] = {}
        for gold in golds:
            if not (letter := self._letter(form, gold)):
                return ()
            letters[letter] = None
        return () if len(golds) > 2 and self._letters("mask", golds) else tuple(letters)

    def _letter(self, form: str, gold: str) -> str:
        options, said = self.options or _BARE_LETTERS, _plain(gold)
        if form.startswith("index"):
            number = _INDEX.fullmatch(said)
            index = int(number[1]) - int(form[-1]) if number else -1
            return ascii_uppercase[index] if 0 <= index < len(options) else ""
        is_verbatim = gold in options.values()
        for letter, (label, text) in zip(ascii_uppercase, options.items(), strict=False):
            if form == "text":
                is_named = gold == text if is_verbatim else said == _plain(text)
            else:
                own = _labelled(label).fullmatch(said)
                is_named = own is not None and (own[1] is None or own[1] == _plain(text))
            if is_named:
                return letter
        return ""


@lru_cache(256)
def _labelled(label: str) -> re.Pattern[str]:
    return re.compile(rf"{_WORD}\(?{re.escape(label.casefold())}[.):]?(?: (.+))?")


@lru_cache(256)
def _plain(text: str) -> str:
    """pandas writes a whole number as 2.0 if its column has a gap or a fraction."""
    plain = unwrap(text).casefold()
    return whole[1] if (whole := _WHOLE.fullmatch(plain)) else plain


def table_forms(golds: Sequence[Gold]) -> list[str]:
    """The forms that the table may be written in. Empty if no one form fits all its golds."""
    forms = [form for form in FORMS if all(form in gold.readings for gold in golds)]
    # The file's own labels are no indices, nor is 4 among 3, 4, 5 and 6.
    if "letter" in forms or ("text" in forms and "index0" not in forms):
        return [form for form in forms if form in ("letter", "text")]
    return forms if all(gold.options for gold in golds) else []


def right_letters(gold: Gold, forms: Sequence[str]) -> tuple[str, ...]:
    """Raises ValueError with the cause."""
    readings = {f: gold.readings[f] for f in forms or ("letter", "text") if f in gold.readings}
    if not (forms or readings) and len(gold.answers) > 1:  # A letter here, a text there.
        each = (right_letters(Gold([answer], gold.options), ()) for answer in gold.answers)
        return tuple(dict.fromkeys(letter for letters in each for letter in letters))
    if len({frozenset(letters) for letters in readings.values()}) == 1:
        return next(iter(readings.values()))
    written = repr(", ".join(gold.answers)[:40])
    problem = "names several of the options"
    if not readings.keys() & {"letter", "text"}:
        problem = "names none of the options by letter or text"
    if not readings:
        raise ValueError(
            f"{written} {problem}. Write one of those, or several as in A,C; or set "
            "answer_is=index0 or index1. If there are no options, give choices_column an empty "
            "value."
        )
    meanings = " but ".join(f"{','.join(a)} with answer_is={form}" for form, a in readings.items())
    raise ValueError(f"{written} {problem}: it is {meanings}. Give the option that is meant.")
