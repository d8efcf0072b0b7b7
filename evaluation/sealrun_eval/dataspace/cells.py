"""Turns a cell into a canonical string: under one rule, equal values give equal strings."""

import re
import unicodedata
from dataclasses import dataclass
from datetime import datetime, time, timezone
from decimal import MAX_EMAX, MAX_PREC, MIN_EMIN, ROUND_HALF_UP, Context, Decimal

NULL = ""
_NULL_WORDS = {"", "null", "none", "nan", "nat", "<na>"}
_BOOLEANS = {
    **dict.fromkeys(("1", "true", "yes", "y", "是"), "1"),
    **dict.fromkeys(("0", "false", "no", "n", "否"), "0"),
}
_NUMBER = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+|\d{1,3}(,\d{3})+(\.\d+)?)([eE][+-]?\d+)?")
_EXACT = Context(prec=MAX_PREC, rounding=ROUND_HALF_UP, Emin=MIN_EMIN, Emax=MAX_EMAX)
_PERCENT = Context(prec=28, Emin=MIN_EMIN, Emax=MAX_EMAX)  # The official division's precision.


@dataclass(frozen=True)
class Rule:
    """How the cells of one gold column are compared."""

    type: str
    mode: str | None = None
    digits: int = 0
    allow_percent_sign: bool = False
    is_fraction: bool = False

    def __str__(self) -> str:
        if self.mode in (None, "integer"):
            return self.mode or self.type
        return f"number to {self.digits} {str(self.mode).replace('_', ' ')}"


def canonical(cell: str, rule: Rule) -> str | None:
    """None when the cell is not of the rule's type."""
    cell = cell.strip()
    if rule.type == "text":
        return unicodedata.normalize("NFC", cell.replace("\r\n", "\n").replace("\r", "\n"))
    if cell.casefold() in _NULL_WORDS:
        return NULL
    if rule.type == "boolean":
        return _BOOLEANS.get(cell.casefold())
    try:
        return _number(cell, rule) if rule.type == "number" else _moment(cell, rule)
    except (ValueError, ArithmeticError):
        return None


def _number(cell: str, rule: Rule) -> str | None:
    is_percent = rule.allow_percent_sign and cell.endswith("%")
    if is_percent:
        cell = cell[:-1].rstrip()
    if not _NUMBER.fullmatch(cell):
        return None
    value = Decimal(cell.replace(",", ""))
    if is_percent and rule.is_fraction:
        value = _PERCENT.divide(value, 100)
    significant = rule.mode == "significant_digits"
    last_place = value.adjusted() + 1 - rule.digits if significant else -rule.digits
    # Digits are only ever dropped. Padding would write out a billion zeros for 1e999999999.
    if int(value.as_tuple().exponent) < last_place:
        rounded = _EXACT.quantize(value, Decimal((0, (1,), last_place)))
        if rule.mode == "integer" and rounded != value:
            return None
        value = rounded
    return str(_EXACT.normalize(value)) if value else "0"


def _moment(cell: str, rule: Rule) -> str | None:
    moment = datetime.fromisoformat(cell.replace("Z", "+00:00"))
    if moment.tzinfo:
        moment = moment.astimezone(timezone.utc)  # noqa: UP017 - a system Python may be 3.10
    if rule.type == "datetime":
        return moment.isoformat()
    return moment.date().isoformat() if moment.time() == time.min else None
