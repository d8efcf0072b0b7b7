"""Multiple choice: a row's options, as they are read and shown."""

import re
from collections.abc import Sequence
from itertools import islice, pairwise, takewhile
from string import ascii_uppercase
from typing import Any

from sealrun.benchmarks.custom.cells import Cells, is_filled, written_list, written_value
from sealrun.core.text import digest

LETTER_WANTED = "The answer is the letter of one option. End with `Answer: <letter>`."
LETTERS_WANTED = (
    "One or more options are right, and the answer is the letters of all of those. "
    "End with `Answer: <letters>`, with commas between them."
)

_LABEL = re.compile(r"\(?([A-Za-z])(?:[.:] +| ?\) *)(?=\S)")
_NEXT_LABEL = re.compile(r"(?:^|(?<=[\s|;,]))\(?([A-Za-z])(?:[.:]| ?\)) +(?=\S)")
_PRICE = re.compile(r"\$ ?\d|\d ?\$")


def read_options(cells: Cells, columns: Sequence[str]) -> dict[str, str]:
    """By the label that the file gives each. One column holds a list; several hold one each."""
    labels = None
    if len(columns) > 1:
        options = [cells.get(column) for column in columns]
        while options and not is_filled(options[-1]):
            options.pop()
        for column, option in zip(columns, options, strict=False):
            if not is_filled(option):
                cells.checked(column, [option])
    else:
        try:
            labels, options = _in_one_cell(cells.get(columns[0]))
        except ValueError as error:
            raise cells.refuse(columns[0], str(error)) from None
    if not options:
        return {}
    texts = cells.checked(columns[0], options)
    lacks_labels = labels and len({*map(str, labels)}) != len(texts)
    if lacks_labels or not 2 <= len(texts) <= len(ascii_uppercase):
        raise cells.refuse(
            columns[0],
            "must hold 2 to 26 options, as a list or with | between. If these are no options, "
            "give the option choices_column with an empty value.",
        )
    marks = [*takewhile(bool, map(_LABEL.match, texts))]
    if "".join(mark[1].upper() for mark in marks if mark) == ascii_uppercase[: len(texts)]:
        texts = tuple(text[mark.end() :] for text, mark in zip(texts, marks, strict=True) if mark)
    return dict(zip(map(str, labels or ascii_uppercase), texts, strict=False))


def _in_one_cell(cell: Any) -> tuple[Any, Any]:
    """The labels, if it has any, and the options."""
    if isinstance(cell, str):
        items = written_list(cell)
        cell = items if items is not None else written_value(cell) or _split(cell.strip())
    if isinstance(cell, list) and cell and all(isinstance(each, dict) for each in cell):
        names = cell[0].keys() & {"label", "key", "text", "value"}
        cell = {name: [each.get(name) for each in cell] for name in names} or cell
    if not isinstance(cell, dict):
        return None, cell
    for name in ("text", "value", "choices"):
        if isinstance(cell.get(name), list):  # As the Hub's data sets have them.
            labels = cell.get("label", cell.get("key"))
            return labels if isinstance(labels, list) else None, cell[name]
    filled = {label: text for label, text in cell.items() if text not in (None, "")}
    return list(filled), list(filled.values())


def _split(cell: str) -> list[str]:
    """Raises ValueError where a separator may be part of an option."""
    separator = next((each for each in "\n|;" if each in cell), "\n")
    if "\n" not in cell and (parts := _split_at_labels(cell)):
        return parts
    parts = cell.rstrip(f"{separator} ").split(separator)
    is_broken_list = cell.startswith(("['", '["', "{'", '{"'))
    if (separator != "\n" or is_broken_list) and _may_be_cut(cell, parts, separator):
        raise ValueError(
            f"in {cell[:60]!r}, a {separator!r} may be part of an option. Write the options as a "
            'list, such as ["|x|", "x; y"], or one a line, or each in a column of its own.'
        )
    return [part for part in parts if part.strip()]


def _split_at_labels(cell: str) -> list[str]:
    """As in "A) Cat, B) Cod". Empty if the cell is not written so."""
    if not (first := _NEXT_LABEL.match(cell)) or first[1] not in "Aa":
        return []
    starts = [0]
    for label in islice(_NEXT_LABEL.finditer(cell, first.end()), 100):
        expected = first[0].replace(first[1], chr(ord(first[1]) + len(starts)))
        before = _NEXT_LABEL.sub("", cell[starts[-1] : label.start()], count=1)
        if label[0].rstrip() == expected.rstrip() and "(" not in _unpaired(before):
            starts.append(label.start())
    *parts, last = (cell[a:b].strip() for a, b in pairwise([*starts, len(cell)]))
    gap = next((each for each in "|;," if all(part.endswith(each) for part in parts)), "")
    parts = [*(part.removesuffix(gap) for part in parts), last]
    may_be_initials = "." in first[0] and any((gap or "|") in part for part in parts) and gap != ","
    return parts if len(parts) > 1 and not may_be_initials else []


def _may_be_cut(cell: str, parts: list[str], separator: str) -> bool:
    spacings = {(left[-1:] == " ", right[:1] == " ") for left, right in pairwise(parts)}
    is_spaced_unevenly = {(True, True), (False, False)} <= spacings
    ends_in_bars = re.search(r"\|[a-z]\|$", cell) is not None  # As in 2|x|.
    semicolons_may_split = cell.count(";") >= len(parts) - 1 and not all(";" in p for p in parts)
    return (
        any(not part.strip() or part.endswith("\\") for part in parts)
        or bool({mark for part in parts for mark in _unpaired(part)} - _unpaired(cell))
        or (separator == "|" and (is_spaced_unevenly or semicolons_may_split or ends_in_bars))
    )


def _unpaired(text: str) -> set[str]:
    marks = {
        "(": sum(map(text.count, "([{⟨")) != sum(map(text.count, ")]}⟩")),
        "`": text.count("`") % 2,
        '"': text.count('"') % 2 and text.lstrip().startswith('"'),
        "$": text.count("$") % 2 and not _PRICE.search(text),
    }
    return {mark for mark, is_unpaired in marks.items() if is_unpaired}


def mixed(question: str, right: str, wrong: Sequence[str]) -> dict[str, str]:
    """In an order that gives nothing away, and is the same in every run."""
    texts = sorted({right, *wrong}, key=lambda text: digest([question, text]))
    return dict(zip(ascii_uppercase, texts, strict=False))


def show_options(options: Sequence[str]) -> str:
    return "\n".join(f"{a}. {text}" for a, text in zip(ascii_uppercase, options, strict=False))
