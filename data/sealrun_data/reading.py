"""Streams JSON and CSV files as people save them, and reports a bad row by file, line and field."""

import codecs
import csv
import gzip
import io
import json
import logging
import re
import zlib
from collections import Counter
from collections.abc import Collection, Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, TextIO, TypeVar, cast

from pydantic import BaseModel, ValidationError

from sealrun_data.errors import DataError

log = logging.getLogger(__name__)

Model = TypeVar("Model", bound=BaseModel)

MAX_LINE_BYTES = 512 << 20  # One LiveCodeBench row holds all of a problem's tests.
MAX_ARRAY_BYTES = 256 << 20
MAX_CELL_CHARACTERS = 16 << 20
MAX_LINE_CHARACTERS = 64 << 20
MAX_LINES_ABOVE_HEADER = 30

_SEPARATORS = ",;\t|"
_DECLARED = re.compile(r'"?sep=(.)"?[,;\s]*', re.IGNORECASE)
_QUOTED = re.compile(r'"((?:[^"]|"")*+)"')


class Place(NamedTuple):
    path: Path
    line: int
    offset: int = 0  # In bytes, so that a large row can be read again when it is needed.
    unit: str = "line"

    def __str__(self) -> str:
        return f"{self.path}, {self.unit} {self.line}"


@contextmanager
def open_binary(path: Path) -> Iterator[BinaryIO]:
    """A file named .gz is unpacked as it is read."""
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
            yield cast(BinaryIO, file)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise DataError(f"{path} is not whole gzip ({error}). Replace or rename it.") from None
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}.") from None


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """UTF-8, or the UTF-16 that Excel and Notepad can save. Line ends stay as they are."""
    with open_binary(path) as raw:
        encoding = json.detect_encoding(raw.read(4))
        raw.seek(0)
        try:
            with io.TextIOWrapper(raw, encoding, newline="") as file:
                yield file
        except UnicodeDecodeError:
            raise DataError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def read_text(path: Path, max_bytes: int, if_larger: str) -> str:
    """`if_larger` is the advice for a file that is over the limit."""
    with open_text(path) as file:
        if len(content := file.buffer.read(max_bytes + 1)) > max_bytes:
            limit = f"{max_bytes >> 20} MiB" if max_bytes >> 20 else f"{max_bytes >> 10} KiB"
            raise DataError(f"{path} is over {limit}. {if_larger}")
        return content.decode(file.encoding)


def read_lines(path: Path) -> Iterator[tuple[Place, bytes]]:
    """The lines that are not blank."""
    with open_text(path) as text:
        file, encoding = text.buffer, text.encoding
        if not encoding.startswith("utf-8"):  # Rows are found again by their offset in bytes.
            raise DataError(f"{path} is {encoding.upper()} text. Save it as UTF-8.")
        offset = file.seek(len(codecs.BOM_UTF8) if encoding == "utf-8-sig" else 0)
        number = 0
        while line := file.readline(MAX_LINE_BYTES + 1):
            number += 1
            place = Place(path, number, offset)
            if len(line) > MAX_LINE_BYTES:
                raise DataError(f"{place}: the line is over {MAX_LINE_BYTES >> 20} MiB.")
            offset += len(line)
            if not line.isspace():
                yield place, line
            del line  # Two huge rows are never in memory together.


def line_at(place: Place) -> bytes:
    with open_binary(place.path) as file:
        file.seek(place.offset)
        return file.readline(MAX_LINE_BYTES)


def parse_object(place: Place, line: bytes) -> dict[str, Any]:
    try:
        value = _JSON.decode(line.removeprefix(codecs.BOM_UTF8).decode())
    except _Repeated as error:
        raise DataError(f"{place}: {error}") from None
    except UnicodeDecodeError:
        raise DataError(f"{place}: not UTF-8 text. Save the file as UTF-8.") from None
    except RecursionError:
        raise DataError(f"{place}: the JSON is nested too deeply.") from None
    except ValueError as error:
        reason = getattr(error, "msg", error)
        raise DataError(f"{place}: not JSON ({reason}). Write one object a line.") from None
    if not isinstance(value, dict):
        raise DataError(f"{place}: not a JSON object. Write one object a line.")
    return value


def read_jsonl(path: Path) -> Iterator[tuple[Place, dict[str, Any]]]:
    """One object a line, or one array of objects."""
    if first_character(path) == "[":
        yield from _read_array(path)
        return
    for place, line in read_lines(path):
        yield place, parse_object(place, line)


def first_character(path: Path) -> str:
    with open_text(path) as file:
        return file.buffer.read(4096).decode(file.encoding, errors="ignore").lstrip()[:1]


def _read_array(path: Path) -> Iterator[tuple[Place, dict[str, Any]]]:
    text = read_text(path, MAX_ARRAY_BYTES, "Write one object a line, in place of a JSON array.")
    try:
        rows = _JSON.decode(text)
    except _Repeated as error:
        raise DataError(f"{path}: {error}") from None
    except RecursionError:
        raise DataError(f"{path}: the JSON is nested too deeply.") from None
    except ValueError as error:
        place = Place(path, getattr(error, "lineno", 1))
        raise DataError(f"{place}: not a JSON array ({getattr(error, 'msg', error)}).") from None
    for number, row in enumerate(rows, 1):
        place = Place(path, number, unit="row")
        if not isinstance(row, dict):
            raise DataError(f"{place}: not a JSON object. Write one object for each row.")
        yield place, row


class _Repeated(Exception):
    pass


def _as_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    for name, value in pairs if len(fields) < len(pairs) else ():
        if fields[name] != value:
            raise _Repeated(f"the field {name!r} is repeated. Rename or remove one.")
    return fields


_JSON = json.JSONDecoder(object_pairs_hook=_as_object)


@dataclass(frozen=True)
class Header:
    line: int
    separator: str
    names: list[str]

    def fit(self, columns: Collection[str]) -> tuple[int, bool]:
        """The best names most of `columns`; else it is the first line with several cells."""
        named = {*map(column_key, columns)} & {*map(column_key, self.names)}
        return len(named), sum(map(bool, self.names)) > 1


@lru_cache(4096)
def column_key(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip().lower())


def read_csv(path: Path, columns: Collection[str] = ()) -> Iterator[tuple[Place, dict[str, str]]]:
    """Rows under a header line. `columns`, those that will be read, tell it from a title."""
    header = find_header(path, columns)
    yield from rows_under(header, Place(path, header.line), _records(path, header), columns)


def rows_under(
    header: Header, top: Place, records: Iterable[tuple[Place, list[str]]], columns: Collection[str]
) -> Iterator[tuple[Place, dict[str, str]]]:
    names, used = header.names, {*map(column_key, columns)}
    for key, count in Counter(map(column_key, filter(None, names))).items():
        if count > 1 and (key in used or not used):
            raise DataError(f"{top}: the column '{key}' is repeated. Rename or remove one.")
    for place, cells in records:
        if len(cells) > len(names) and any(map(str.strip, cells[len(names) :])):
            raise DataError(
                f"{place}: {len(cells)} cells under {len(names)} column names. "
                "Put quotes around a cell that holds a separator."
            )
        if (filled := [*map(str.strip, cells)]) != names and any(filled):
            yield place, dict(zip(names, cells, strict=False))


def find_header(path: Path, columns: Collection[str] = ()) -> Header:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARACTERS))
    separators = _SEPARATORS
    candidates: list[Header] = []
    with closing(_lines(path)) as lines:
        filled = ((number, line) for number, line in enumerate(lines, 1) if line.strip())
        for number, line in islice(filled, MAX_LINES_ABOVE_HEADER):
            if not candidates and (declared := _DECLARED.fullmatch(line)):
                separators = declared[1]
                continue
            for separator in sorted(separators, key=line.count, reverse=True):
                reader = csv.reader([line[: 1 << 20]], delimiter=separator, skipinitialspace=True)
                candidates.append(Header(number, separator, [c.strip() for c in next(reader)]))
    return max(candidates, key=lambda header: header.fit(columns), default=Header(1, ",", []))


def _lines(path: Path, skipped: int = 0) -> Generator[str, None, None]:
    with open_text(path) as file:
        next_line = partial(file.readline, MAX_LINE_CHARACTERS + 1)
        for number, line in enumerate(iter(next_line, ""), 1):
            if len(line) > MAX_LINE_CHARACTERS:
                limit = f"{MAX_LINE_CHARACTERS >> 20} Mi characters"
                raise DataError(f"{Place(path, number)}: the line is over {limit}.")
            if number > skipped:
                yield line


def _records(path: Path, header: Header) -> Iterator[tuple[Place, list[str]]]:
    separator, gaps = header.separator, len(header.names) - 1
    if separator == "\t" and all(
        line.count("\t") == gaps for line in _lines(path, header.line) if line.strip()
    ):
        # Each line is a whole row, so a quote is text unless it encloses its cell.
        for number, line in enumerate(_lines(path, header.line), header.line + 1):
            yield Place(path, number), [*map(_unquoted, line.rstrip("\r\n").split("\t"))]
        return
    lines = _lines(path, header.line)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    place = Place(path, header.line + 1)
    try:
        for cells in reader:
            last = header.line + reader.line_num
            if last > place.line and any(_holds_rows(cell, separator, gaps) for cell in cells):
                log.warning("Warning: %s: a quoted cell holds whole rows. Is a quote stray?", place)
            yield place, cells
            place = Place(path, last + 1)
    except csv.Error as error:
        raise DataError(
            f"{place}: not CSV ({error}). Enclose a cell that holds a quote, and double that quote."
        ) from None


def _unquoted(cell: str) -> str:
    quoted = _QUOTED.fullmatch(cell.strip())
    return quoted[1].replace('""', '"') if quoted else cell


def _holds_rows(cell: str, separator: str, gaps: int) -> bool:
    first, *others = cell.split("\n")
    return (
        bool(others)
        and separator in first
        and all(line.count(separator) == gaps for line in others[:-1])
        and (separator == "\t" or len(others) > 1)
    )


def check_row(model: type[Model], place: Place, fields: dict[str, Any]) -> Model:
    """Names of fields match in any letter case."""
    try:
        return model.model_validate({k.strip().lower(): v for k, v in fields.items()} | fields)
    except ValidationError as error:
        field, reason = first_problem(error)
        raise DataError(f"{place}, field '{field}': {reason}.") from None


def first_problem(error: ValidationError) -> tuple[str, str]:
    """The field's name and what is wrong with it."""
    first = error.errors(include_input=False)[0]
    reason = "missing" if first["type"] == "missing" else first["msg"].removeprefix("Value error, ")
    return ".".join(map(str, first["loc"])), reason[0].lower() + reason[1:]
