"""Reads and checks a task's gold table and its config."""

import hashlib
import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sealrun_eval.dataspace.cells import Rule, canonical
from sealrun_eval.dataspace.table import Table, TableError, parse_table, read_bounded

SCHEMA_VERSION = "1.0"
TASK_NAME = re.compile(r"task_([0-9]+)")


class GoldError(Exception):
    """A gold table or config cannot be used, so nothing can be scored against it."""


@dataclass(frozen=True)
class Gold:
    table: Table
    rules: tuple[Rule, ...]
    order_sensitive: bool
    digest: str  # Of both files.


def load_gold(gold_path: Path, config_path: Path) -> Gold:
    try:
        config_bytes = read_bounded(config_path)
        rules, order_sensitive = _parse_config(json.loads(config_bytes), config_path.stem)
    except (TableError, ValueError, RecursionError) as error:
        raise GoldError(f"Bad config {config_path}: {error}.") from None
    try:
        gold_bytes = read_bounded(gold_path)
        table = parse_table(gold_bytes)
        _check_cells(table, rules)
    except TableError as error:
        raise GoldError(f"Bad gold table {gold_path}: {error}.") from None
    digest = hashlib.sha256(config_bytes + b"\0" + gold_bytes).hexdigest()
    return Gold(table, rules, order_sensitive, digest)


def _parse_config(config: Any, task_id: str) -> tuple[tuple[Rule, ...], bool]:
    _choice(config, "schema_version", (SCHEMA_VERSION,))
    _choice(config, "task_id", (task_id,))
    columns = config.get("columns")
    if not isinstance(columns, list) or not columns:
        raise ValueError("columns must be a list of at least one column")
    rules = []
    for index, column in enumerate(columns):
        try:
            rules.append(_parse_rule(column, index))
        except ValueError as error:
            raise ValueError(f"in columns[{index}], {error}") from None
    return tuple(rules), _choice(config, "order_sensitive", (True, False))


def _parse_rule(column: Any, index: int) -> Rule:
    _choice(column, "gold_index", (index,))
    if not isinstance(column.get("gold_name"), str):
        raise ValueError("gold_name must be text")
    kind = _choice(column, "type", ("text", "number", "date", "datetime", "boolean"))
    if kind != "number":
        return Rule(kind)
    comparison = column.get("comparison")
    if not isinstance(comparison, dict):
        raise ValueError("a number needs a comparison object")
    mode = _choice(comparison, "mode", ("integer", "decimal_places", "significant_digits"))
    digits = 0 if mode == "integer" else comparison.get("digits")
    if type(digits) is not int or not 0 <= digits <= 30:
        raise ValueError("digits must be a whole number from 0 to 30")
    unit = _choice(column, "unit", ("plain", "percentage_points", "fraction"), "plain")
    percent = _choice(column, "allow_percent_sign", (True, False), False)
    return Rule(kind, mode, digits, percent, is_fraction=percent and unit == "fraction")


def _choice(parent: Any, key: str, allowed: tuple[object, ...], default: object = None) -> Any:
    if not isinstance(parent, dict):
        raise ValueError(f"expected an object with {key}")
    value = parent.get(key, default)
    if value not in allowed or type(value) is not type(allowed[0]):
        raise ValueError(f"{key} must be {' or '.join(map(json.dumps, allowed))}")
    return value


def _check_cells(table: Table, rules: tuple[Rule, ...]) -> None:
    if len(table.columns) != len(rules):
        raise TableError(f"it has {len(table.columns)} columns, but its config has {len(rules)}")
    for number, (column, rule) in enumerate(zip(table.columns, rules, strict=True), 1):
        for cell in dict.fromkeys(column):
            if canonical(cell, rule) is None:
                row = column.index(cell) + 1
                raise TableError(f"row {row}, column {number}: {cell[:40]!r} is no valid {rule}")
