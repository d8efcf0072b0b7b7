"""Reads a YAML file of settings, with names and a program's words kept as they were typed."""

import re
from pathlib import Path

import yaml

from sealrun.core.aliases import Raw
from sealrun.core.errors import UserError
from sealrun.core.settings.schema import SECTIONS, plain_keys
from sealrun_data import yaml_limits
from sealrun_data.reading import read_text

MAX_FILE_BYTES = 256 << 10
MAX_VALUES = 50_000  # With aliases expanded.
MAX_NESTING = 20

_NAMES = re.compile(r"tasks|id|name|label|data|split|subset|(?:\w+_)?models?|\w+_columns?")
# All that describes a program is text: its words, its variables, its version and its paths.
_PROGRAM = {
    "command",
    "environment",
    "args",
    "env",
    "version",
    "files",
    "folder",
    "image",
    "pip",
    "npm",
}


def read_yaml(path: Path) -> Raw:
    try:
        text = read_text(path, MAX_FILE_BYTES, "Is it a settings file?")
        if not yaml_limits.fits(
            text, yaml.SafeLoader, max_depth=MAX_NESTING, max_values=MAX_VALUES
        ):
            raise UserError(f"{path} is over {MAX_NESTING} levels deep or {MAX_VALUES:,} values.")
        root = yaml.compose(text, yaml.SafeLoader)
        _refuse_repeated_keys(path, root)
        _keep_names_as_written(root)
        loaded = root and yaml.SafeLoader("").construct_document(root)
    except yaml.MarkedYAMLError as error:  # Its own text quotes the line, which may hold a key.
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise UserError(f"{path}, line {line}: not valid YAML: {error.problem}.") from None
    except (yaml.YAMLError, ValueError):
        raise UserError(f"{path} is not valid YAML text. Save it as UTF-8.") from None
    if not isinstance(loaded, dict):
        raise UserError(f"{path} must hold `key: value` settings.")
    return {k: v for k, v in plain_keys(loaded).items() if v is not None or k not in SECTIONS}


def _keep_names_as_written(node: yaml.Node | None, key: str = "") -> None:
    """YAML would read 010, 1.10 and off as 8, 1.1 and false."""
    if isinstance(node, yaml.MappingNode):
        named = [(str(k.value).strip().lower().replace("-", "_"), v) for k, v in node.value]
        is_program = key != "options" and any(
            name in ("command", "environment")
            or (name in ("name", "file") and str(child.value).endswith((".yaml", ".yml")))
            for name, child in named
        )
        for name, child in named:
            if is_program and name in _PROGRAM and not child.tag.endswith(":null"):
                _make_text(child)
            elif name != "extra_body":
                _keep_names_as_written(child, name)
    elif isinstance(node, yaml.SequenceNode):
        for child in node.value:
            _keep_names_as_written(child, key)
    elif node and _NAMES.fullmatch(key) and not node.tag.endswith(":null"):
        _make_text(node)


def _make_text(node: yaml.Node) -> None:
    if isinstance(node, yaml.MappingNode):
        for key, child in node.value:
            _make_text(child)
            if not key.tag.endswith(":merge"):
                _make_text(key)
    elif isinstance(node, yaml.SequenceNode):
        for child in node.value:
            _make_text(child)
    else:
        node.tag = "tag:yaml.org,2002:str"


def _refuse_repeated_keys(path: Path, root: yaml.Node | None) -> None:
    nodes = [root]
    for node in nodes:  # Grows as it is walked.
        if isinstance(node, yaml.SequenceNode):
            nodes += node.value
        elif isinstance(node, yaml.MappingNode):
            seen = set()
            for key, child in node.value:
                if (name := str(key.value)) in seen:
                    line = key.start_mark.line + 1
                    raise UserError(f"{path}, line {line}: '{name}' is set twice. Keep one.")
                seen.add(name)
                nodes.append(child)
