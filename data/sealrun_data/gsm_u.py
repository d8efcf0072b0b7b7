"""GSM-U's items, and the whole problems that they are made from: a file, or a set on the Hub."""

import re
from collections import defaultdict
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from pydantic import Field, ValidationInfo, field_validator

from sealrun_data import catalog
from sealrun_data.errors import DataError
from sealrun_data.reading import Place, read_jsonl
from sealrun_data.rows import Row, Text

SAMPLE_FILE = catalog.sample_file("gsm_u")
MAX_FACTS = 2
MAX_QUESTION_CHARACTERS = 20_000

_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)
_FILE_ENDINGS = (".jsonl", ".json", ".csv", ".txt", ".parquet")
_DEFAULT_CONFIGS = ("main", "default", "data", "")


class Item(Row):
    id: Text | None = None
    underspecified_question: Text
    missing_informations: list[Text] = Field(min_length=1, max_length=MAX_FACTS)
    number_of_information_reduced: int
    answer: Text

    @field_validator("number_of_information_reduced")
    @classmethod
    def _counts_the_facts(cls, number: int, info: ValidationInfo) -> int:
        facts = info.data.get("missing_informations")
        if facts and number != len(facts):
            raise ValueError(f"is {number}, but missing_informations holds {len(facts)}")
        return number

    def source_id(self) -> str | None:
        return self.id


def source_rows(source: str, split: str) -> Iterator[tuple[Place, dict[str, Any]]]:
    """A file of that name wins over a data set id."""
    path = Path(source).expanduser()
    if path.exists():
        files = [path]
    elif _HUB_ID.fullmatch(source) and not source.lower().endswith(_FILE_ENDINGS):
        files = _download(source, split.strip().lower())
    else:
        raise DataError(
            f"{source} does not exist. Give a JSONL file, or a data set id such as openai/gsm8k."
        )
    for file in files:
        yield from _read_parquet(file) if file.suffix == ".parquet" else read_jsonl(file)


def _download(repo_id: str, split: str) -> list[Path]:
    from sealrun_data import hub

    in_split = re.compile(rf"(?:^|[/_-]){re.escape(split)}[/_.-]")
    by_config = defaultdict(list)
    for name in hub.list_files(repo_id):
        if name.endswith((".parquet", ".jsonl")) and in_split.search(name):
            by_config[name.rpartition("/")[0].partition("/")[0]].append(name)
    if not by_config:
        raise DataError(
            f"{repo_id} has no Parquet or JSONL file for the split {split!r}. Check --data-split."
        )
    config = next((name for name in _DEFAULT_CONFIGS if name in by_config), None)
    if config is None and len(by_config) > 1:
        raise DataError(
            f"{repo_id} has several subsets ({', '.join(list(by_config)[:5])}) and no default. "
            "Download the file that you want, and give its path."
        )
    names = by_config[next(iter(by_config)) if config is None else config]
    if parquet := [name for name in names if name.endswith(".parquet")]:
        _require_parquet_reader(repo_id)
    folder = catalog.default_folder() / "hub" / repo_id
    return [hub.fetch(repo_id, name, folder) for name in parquet or names]


def _require_parquet_reader(what: object) -> None:
    if not find_spec("pyarrow"):
        raise DataError(
            f"{what} is stored as Parquet. Install its reader: run `pip install -e '.[parquet]'` "
            "in Sealrun's folder, or `pip install pyarrow`."
        )


def _read_parquet(path: Path) -> Iterator[tuple[Place, dict[str, Any]]]:
    _require_parquet_reader(path)
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            rows = (row for batch in file.iter_batches(1024) for row in batch.to_pylist())
            for number, row in enumerate(rows, 1):
                yield Place(path, number), row
    except (pyarrow.ArrowException, OSError) as error:
        raise DataError(f"{path} is not whole Parquet ({error}). Replace or delete it.") from None
