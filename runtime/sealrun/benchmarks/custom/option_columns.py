"""Multiple choice: which columns of a table hold the options, if the user has not said."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from string import ascii_lowercase
from typing import Any

from sealrun.benchmarks.custom.cells import Cells, Table, is_filled, written_list
from sealrun_data.reading import column_key

_LIST = re.compile(r"(?:answer_?|mc_?)?(?:choices|options)|alternatives|endings")
_OPTION = re.compile(r"(?:answer_?|mc_?)?(?:option|opt|choice)s?|mc_?answer")
_WRONG = re.compile(r"distract[oe]rs?|(?:incorrect|wrong)(?:_?(?:answer|option|choice)s?)?")
# These may as well be operands or accepted answers, so the golds must bear them out.
_MAY_BE_OPTION = re.compile(r"|op|ans|answer|sol|ending|alternative|candidate|response")
_MEMBER = re.compile(r"(.*?)[_.:#(\[]*(\d{1,2}|[a-z])[.:)\]]?")
_LETTERS = re.compile(r"[\[('\" ]*[A-Ja-j](?:\W+[A-Ja-j])*\W*|[A-J]{2,5}")
_NUMBER = re.compile(r"-?[\d.]+")
_INLINE = re.compile(r"(?<!\w)A ?[.):\]-].+?(?<!\w)B ?[.):\]-]", re.DOTALL | re.IGNORECASE)


@dataclass(frozen=True)
class OptionColumns:
    names: Sequence[str] = ()
    are_wrong: bool = False  # They hold only the wrong options, which the answer joins.


def find_option_columns(
    rows: Table, question: str, answer: str, taken: Collection[str], scorer: str | None
) -> OptionColumns:
    """`taken` are the columns that have another use."""
    spelled = rows.spelled()
    names = {key: name for key, name in spelled.items() if key not in map(column_key, taken)}
    series = _series(names)
    series = {key: [name] for key, name in names.items()} | series
    for pattern in (re.compile("choices"), _LIST, _OPTION):
        for stem, columns in series.items():
            is_named = pattern.fullmatch(stem) and (len(columns) > 1 or pattern is not _OPTION)
            if is_named and (stem == "choices" or _hold_several(rows, columns, answer)):
                return OptionColumns(columns)
    for stem, columns in series.items():
        is_candidate = len(columns) > 1 and _MAY_BE_OPTION.fullmatch(stem)
        if is_candidate and (
            (scorer == "choice" and not stem) or _are_options(rows, answer, stem, columns)
        ):
            return OptionColumns(columns)
    if scorer not in (None, "choice"):
        return OptionColumns()
    for stem, columns in series.items():
        if _WRONG.fullmatch(stem) and len(columns) > 1:
            return OptionColumns(columns, are_wrong=True)
    _refuse_unshown(rows, question, answer, [*series.values()])
    return OptionColumns()


def _hold_several(rows: Table, columns: list[str], answer: str) -> bool:
    """A column named `options` may be empty, or hold a setting."""

    def cells() -> Iterator[Any]:
        return (cell for row in rows if (cell := row.get(columns[0])) not in (None, ""))

    several = (
        re.search(r"[|;,\n\[]", cell) or has_options(cell)
        if isinstance(cell, str)
        else isinstance(cell, list | dict) and len(cell) > 1
        for cell in cells()
    )
    is_used = next(cells(), None) is not None
    return is_used and (len(columns) > 1 or any(several) or _mostly(rows, answer, _LETTERS))


def _are_options(rows: Table, answer: str, stem: str, columns: list[str]) -> bool:
    if _mostly(rows, answer, _LETTERS):
        return True
    are_numbers = all(_mostly(rows, column, _NUMBER) for column in columns)
    if are_numbers and len(columns) < 3:  # Most likely the operands of a sum.
        return False
    indices = re.compile("|".join(rf"{n}(?:\.0)?" for n in range(len(columns) + 1)))
    if _mostly(rows, answer, indices) and (len(columns) > 3 or not are_numbers):
        return True
    if stem not in ("", "op"):  # answer1 and answer2 may be other ways to say the answer.
        return False
    repeats = sum(_cell(row, answer) in [_cell(row, c) for c in columns] for row in rows)
    return repeats * 2 > len(rows) or (len(columns) > 2 and not are_numbers)


def has_options(question: str) -> bool:
    """In its own text."""
    return bool(_INLINE.search(question[-5000:]))


def _refuse_unshown(rows: Table, question: str, answer: str, series: list[list[str]]) -> None:
    row = next(iter(rows))
    for columns in series:
        cell = row.get(columns[0])
        items = written_list(cell) if isinstance(cell, str) else cell
        if len(columns) > 1 or (isinstance(items, list | dict) and len(items) > 1):
            shown = (has_options(_cell(each, question)) for each in rows)
            if not _mostly(rows, answer, _LETTERS) or any(shown):
                return
            raise row.refuse(
                answer,
                "it is a letter, but the question shows no options. If they are in "
                f"{', '.join(columns)}, give the option choices_column={','.join(columns)}. "
                "If there are none, give scorer=exact.",
            )


def _series(names: dict[str, str]) -> dict[str, list[str]]:
    """By their stem, the columns that count up from a, 0 or 1."""
    members: dict[str, dict[str, str]] = defaultdict(dict)
    for key, name in names.items():
        if member := _MEMBER.fullmatch(re.sub(r"_(?:text|content)$", "", key)):
            members[member[1]][member[2].lstrip("0") or "0"] = name
    found = {}
    for stem, marked in members.items():
        letters = [*takewhile(marked.__contains__, ascii_lowercase)]
        numbers = sorted(filter(str.isdecimal, marked), key=int)
        for marks in (letters, numbers if numbers[:1] in (["0"], ["1"]) else []):
            if len(marks) > 1:
                found[stem] = [marked[mark] for mark in marks]
    return found


def _cell(row: Cells, column: str) -> str:
    cell = row.get(column)
    return str(cell).strip() if is_filled(cell) or isinstance(cell, list) else ""


def _mostly(rows: Table, column: str, pattern: re.Pattern[str]) -> bool:
    """A bad row or two is refused later, with its place."""
    wanted = len(rows) // 2 + 1
    to_spare = len(rows) - wanted
    for row in rows:
        if pattern.fullmatch(_cell(row, column)[:200]):
            wanted -= 1
        else:
            to_spare -= 1
        if not wanted or to_spare < 0:
            break
    return not wanted
