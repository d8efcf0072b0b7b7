"""Reads one sheet of an Excel workbook, with each cell as a person sees it."""

import warnings
import zipfile
from collections.abc import Collection, Generator, Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

import openpyxl
from openpyxl.cell.read_only import EMPTY_CELL
from openpyxl.cell.rich_text import CellRichText, TextBlock

from sealrun_data.cell_formats import shown
from sealrun_data.errors import DataError
from sealrun_data.reading import (
    MAX_LINES_ABOVE_HEADER,
    Header,
    Place,
    open_binary,
    rows_under,
)
from sealrun_data.spool import Spool

MAX_UNPACKED_BYTES = 128 << 20
MAX_CELLS = 5_000_000

_OR_CSV = "Save its sheet as CSV UTF-8."


def read_workbook(
    path: Path, columns: Collection[str], sheet: str | None = None
) -> Iterator[tuple[Place, dict[str, str]]]:
    """Of the sheet that is named, or else the one whose header names most of `columns`."""
    with open_binary(path) as file, warnings.catch_warnings(action="ignore"):  # About styles.
        try:
            header, records = _read(path, file, columns, sheet)
        except DataError:
            raise
        except Exception:  # The library has no error of its own for a damaged workbook.
            raise DataError(
                f"{path} is no spreadsheet that can be read: it is damaged, has a password, or is "
                f"not .xlsx. {_OR_CSV}"
            ) from None
    return rows_under(header, Place(path, header.line, unit="row"), records, columns)


def _read(
    path: Path, file: BinaryIO, columns: Collection[str], sheet: str | None
) -> tuple[Header, Spool[tuple[Place, list[str]]]]:
    with zipfile.ZipFile(file) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise DataError(f"{path} is over {MAX_UNPACKED_BYTES >> 20} MiB unpacked. {_OR_CSV}")
    with closing(
        openpyxl.load_workbook(file, read_only=True, data_only=True, rich_text=True)
    ) as values:
        headers = {
            each.title: _header(path, each, columns)
            for each in values.worksheets
            if (each.title.lower() == sheet.lower() if sheet else each.sheet_state == "visible")
        }
        fit = max((header.fit(columns) for header in headers.values()), default=(0, False))
        best = [title for title, header in headers.items() if header.fit(columns) == fit]
        if not best or (len(best) > 1 and fit[0]):
            raise DataError(
                f"{path} has the sheets {', '.join((best or values.sheetnames)[:20])}. "
                "Name one with the option subset, or save it as CSV UTF-8."
            )
        header, records = headers[best[0]], Spool[tuple[Place, list[str]]]()
        rows = islice(enumerate(_rows(path, values[best[0]]), 1), header.line, None)
        with closing(_as_written(path, file, best[0])) as formulas:
            for number, cells in rows:
                if any(map(_has_no_value, cells)):
                    written = next(row for at, row in formulas if at == number)
                    _require_saved_values(path, cells, written)
                texts = [*map(_text, cells)][: len(header.names)]
                padding = [""] * (len(header.names) - len(texts))
                if any(texts):
                    records.append((Place(path, number, unit="row"), texts + padding))
        return header, records


def _as_written(path: Path, file: BinaryIO, sheet: str) -> Generator[tuple[int, Any], None, None]:
    """With formulas in place of values. It is a second reading, so it goes only as far as asked."""
    with closing(openpyxl.load_workbook(file, read_only=True)) as formulas:
        yield from enumerate(_rows(path, formulas[sheet]), 1)


def _has_no_value(cell: Any) -> bool:
    return cell.value is None and cell is not EMPTY_CELL and cell.data_type != "str"


def _require_saved_values(path: Path, cells: tuple[Any, ...], written: tuple[Any, ...]) -> None:
    for cell, source in zip(cells, written, strict=True):
        if source.data_type == "f" and _has_no_value(cell):
            raise DataError(
                f"{path}, cell {source.coordinate}: its formula has no saved value. "
                "Open the workbook in a spreadsheet program, and save it."
            )


def _header(path: Path, sheet: Any, columns: Collection[str]) -> Header:
    rows = ([_text(cell).strip() for cell in cells] for cells in _rows(path, sheet))
    filled = (Header(number, "", names) for number, names in enumerate(rows, 1) if any(names))
    candidates = islice(filled, MAX_LINES_ABOVE_HEADER)
    best = max(candidates, key=lambda header: header.fit(columns), default=Header(1, "", []))
    while best.names and not best.names[-1]:
        best.names.pop()
    return best


def _rows(path: Path, sheet: Any) -> Iterator[tuple[Any, ...]]:
    sheet.reset_dimensions()  # Some programs state them wrongly, which would cut rows off.
    count = 0
    for cells in sheet.iter_rows():
        if (count := count + max(len(cells), 1)) > MAX_CELLS:
            raise DataError(f"{path} has a sheet of over {MAX_CELLS:,} cells. {_OR_CSV}")
        yield cells


def _run_text(run: str | TextBlock) -> str:
    """A raised 2 after 10 must not make 102."""
    if isinstance(run, str) or run.font.vertAlign != "superscript":
        return str(run)
    if run.text in ("st", "nd", "rd", "th"):
        return run.text
    return f"^{run.text}" if run.text.lstrip("-").isalnum() else f"^({run.text})"


def _text(cell: Any) -> str:
    value = cell.value
    if isinstance(value, CellRichText):
        value = "".join(map(_run_text, value))
    if isinstance(value, str):
        return value.replace("_x000D_", "")  # Excel's way to write a carriage return.
    return "" if value is None else shown(value, cell.number_format)
