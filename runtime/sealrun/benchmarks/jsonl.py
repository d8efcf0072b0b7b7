"""What the catalog's benchmarks share: finding `<name>_<split>.jsonl` and checking its rows."""

import hashlib
import typing
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

from pydantic import ValidationError

from sealrun.benchmarks.base import Benchmark, Case, Reference
from sealrun.benchmarks.cases import Cases, Parts
from sealrun.core.errors import UserError
from sealrun.core.scores import Protocol, Verdict
from sealrun_data import catalog
from sealrun_data.errors import DataError
from sealrun_data.reading import Model, Place, check_row, first_problem
from sealrun_data.sources import read_rows


class _Row(typing.Protocol):
    def source_id(self) -> str | None: ...


RowType = TypeVar("RowType", bound=_Row)

_SPLITS = (*catalog.SPLITS, "all", "sample")
_NOT_COMPARABLE = "not comparable with the official leaderboard"


def parse_options(model: type[Model], options: Mapping[str, Any]) -> Model:
    """Values arrive as text from flags, or typed from YAML."""
    try:
        return model.model_validate(options)
    except ValidationError as error:
        name, reason = first_problem(error)
        raise UserError(f"Option '{name}': {reason}.") from None


class JsonlBenchmark(Benchmark[Reference], Generic[RowType, Reference]):
    scorer_version = "3"
    row_type: Any  # The `Row` that checks each, unless `rows` is overridden.
    title: ClassVar[str]
    metric: ClassVar[str] = "accuracy"
    caveats: ClassVar[tuple[str, ...]] = ()
    whole_test_set: ClassVar[int | None] = None  # Its size, if validate + test make it up.

    def _settle_arguments(self) -> None:
        asked = self.split
        self.split = asked.strip().lower() if asked else None
        if self.split not in (None, *_SPLITS):
            raise UserError(f"{self.name} has no split {asked!r}. Use {', '.join(_SPLITS)}.")
        self.files = self.find_files()

    @abstractmethod
    def prompt(self, row: RowType) -> str: ...

    @abstractmethod
    def reference(self, row: RowType, place: Place) -> Reference:
        """Its `repr` must change whenever a verdict could."""

    @abstractmethod
    def score_reply(self, reference: Reference, reply: str) -> Verdict: ...

    def tags(self, row: RowType) -> dict[str, str]:
        return {}

    def inputs(self, row: RowType) -> Path | None:
        return None

    def rows(self) -> Iterator[tuple[Place, RowType]]:
        for path in self.files:
            for place, fields in read_rows(path, tuple(self.row_type.model_fields)):
                yield place, check_row(self.row_type, place, fields)

    def load(self) -> Sequence[Case[Reference]]:
        if not (cases := Cases[Reference](self._parts())):
            raise DataError(f"{self.files[0]} has no rows.")
        return cases

    def _parts(self) -> Iterator[Parts]:
        rows = self.rows()  # It may settle options.
        options = sorted(self.options.items())
        after_reference = f", {options!a})"
        for number, (place, row) in enumerate(rows):
            id, reference = (row.source_id() or str(number)).strip(), self.reference(row, place)
            digest = hashlib.sha256(f"({reference!a}{after_reference}".encode()).hexdigest()
            if not all((tags := self.tags(row)).values()):
                tags = {name: value for name, value in tags.items() if value}
            if not (prompt := self.prompt(row)).isascii():
                prompt = prompt.encode(errors="replace").decode()  # No lone surrogates.
            yield id, prompt, digest, self.inputs(row), reference, tags, tuple(place)

    def score(self, reference: Reference, answer: bytes) -> Verdict:
        return self.score_reply(reference, answer.decode("utf-8-sig", errors="replace"))

    def protocol(self) -> Protocol:
        caveats = (*self.caveats, *filter(None, [self.sample_warning()]))
        return Protocol(f"{self.title}, {self.describe_rows()}", self.metric, caveats)

    def sample_warning(self) -> str:
        if self.split != "sample":
            return ""
        return f"SAMPLE DATA: these are three rows of Sealrun's own, NOT {self.title}."

    def describe_rows(self) -> str:
        if self.split == "sample":
            return "Sealrun's own sample rows (not a benchmark result)"
        if self.split is None:
            return f"rows of {self.files[0].name} ({_NOT_COMPARABLE})"
        if self.split == "all" and self.whole_test_set:
            return f"validate and test together ({self.whole_test_set:,} problems when complete)"
        split = "validate and test splits" if self.split == "all" else f"{self.split} split"
        return f"repository-local {split} ({_NOT_COMPARABLE})"

    def find_files(self) -> list[Path]:
        """Also settles `data` and `split`, so that a resumed run reads the same rows."""
        folder = self.data or catalog.default_folder()
        present = [s for s in catalog.SPLITS if catalog.split_file(folder, self.name, s).is_file()]
        if self.split == "sample" or not (self.data or self.split or present):
            self.data, self.split = None, "sample"
            return [catalog.sample_file(self.name)]
        if self.data and not self.data.exists():
            raise UserError(f"{self.data} does not exist. Give a datasets folder or a JSONL file.")
        self.data = folder.absolute()
        if self.data.is_file():
            names = {f"{self.name}_{split}.jsonl": split for split in catalog.SPLITS}
            named = names.get(self.data.name)
            if self.split not in (None, named):
                raise UserError(f"{self.data} is one file, so leave out the split {self.split!r}.")
            self.split = named
            return [self.data]
        self.split = self.split or "test"
        wanted = catalog.SPLITS if self.split == "all" else (self.split,)
        if missing := [split for split in wanted if split not in present]:
            other = "".join(f", or use --split {split}" for split in present)
            raise UserError(
                f"{catalog.split_file(folder, self.name, missing[0])} does not exist. "
                f"Run `runtime data download {self.name}`{other}."
            )
        return [catalog.split_file(self.data, self.name, split) for split in wanted]
