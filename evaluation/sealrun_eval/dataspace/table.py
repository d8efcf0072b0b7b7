"""The CSV rules that gold tables and predictions share."""

import csv
import io
from dataclasses import dataclass
from pathlib import Path

MAX_BYTES = 20 << 20
MAX_ROWS = 100_000
MAX_COLUMNS = 64
MAX_CELL_CHARACTERS = 2 << 20

Column = tuple[str, ...]


class TableError(Exception):
    """A file breaks the CSV rules. The message says how."""


@dataclass(frozen=True)
class Table:
    header: tuple[str, ...]
    columns: tuple[Column, ...]

    @property
    def row_count(self) -> int:
        return len(self.columns[0])


def read_bounded(path: Path) -> bytes:
    """Reads just enough of a file to tell whether it is over the size limit."""
    try:
        if not path.is_file():
            raise TableError("it is missing or not a regular file")
        with path.open("rb") as file:
            return file.read(MAX_BYTES + 1)
    except OSError as error:
        raise TableError(f"it cannot be read: {error.strerror}") from None


def parse_table(content: bytes) -> Table:
    if len(content) > MAX_BYTES:
        raise TableError(f"the file is over {MAX_BYTES >> 20} MiB")
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise TableError("the file is not UTF-8; save it in that encoding") from None
    if "\0" in text:
        raise TableError("the file holds a NUL character; save it as UTF-8 text")
    # The limit is shared by the whole process, so it is only ever raised.
    csv.field_size_limit(max(csv.field_size_limit(), MAX_BYTES))
    reader = csv.reader(io.StringIO(text, newline=""), strict=True)
    rows: list[list[str]] = []
    cells: dict[str, str] = {}  # Equal cells share one object: less memory, quicker matching.
    try:
        for row in reader:
            if problem := _row_problem(row, rows):
                raise TableError(f"line {reader.line_num} {problem}")
            rows.append(list(map(cells.setdefault, row, row)))
    except csv.Error as error:
        raise TableError(f"line {reader.line_num} has broken quoting: {error}") from None
    if not rows:
        raise TableError("the file is empty; it needs at least a header row")
    return Table(tuple(rows[0]), tuple(column[1:] for column in zip(*rows, strict=True)))


def _row_problem(row: list[str], earlier: list[list[str]]) -> str | None:
    if not row:
        return 'is blank; remove it, or write "" for a lone empty cell'
    if len(row) > MAX_COLUMNS:
        return f"has over {MAX_COLUMNS} columns"
    if earlier and len(row) != len(earlier[0]):
        return f"has {len(row)} cells, but the header has {len(earlier[0])}"
    if len(earlier) > MAX_ROWS:
        return f"is past the limit of {MAX_ROWS:,} rows"
    if max(map(len, row)) > MAX_CELL_CHARACTERS:
        return f"has a cell of over {MAX_CELL_CHARACTERS:,} characters"
    return None
