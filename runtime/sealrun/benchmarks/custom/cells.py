"""Reads a row's cells: text, lists and numbers. What could be misread is refused."""

import ast
import json
import math
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import date
from decimal import Decimal
from functools import lru_cache
from typing import Any

from sealrun_data.errors import DataError
from sealrun_data.reading import Place, column_key
from sealrun_data.spool import Spool
from sealrun_eval.numbers import find_numbers, plain_notation

_STRING = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_ITEM = re.compile(rf"{_STRING}|-?\d[\d.]*+", re.DOTALL)
_LIST = re.compile(rf"\[\s*+(?:(?:{_ITEM.pattern})[\s,]*+)*+\]", re.DOTALL)
_ARRAY = re.compile(rf"({_STRING})|array(?=\()|,\s*dtype=[^)]*", re.DOTALL)
MAX_WRITTEN_VALUE = 100_000
SPREADSHEET_ERROR = re.compile(r"#(?:N/A|NAME\?|(?:DIV/0|NULL|NUM|REF|VALUE|SPILL|CALC)!|#{3,})")
# Beside a number, these change its value or make it a bound.
_ALTERS = re.compile(
    r"[<>≤≥±√π∞\\#!*]|[-+] ?\0|\0 ?[-+^](?![a-zA-Z])|\([^\w\0]*\0[^\w\0]*\)|\0(?:[KMB]|[eE])\b"
    r"|\b(?i:minus|sqrt|pi|bn|mn|mio|hundred|dozen|lakhs?|crores?)\b|\0 ?[万亿千百]"
)


class _Spellings(dict[str, str | None]):
    """For the rows that have the same names: how they spell each column that was asked for."""

    def __init__(self, names: tuple[str, ...]) -> None:
        super().__init__(zip(names, names, strict=True))
        self._by_key = {column_key(name): name for name in reversed(names)}

    def __missing__(self, column: str) -> str | None:
        name = self._by_key.get(column_key(column))
        self[column] = name or self._by_key.get(column_key(column.partition(".")[0])) or None
        return self[column]


_spellings = lru_cache(256)(_Spellings)


class Cells:
    __slots__ = ("_spellings", "fields", "names", "place")

    def __init__(self, place: Place, fields: Mapping[str, Any]) -> None:
        self.place, self.fields, self.names = place, fields, tuple(fields)
        self._spellings = _spellings(self.names)

    def find(self, column: str) -> str | None:
        """The column's name as the row spells it. That of `a.b` is a, if the row has no `a.b`."""
        return self._spellings[column]

    def get(self, column: str | None) -> Any:
        if not column or not (name := self._spellings[column]):
            return None
        cell = self.fields[name]
        if name == column or column_key(name) == column_key(column):
            return cell
        for inner in column.split(".")[1:]:
            cell = written_value(cell) if isinstance(cell, str) else cell
            cell = cell.get(inner) if isinstance(cell, dict) else None
        return cell

    def refuse(self, column: str | None, problem: str) -> DataError:
        return DataError(f"{self.place}, field '{column}': {problem}")

    def texts(self, column: str) -> tuple[str, ...]:
        """A cell's text; a list holds several."""
        cell = (column and self.fields.get(column)) or self.get(column)
        if isinstance(cell, str) and (text := cell.strip()):
            return (text,)
        if self.find(column) is None:
            raise self.refuse(
                column,
                f"missing. The row has {list(self.fields)[:20]}. "
                "Name yours with the options question_column, answer_column and id_column.",
            )
        return self.checked(column, cell)

    def checked(self, column: str | None, cell: Any) -> tuple[str, ...]:
        values = cell if isinstance(cell, list) else [cell]
        if not values or not all(map(is_filled, values)):
            raise self.refuse(column, "must be text or a number, and not blank or NaN.")
        return tuple(map(str.strip, map(str, values)))


class Table:
    """Read once from its files, and then as often as it takes to see what its columns mean."""

    def __init__(self, rows: Iterable[tuple[Place, dict[str, Any]]]) -> None:
        self._rows = Spool[tuple[tuple[Any, ...], dict[str, Any]]]()
        self._last_with: dict[tuple[str, ...], int] = {}
        for number, (place, fields) in enumerate(rows):
            self._rows.append((tuple(place), fields))
            self._last_with[tuple(fields)] = number

    def __len__(self) -> int:
        return len(self._rows)

    def __iter__(self) -> Iterator[Cells]:
        return (Cells(Place(*place), fields) for place, fields in self._rows)

    def has(self, column: str) -> bool:
        """In any row."""
        return any(_spellings(names)[column] for names in self._last_with)

    def spelled(self) -> dict[str, str]:
        """Each column's last spelling, by its key, in the order in which they first appear."""
        layouts = [*self._last_with, *sorted(self._last_with, key=self._last_with.__getitem__)]
        return {column_key(name): name for names in layouts for name in names}


def is_filled(value: object) -> bool:
    if isinstance(value, str):
        return bool(value.strip())
    if isinstance(value, float):
        return math.isfinite(value)
    return isinstance(value, int | Decimal | date)


def written_list(cell: str) -> list[str] | None:
    """A list as JSON, pandas or numpy writes it into one cell."""
    if not _LIST.fullmatch(cell := cell.strip()):
        return None
    try:
        with warnings.catch_warnings(action="ignore"):  # About escapes.
            return [ast.literal_eval(i) if i[0] in "'\"" else i for i in _ITEM.findall(cell)]
    except (ValueError, SyntaxError):
        return None


def written_value(cell: str) -> dict[Any, Any] | list[Any] | None:
    """A mapping, or a list of anything, as JSON or pandas writes it into one cell."""
    if not (cell := cell.strip()).startswith(("{", "[")) or len(cell) > MAX_WRITTEN_VALUE:
        return None
    python = _ARRAY.sub(lambda found: found[1] or "", cell)
    for parse, text in ((json.loads, cell), (ast.literal_eval, python)):
        with (
            suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError),
            warnings.catch_warnings(action="ignore"),
        ):
            return value if isinstance(value := parse(text), dict | list) else None
    return None


def listed(cell: Any, separators: str) -> Any:
    """Text is a written list, or is split at the first of `separators` that it holds."""
    if not isinstance(cell, str):
        return cell
    if (items := written_list(cell)) is not None:
        return items
    separator = next((each for each in separators if each in cell.strip()), separators[0])
    return [item for item in cell.split(separator) if item.strip()]


def gold_number(cell: str, decimal: str | None, in_semicolon_file: bool) -> str:
    """Raises ValueError with the cause. `decimal` is "point" or "comma", if the user has said."""
    text = plain_notation(cell)
    if decimal == "comma":
        text = text.translate({ord(","): ".", ord("."): ","})
    found = list(find_numbers(text))
    if len(found) != 1 or _ALTERS.search(f"{text[: found[0].start]}\0{text[found[0].end :]}"):
        raise ValueError(f"{cell[:40]!r} is not one number. Write it like -1250.5.")
    (number,) = found
    may_be_decimal = in_semicolon_file and not decimal and text.count(",") == 1 and "." not in text
    if number.has_decimal_comma or (may_be_decimal and re.search(r"\d,\d", text)):
        raise ValueError(
            f"{cell[:40]!r} is not one number for certain, as its mark may set off decimals or "
            "thousands. Give the option decimal=comma or decimal=point, as the file is written."
        )
    return number.text
