"""LiveCodeBench's releases, rows and encoded private tests."""

import base64
import hashlib
import json
import pickletools
import re
import zlib
from datetime import datetime
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field, TypeAdapter

from sealrun_data.convert import livecode_row, parse_if_json
from sealrun_data.errors import DataError
from sealrun_data.reading import Place, check_row
from sealrun_data.rows import Row, Text

# The file that each release adds, with its number of problems.
RELEASE_ROWS = {
    "test.jsonl": 400,
    "test2.jsonl": 111,
    "test3.jsonl": 101,
    "test4.jsonl": 101,
    "test5.jsonl": 167,
    "test6.jsonl": 175,
}
V6_SOURCE = "test6.jsonl"  # Kept out of validate and test, which would otherwise be reshuffled.
V6_FILE = "livecode_v6.jsonl"
MAX_PRIVATE_BYTES = 512 << 20

# From the benchmark's errata, by question id or LeetCode title.
_DEFECTS = {
    "several valid outputs": "abc311_c abc326_d abc327_b abc333_e abc343_a abc343_e abc362_c "
    "arc185_c find-words-containing-character find-the-peaks "
    "generate-binary-strings-without-adjacent-zeros",
    "interactive": "abc337_e abc355_e",
    "wrong tests": "abc350_c arc189_a apply-operations-to-make-string-empty most-frequent-ids",
}
_STRING_OPCODES = {"UNICODE", "SHORT_BINUNICODE", "BINUNICODE", "BINUNICODE8"}
_FRAMING_OPCODES = {"PROTO", "FRAME", "MEMOIZE", "PUT", "BINPUT", "LONG_BINPUT", "STOP"}
_JSON = BeforeValidator(parse_if_json)


class Example(BaseModel):
    input: str
    output: str


class Metadata(BaseModel):
    func_name: str | None = None


class LiveCodeMeta(BaseModel):
    question_id: Text
    contest_date: datetime
    public_test_cases: Annotated[list[Example], _JSON]
    private_test_cases: Annotated[str | list[Example], _JSON] = Field(default_factory=list)
    metadata: Annotated[Metadata, BeforeValidator(lambda v: parse_if_json(v) or {})] = Metadata()
    platform: str = ""
    starter_code: str = ""
    source_file: str = ""


_EXAMPLES = TypeAdapter(list[Example])


class LiveCodeRow(Row):
    problem: Text
    level: str = ""
    meta: LiveCodeMeta

    def source_id(self) -> str:
        return self.meta.question_id

    def defect(self) -> str:
        names = {self.meta.question_id, self.problem.partition("\n")[0]}
        return next((kind for kind, listed in _DEFECTS.items() if names & {*listed.split()}), "")

    def tests_digest(self) -> str:
        tests = {"public_test_cases", "private_test_cases", "metadata"}
        return hashlib.sha256(self.meta.model_dump_json(include=tests).encode()).hexdigest()

    def private_tests(self, place: Place) -> list[Example]:
        stored = self.meta.private_test_cases
        if not isinstance(stored, str):
            return stored
        try:
            return _EXAMPLES.validate_python(json.loads(_decode(stored))) if stored else []
        except (ValueError, zlib.error, RecursionError) as error:
            reason = str(error).partition("\n")[0]
            raise DataError(f"{place}, field 'private_test_cases': {reason}.") from None


def _decode(blob: str) -> str:
    """Base64 of zlib of a pickled string. Unpickling could run code, so its opcodes are read."""
    inflater = zlib.decompressobj()
    pickled = inflater.decompress(base64.b64decode(blob), MAX_PRIVATE_BYTES + 1)
    if len(pickled) > MAX_PRIVATE_BYTES:
        raise ValueError(f"the tests are over {MAX_PRIVATE_BYTES >> 20} MiB when decoded")
    if not inflater.eof:
        raise ValueError("the tests are cut short")
    strings = []
    for count, (opcode, argument, _) in enumerate(pickletools.genops(pickled)):
        if opcode.name in _STRING_OPCODES:
            strings.append(str(argument))
        elif opcode.name not in _FRAMING_OPCODES or count > 16:
            raise ValueError(f"the pickle holds {opcode.name}; only one string is allowed")
    if len(strings) != 1:
        raise ValueError("the pickle must hold exactly one string")
    return strings[0]


def check_problem(place: Place, fields: dict[str, Any]) -> LiveCodeRow:
    """Takes a converted row, or one as the Hub has it."""
    if "question_content" in fields:
        fields = livecode_row(place, fields)
    return check_row(LiveCodeRow, place, fields)


def release_files(release: str) -> list[str]:
    """`release_v3` is everything up to v3, `v3` only what it added, and `v2_v4` a range."""
    files = list(RELEASE_ROWS)
    if release == "release_latest":
        return files
    if match := re.fullmatch(r"(release_)?v([1-6])(?:_v([1-6]))?", release):
        first = 1 if match[1] else int(match[2])
        if chosen := files[first - 1 : int(match[3] or match[2])]:
            return chosen
    raise DataError(
        f"LiveCodeBench has no release {release!r}. Use release_v1 to release_v6, "
        "release_latest, one addition such as v5, or a range such as v4_v5."
    )
