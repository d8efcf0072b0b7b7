"""The names of the tests that failed, from a CTRF or JUnit report, or else from a runner's output.

All of it is untrusted, since the tests run the agent's code. No score depends on it.
"""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from xml.etree import ElementTree

MAX_FILES = 200
MAX_REPORT_BYTES = 32 << 20  # Of all the reports of one kind.
MAX_OUTPUT_BYTES = 4 << 20  # Of all the output. A longer file is read at both ends.
MAX_LINE, MAX_NAME = 1000, 300

_COLOUR = re.compile(r"\x1b\[[\d;]{0,30}[mK]")
_PYTEST_ID = r"[^\s:]+\.py(?:::[^\s\[]+(?:\[.*?\])?)?"
_PYTEST = re.compile(rf"^(?:FAILED|ERROR) ({_PYTEST_ID})(?= - |$)", re.M)
_PYTEST_VERBOSE = re.compile(rf"^({_PYTEST_ID}) (?:FAILED|ERROR)\b", re.M)
_PYTEST_PART = re.compile(r"^=+ (.*) =+$", re.M)
_PYTEST_TITLE = re.compile(r"^_+ (?:ERROR (?:collecting|at \w+ of) )?([^_\s].*) _+$", re.M)
_UNITTEST = re.compile(r"^={70}\n(?:FAIL|ERROR): (\S+) \(([^\s)]+)\)", re.M)
_JEST = re.compile(r"^FAIL (?:\./)?(\S+)|^  ● (?!Console$)(.+)", re.M)
_MOCHA_END = re.compile(r"^  \d+ failing$", re.M)
_MOCHA = re.compile(r"^  \d+\) ((?:.+\n {7,}(?=\S)){0,10}.+):$", re.M)
_NODE = re.compile(r"^test at .+\n✖ (.+) \([\d.]+ms\)$", re.M)
_TAP = re.compile(r"^( *)not ok\b ?(\d*) ?-? ?(.*)", re.M)
_GO = re.compile(r'(?:^ *|"Output":" *)--- FAIL: (\S+) \(', re.M)
_ONE_LINE = re.compile(
    r"^ FAIL  (?:(\S+) \[ \S+ \]|(.+ > .+))$"  # Vitest
    r"|^test (.+?)(?: - should panic)? \.\.\. FAILED$|^(\S+) --- FAILED$"  # Cargo
    r"|^\[ERROR\] (?!Tests run)(\S+) +(?:-- )?Time elapsed: .* <<< (?:FAILURE|ERROR)!$",  # Maven
    re.M,
)


def failed_tests_in(folder: Path) -> list[str]:
    """Each once. The first kind of file that names any counts, as the others name the same."""
    files = sorted(p for p in islice(folder.rglob("*"), 2000) if p.is_file() and not p.is_symlink())
    for endings, read, room in (
        ((".json",), from_ctrf, MAX_REPORT_BYTES),
        ((".xml",), from_junit, MAX_REPORT_BYTES),
        ((".txt", ".log", ".tap", ".out"), from_output, MAX_OUTPUT_BYTES),
    ):
        own = [path for path in files if path.suffix.lower() in endings][:MAX_FILES]
        names = (name for text in _texts(own, room) for name in read(text))
        if found := dict.fromkeys(filter(None, (" ".join(n.split())[:MAX_NAME] for n in names))):
            return list(found)
    return []


def from_ctrf(text: str) -> list[str]:
    with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
        tests = json.loads(text)["results"]["tests"]
        return [str(test["name"]) for test in tests if test.get("status") == "failed"]
    return []


def from_junit(text: str) -> Iterator[str]:
    if "<!ENTITY" in text:  # Entities can make a small file vast.
        return
    with suppress(ElementTree.ParseError, ValueError):
        for case in ElementTree.fromstring(text.lstrip()).iterfind(".//{*}testcase"):
            marks = {mark.tag.rpartition("}")[2] for mark in case}
            if marks & {"failure", "error"} and "skipped" not in marks:
                group, name = case.get("classname", ""), case.get("name", "")
                # Node calls every class `test`, and Jest repeats the name there.
                yield name if group in ("", "test", name) else f"{group}.{name}"


def from_output(output: str) -> Iterator[str]:
    lines = without_colour(output).splitlines()
    text = "\n".join(line[:MAX_LINE].rstrip() for line in lines)
    yield from _pytest(text)
    for name, place in _UNITTEST.findall(text):
        yield place if place.endswith(f".{name}") else f"{place}.{name}"
    yield from _jest(text)
    for listing in _MOCHA_END.split(text)[1:]:
        yield from _MOCHA.findall(listing)
    yield from _NODE.findall(text)
    yield from _tap(text)
    names = _GO.findall(text)
    parents = {name.rpartition("/")[0] for name in names}
    yield from (name for name in names if name not in parents)
    yield from map("".join, _ONE_LINE.findall(text))


def without_colour(output: str) -> str:
    return _COLOUR.sub("", output)


def _pytest(text: str) -> Iterable[str]:
    """Its summary, or else its lines for each test, or else the titles of its tracebacks."""
    if names := _PYTEST.findall(text) or _PYTEST_VERBOSE.findall(text):
        return names
    parts = _PYTEST_PART.split(text)
    pairs = zip(parts[1::2], parts[2::2], strict=True)
    failures = (body for title, body in pairs if title in ("FAILURES", "ERRORS"))
    return (name for body in failures for name in _PYTEST_TITLE.findall(body))


def _jest(text: str) -> Iterator[str]:
    file = ""
    for new_file, name in _JEST.findall(text):
        file = new_file or file
        if file and name:
            yield file if name == "Test suite failed to run" else name


def _tap(text: str) -> Iterator[str]:
    """A suite fails after a test in it, which is indented further."""
    last = 0
    for indent, number, name in _TAP.findall(text):
        if not re.search(r"(?i)(?:^| )# (?:todo|skip)", name):
            if len(indent) >= last and (number or name):
                yield name.replace("\\#", "#") or f"test {number}"
            last = len(indent)


def _texts(files: list[Path], room: int) -> Iterator[str]:
    """The smallest first, so that a huge one does not take the room of the others."""
    with suppress(OSError):
        for size, path in sorted((path.stat().st_size, path) for path in files):
            with path.open("rb") as file:
                content = file.read(min(size, room // 2))
                file.seek(max(len(content), size - room // 2))
                content += file.read(room // 2)
            room -= len(content)
            yield content.decode("utf-8-sig", errors="replace")
