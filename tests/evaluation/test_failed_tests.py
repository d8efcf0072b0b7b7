"""The readers of failed tests, on what real runners wrote for small suites (runner_output/).

The runners were pytest 9 with pytest-json-ctrf, unittest of Python 3.11, Jest 29 with jest-junit,
Vitest 2, Mocha 10, Node 20, Go, Cargo 1.95 and Maven's Surefire 3.2. Only paths were changed.
"""

import shutil
from pathlib import Path

import pytest

from sealrun_eval.failed_tests import failed_tests_in

OUTPUT = Path(__file__).with_name("runner_output")
PYTEST = ["test_sum", "test_text[a - b]", "TestGroup::test_inner", "test_setup"]
IDS = [f"tests/test_outputs.py::{name}" for name in PYTEST]
DOTTED = [name.replace("::", ".") for name in PYTEST]
NODE = ["takes 10% off", "costs nothing", "stands alone"]


def nested(joint, start=""):
    paths = (["cart", NODE[0]], ["cart", "when empty", NODE[1]], [NODE[2]])
    return [start + joint.join(path) for path in paths]


EXPECTED = {
    "pytest.txt": IDS,
    "pytest-verbose.txt": IDS,
    "pytest-ctrf.json": IDS,
    "pytest-no-summary.txt": DOTTED,
    "pytest-collection.txt": ["test_import.py"],
    "pytest-junit.xml": [f"tests.test_outputs.{name}" for name in DOTTED],
    "unittest.txt": [f"check_unit.Merge.test_{name}" for name in ("each", "order", "raises")],
    "jest.txt": [*nested(" › "), "b.test.js"],
    "jest-junit.xml": nested(" "),
    "vitest.txt": [*nested(" > ", "a.test.js > "), "b.test.js"],
    "mocha.txt": nested(" "),
    **dict.fromkeys(("node-tap.txt", "node-spec.txt", "node-junit.xml"), NODE),
    **dict.fromkeys(("go.txt", "go-json.txt"), ("TestTotal", "TestTable/empty_cart")),
    **dict.fromkeys(("cargo.txt", "cargo-quiet.txt"), ("tests::refuses", "tests::total")),
    "maven.txt": ["shop.CartTest.raises", "shop.CartTest.total"],
}


@pytest.mark.parametrize("name", EXPECTED)
@pytest.mark.parametrize("ending", [b"\n", b"\r\n"])
def test_each_runners_failures_are_named_and_nothing_else(name, ending, tmp_path):
    (tmp_path / name).write_bytes((OUTPUT / name).read_bytes().replace(b"\n", ending))
    assert sorted(failed_tests_in(tmp_path)) == sorted(EXPECTED[name])


def test_a_report_comes_before_the_output_unless_it_is_damaged(tmp_path):
    shutil.copy(OUTPUT / "cargo.txt", tmp_path / "test-stdout.txt")
    (tmp_path / "reward.json").write_text('{"results": 0}')
    (tmp_path / "deep.json").write_text("[" * 100_000)
    (tmp_path / "cut.xml").write_bytes((OUTPUT / "pytest-junit.xml").read_bytes()[:-20])
    (tmp_path / "entities.xml").write_text(
        '<!DOCTYPE a [<!ENTITY b "c">]><a><testcase name="&b;"><failure/></testcase></a>'
    )
    assert failed_tests_in(tmp_path) == list(EXPECTED["cargo.txt"])
    (tmp_path / "reports").mkdir()
    shutil.copy(OUTPUT / "pytest-ctrf.json", tmp_path / "reports")
    assert failed_tests_in(tmp_path) == IDS


def test_the_end_of_a_huge_output_is_read(tmp_path):
    noise = b"FAILED a.py::" + b"[" * 3000 + b"\n" + b"_" * 3000 + b"\nERROR: no (again)\n\xff"
    output = noise * 2000 + b"\n" + (OUTPUT / "pytest.txt").read_bytes()
    (tmp_path / "test-stdout.txt").write_bytes(output)
    assert sorted(failed_tests_in(tmp_path)) == sorted(IDS)
