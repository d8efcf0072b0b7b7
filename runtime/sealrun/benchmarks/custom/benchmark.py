"""The `custom` benchmark: which columns make a task, and which scorer grades it."""

import logging
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from string import ascii_uppercase
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BaseModel, BeforeValidator, Field, field_validator

from sealrun.benchmarks.base import Case
from sealrun.benchmarks.custom import attachments, choices, golds
from sealrun.benchmarks.custom.cells import (
    SPREADSHEET_ERROR,
    Cells,
    Table,
    gold_number,
    is_filled,
    listed,
    written_list,
)
from sealrun.benchmarks.custom.option_columns import OptionColumns, find_option_columns, has_options
from sealrun.benchmarks.jsonl import JsonlBenchmark, parse_options
from sealrun.benchmarks.text.gsm8k import NUMBER_WANTED, score_number
from sealrun.benchmarks.text.math import BOX_WANTED, require_golds, score_math
from sealrun.benchmarks.text.qa import SHORT_ANSWER_WANTED, Golds, score_short_answer
from sealrun.core.errors import UserError
from sealrun.core.scores import Protocol, Verdict
from sealrun.core.settings.schema import AnyCase
from sealrun_data import sources
from sealrun_data.reading import Place, column_key, find_header, read_text
from sealrun_data.spool import Spool
from sealrun_data.subsets import ending
from sealrun_eval.choice import chosen_options
from sealrun_eval.math_answers import math_golds
from sealrun_eval.math_checker import MathChecker
from sealrun_eval.qa import musique_f1

log = logging.getLogger(__name__)

MAX_RUBRIC_BYTES = 256 << 10
USUAL_TAGS = ("tag", "tags", "category", "subject", "topic", "difficulty", "level", "type")
_ANSWER_WANTED = {
    "exact": SHORT_ANSWER_WANTED,
    "f1": SHORT_ANSWER_WANTED,
    "number": NUMBER_WANTED,
    "math": BOX_WANTED,
    "choice": SHORT_ANSWER_WANTED,  # For a row that has no options.
    "judge": "",
}
_PANDAS_GAPS = {"nan", "<NA>", "NaT"}
_MAY_BE_MISSING = {"NaN", "N/A", "n/a", "NA", "null", "NULL"}
_INDEX_COLUMN = re.compile(r"|Unnamed: \d+(?:\.\d+)?|__index_level_\d+__")  # As pandas saves one.

Names = Annotated[list[str] | None, BeforeValidator(lambda given: listed(given, ","))]


class Options(BaseModel, coerce_numbers_to_str=True):
    question_column: str = "question"
    answer_column: str = "answer"
    id_column: str | None = None
    choices_column: Names = None
    files_column: str | None = None
    tag_columns: Names = None
    scorer: str | None = None
    rubric: str | None = None
    answer_is: Annotated[Literal["letter", "text", "index0", "index1", "mask"] | None, AnyCase] = (
        None
    )
    right_options: Annotated[Literal["all", "any"] | None, AnyCase] = None
    decimal: Annotated[Literal["point", "comma"] | None, AnyCase] = None
    dataset: str | None = Field(None, pattern=f"^{sources.HUB_ID}$")
    subset: str | None = None

    @field_validator("scorer")
    @classmethod
    def _known(cls, scorer: str | None) -> str | None:
        if scorer is not None and scorer.lower() not in _ANSWER_WANTED:
            raise ValueError(f"must be one of {', '.join(_ANSWER_WANTED)}")
        return scorer and scorer.lower()


class CustomRow(NamedTuple):
    id: str | None
    question: str
    answers: Golds
    options: dict[str, str]
    gold: golds.Gold | None  # For the choice scorer.
    files: Golds
    folder: Path | None
    tags: dict[str, str]

    def source_id(self) -> str | None:
        return self.id


@dataclass(frozen=True)
class Choice:
    letters: Golds
    options: Golds
    needs_all: bool = False


@dataclass(frozen=True)
class ForJudge:
    question: str
    answers: Golds
    rubric: str | None


Reference = Golds | Choice | ForJudge


class CustomBenchmark(JsonlBenchmark[CustomRow, Reference]):
    name = "custom"
    option_names = tuple(Options.model_fields)

    def _settle_arguments(self) -> None:
        self._settings = settings = parse_options(Options, self.options)
        if self.data and sources.is_hub_id(str(self.data)):
            # Kept as an option, since it is no path.
            settings.dataset, self.data = str(self.data), None
        if self.split and not settings.dataset:
            raise UserError("A file of your own has no splits. Leave out --split.")
        self.split = self.split if settings.dataset else None
        self.files = self.find_files()
        if settings.rubric and settings.scorer not in (None, "judge"):
            raise UserError(f"The {settings.scorer} scorer takes no rubric. Use scorer=judge.")
        if settings.rubric and os.path.isfile(settings.rubric):
            settings.rubric = os.path.abspath(settings.rubric)
        self._settle_scorer("judge" if settings.rubric else None)
        self._files_column = "files" if settings.files_column is None else settings.files_column
        self._checker = MathChecker()
        self._notes: dict[str, None] = {}
        self._rubric: str | None = None
        self._separator: str | None = None
        self._forms: Sequence[str] = ()
        self._asks_for_several = False

    def _settle_scorer(self, default: str | None) -> None:
        self._settings.scorer = self._settings.scorer or default
        self.needs_judge = self._settings.scorer == "judge"
        self.options = self._settings.model_dump(exclude_none=True)

    def find_files(self) -> list[Path]:
        if self._settings.dataset and not self.data:
            return []  # Downloaded by `load`.
        if self.data is None or not self.data.is_file():
            problem = f"{self.data} is not a file. " if self.data else ""
            raise UserError(
                f"{problem}The custom benchmark needs --data: a CSV, TSV, Excel, JSON, JSONL or "
                "Parquet file, or a data set id such as openai/gsm8k."
            )
        self.data = self.data.absolute()
        return [self.data]

    def load(self) -> Sequence[Case[Reference]]:
        settings = self._settings
        if settings.dataset and not self.data:
            found = sources.hub_rows(settings.dataset, self.split, settings.subset)
            self.files, self.split = found.files, found.split
            self._notes |= dict.fromkeys(filter(None, [found.note]))
        self._rubric = rubric = settings.rubric
        if rubric and (os.path.isfile(rubric) or rubric.lower().endswith((".md", ".txt"))):
            self._rubric = read_text(Path(rubric), MAX_RUBRIC_BYTES, "Shorten the rubric.").strip()
        cases = super().load()
        for note in self._notes:
            log.warning("Note: %s", note)
        return cases

    def rows(self) -> Iterator[tuple[Place, CustomRow]]:
        """What the columns mean is settled for the whole table, never by its first row."""
        settings, table = self._settings, Table(self._fields())
        id_column = _id_column(table) if settings.id_column is None else settings.id_column
        asked = settings.question_column, settings.answer_column
        taken = [*asked, id_column, settings.files_column or "files"]
        taken += settings.tag_columns or USUAL_TAGS
        columns = OptionColumns(settings.choices_column or ())
        if settings.choices_column is None and table:
            columns = find_option_columns(table, *asked, taken, settings.scorer)
        self._settle_scorer("choice" if columns.names else "exact")
        rows = self._read(table, id_column, columns)
        return self._with_forms_settled(rows) if settings.scorer == "choice" else rows

    def _read(
        self, table: Table, id_column: str, columns: OptionColumns
    ) -> Iterator[tuple[Place, CustomRow]]:
        settings, ignored = self._settings, dict[str, None]()
        used = [settings.question_column, settings.answer_column, id_column, self._files_column]
        tags_by_layout: dict[tuple[str, ...], dict[str, str]] = {}
        for cells in table:
            if (tags := tags_by_layout.get(cells.names)) is None:
                self._require_named_columns(cells)
                tag_columns = self._tag_columns(cells)
                tags = tags_by_layout[cells.names] = {column_key(c): c for c in tag_columns}
                found = {cells.find(name) for name in (*used, *columns.names, *tag_columns) if name}
                unused = (name for name in cells.names if name not in found)
                ignored |= {name: None for name in unused if not _INDEX_COLUMN.fullmatch(name)}
            yield cells.place, self._row(cells, id_column, columns, tags)
        if ignored:
            self._notes[f"Columns that were ignored: {', '.join([*ignored][:30])}."] = None

    def _with_forms_settled(
        self, rows: Iterable[tuple[Place, CustomRow]]
    ) -> Iterator[tuple[Place, CustomRow]]:
        """No gold names an option until all of them have shown how they are written."""
        settings, kept = self._settings, Spool[tuple[tuple[Any, ...], tuple[Any, ...]]]()
        one_of_each_kind: dict[object, golds.Gold] = {}
        may_name_several = False
        for place, row in rows:
            if gold := row.gold:
                one_of_each_kind[bool(gold.options), *gold.readings] = gold
                may_name_several |= max(map(len, (gold.answers, *gold.readings.values()))) > 1
            kept.append((tuple(place), tuple(row)))

        def again() -> Iterator[tuple[Place, CustomRow]]:
            return ((Place._make(place), CustomRow._make(row)) for place, row in kept)

        written = [*one_of_each_kind.values()]
        self._forms = [settings.answer_is] if settings.answer_is else golds.table_forms(written)
        self._asks_for_several = settings.right_options == "all" or (
            may_name_several
            and any(self._choice(row, place).needs_all for place, row in again() if row.gold)
        )
        return again()

    def _fields(self) -> Iterator[tuple[Place, dict[str, Any]]]:
        settings = self._settings
        wanted = [settings.question_column, settings.answer_column, settings.id_column or "id"]
        wanted += [*(settings.choices_column or ["choices"]), settings.files_column or "files"]
        wanted += ["task_id", "options"]
        for path in self.files:
            if sources.is_table(path):
                self._separator = find_header(path, wanted).separator
            elif sources.is_workbook(path):
                self._separator = ","
            rows = sources.read_rows(path, wanted, settings.subset)
            yield from map(_without_binary, rows) if ending(path.name) == ".parquet" else rows

    def _require_named_columns(self, cells: Cells) -> None:
        settings = self._settings
        named = (*(settings.tag_columns or ()), *(settings.choices_column or ()))
        if self._separator:  # In JSON, a row may leave a field out.
            for column in (*named, settings.files_column):
                if column and cells.find(column) is None:
                    raise cells.refuse(column, f"missing. The row has {list(cells.fields)[:20]}.")

    def _tag_columns(self, cells: Cells) -> list[str]:
        settings = self._settings
        if settings.tag_columns is not None:
            return settings.tag_columns
        return [
            name
            for name in cells.fields
            if column_key(name) in USUAL_TAGS or column_key(name).startswith(("tag_", "tag:"))
            if cells.find(settings.answer_column) != name != cells.find(settings.question_column)
        ]

    def _row(
        self, cells: Cells, id_column: str, columns: OptionColumns, tag_columns: dict[str, str]
    ) -> CustomRow:
        settings, files_column = self._settings, self._files_column
        files, folder = cells.get(files_column), None
        if files := files and listed(files, "\n|;"):
            try:
                folder, files = attachments.gather(
                    cells.checked(files_column, files), cells.place.path
                )
            except ValueError as error:
                raise cells.refuse(files_column, str(error)) from None
        question, answers = "\n".join(cells.texts(settings.question_column)), self._answers(cells)
        options = choices.read_options(cells, columns.names) if columns.names else {}
        if columns.are_wrong and options:
            options = choices.mixed(question, answers[0], [*options.values()])
        has_id = id_column and (settings.id_column or cells.find(id_column))
        id = cells.texts(id_column)[0] if has_id else None
        is_choice, tags = settings.scorer == "choice", {}
        gold = self._gold(cells, question, answers, options, columns) if is_choice else None
        for key, column in tag_columns.items():
            tags[key] = _tag(cells.get(column))
        return CustomRow(id, question, answers, options, gold, tuple(files or ()), folder, tags)

    def _gold(
        self,
        cells: Cells,
        question: str,
        answers: Golds,
        options: dict[str, str],
        columns: OptionColumns,
    ) -> golds.Gold | None:
        """None for a row that is no choice, such as an open question among those that are."""
        if columns.are_wrong and options:
            return golds.Gold([a for a, text in options.items() if text == answers[0]], {})
        # A gold may be the name of its option's column, such as option2.
        keys = zip(map(column_key, columns.names), options, strict=False)
        named = {name: a for name, a in keys if len(name) > 2 and columns.names[1:]}
        gold = golds.Gold([named.get(column_key(a), a) for a in answers], options)
        if options or not columns.names or (has_options(question) and "letter" in gold.readings):
            return gold
        if "letter" in gold.readings:
            raise cells.refuse(columns.names[0], "is blank, but the answer is an option's letter.")
        return None

    def _choice(self, row: CustomRow, place: Place) -> Choice:
        assert row.gold
        try:
            letters = golds.right_letters(row.gold, self._forms)
        except ValueError as error:
            raise Cells(place, {}).refuse(self._settings.answer_column, str(error)) from None
        needs_all: bool | None = False
        if len(letters) > 1:
            rule = self._settings.right_options
            needs_all = rule == "all" if rule else row.gold.are_all_needed(row.question)
        if needs_all is None:
            self._notes[
                "A list of right options is read as alternatives, of which any one scores. "
                "To require them all, give the option right_options=all."
            ] = None
        return Choice(letters, tuple(row.options.values() or ascii_uppercase), bool(needs_all))

    def _answers(self, cells: Cells) -> Golds:
        column = self._settings.answer_column
        if self._rubric and cells.get(column) in (None, ""):
            return ()  # The rubric alone can say what is right.
        answers = cells.texts(column)
        if self._separator and answers[0][1:2] in ("'", '"') and (many := written_list(answers[0])):
            if self._settings.scorer != "choice":
                self._notes["An answer written like ['a', 'b'] is read as accepted answers."] = None
            return cells.checked(column, many)
        if self._settings.scorer == "choice":  # It must name an option, which may well be N/A.
            return answers
        is_error = answers[0][0] == "#" and SPREADSHEET_ERROR.fullmatch(answers[0])
        if is_error and self._settings.scorer != "number":
            raise cells.refuse(column, f"{answers[0]!r} is a spreadsheet's error. Fill it in.")
        if self._separator and answers[0] in _PANDAS_GAPS:
            fix = f"Fill it in, or write [{answers[0]!r}] if it is meant."
            raise cells.refuse(column, f"{answers[0]!r} marks a missing value. {fix}")
        if answers[0] in _MAY_BE_MISSING:
            self._notes[f"The answer {answers[0]!r} is read as text. Is it a missing value?"] = None
        return answers

    def _question(self, row: CustomRow) -> str:
        if not (row.options or row.files):
            return row.question
        files = f"Files in /workspace (read-only): {', '.join(row.files)}" if row.files else ""
        options = choices.show_options([*row.options.values()])
        return "\n\n".join(filter(None, [row.question, options, files]))

    def prompt(self, row: CustomRow) -> str:
        wanted = _ANSWER_WANTED[self._settings.scorer or ""]
        if row.gold:  # Every row is told the same, or it would learn how many options are right.
            wanted = choices.LETTERS_WANTED if self._asks_for_several else choices.LETTER_WANTED
        return f"{self._question(row)}\n\n{wanted}".rstrip()

    def inputs(self, row: CustomRow) -> Path | None:
        return row.folder

    def tags(self, row: CustomRow) -> dict[str, str]:
        return row.tags

    def reference(self, row: CustomRow, place: Place) -> Reference:
        settings = self._settings
        if not row.options and settings.scorer in ("exact", "f1"):
            return row.answers
        try:
            match settings.scorer:
                case "math":
                    forms = tuple(gold for answer in row.answers for gold in math_golds(answer))
                    return require_golds(forms, place, settings.answer_column)
                case "number":
                    european = self._separator == ";"
                    return tuple(gold_number(a, settings.decimal, european) for a in row.answers)
                case "choice" if row.gold:
                    return self._choice(row, place)
                case "exact" | "f1":  # Beside options, a letter also stands for its text.
                    texts = [row.options[a] for a in row.answers if a in row.options]
                    return (
                        row.answers
                        if {*row.answers} & {*row.options.values()}
                        else (*row.answers, *texts)
                    )
                case "judge":
                    return ForJudge(self._question(row), row.answers, self._rubric)
        except ValueError as error:
            raise Cells(place, {}).refuse(settings.answer_column, str(error)) from None
        return row.answers

    def score_reply(self, reference: Reference, reply: str) -> Verdict:
        if isinstance(reference, ForJudge):
            given = reference.answers[0] if len(reference.answers) == 1 else reference.answers
            return self.judge(reference.question, reply, given or None, reference.rubric)
        if isinstance(reference, Choice):
            chosen = chosen_options(reply, reference.options, several=self._asks_for_several)
            if not chosen:
                problem = "no options" if self._asks_for_several else "no single option"
                return Verdict(0.0, f"the answer names {problem}", format_failure=True)
            right = (
                [{*reference.letters}] if reference.needs_all else [{a} for a in reference.letters]
            )
            expected = (" and " if reference.needs_all else " or ").join(reference.letters)
            return Verdict(
                float(chosen in right), f"expected {expected}", ", ".join(sorted(chosen))
            )
        match self._settings.scorer:
            case "math":
                return score_math(self._checker, reference, reply)
            case "number":
                verdicts = (score_number(gold, reply) for gold in reference)
                return max(verdicts, key=lambda verdict: verdict.score)
            case scorer:
                headline = musique_f1 if scorer == "f1" else _same_text
                return score_short_answer(reference, reply, headline, _same_text)

    def protocol(self) -> Protocol:
        settings = self._settings
        hub = ", ".join(filter(None, [settings.dataset, settings.subset, self.split]))
        label = f"Own data ({self.data.name if self.data else hub}), {settings.scorer} scorer"
        metric = {"f1": "f1", "judge": "score"}.get(settings.scorer or "", "accuracy")
        return Protocol(label, metric, tuple(self._notes))

    def close(self) -> None:
        self._checker.close()


def _id_column(table: Table) -> str:
    for name in ("id", "task_id", "taskid"):
        if table.has(name):
            return name
    if not table.has("question_id"):
        return ""
    ids = {str(id).strip() for cells in table if is_filled(id := cells.get("question_id"))}
    return "question_id" if len(ids) == len(table) else ""  # It often counts within a passage.


def _without_binary(row: tuple[Place, dict[str, Any]]) -> tuple[Place, dict[str, Any]]:
    """An image or a sound is never read."""
    place, fields = row
    return place, {name: None if _is_binary(cell) else cell for name, cell in fields.items()}


def _is_binary(cell: Any) -> bool:
    return isinstance(cell.get("bytes") if isinstance(cell, dict) else cell, bytes)


def _tag(cell: Any) -> str:
    if isinstance(cell, str):
        return cell.strip()
    return ", ".join(
        str(v).strip() for v in (cell if isinstance(cell, list) else [cell]) if is_filled(v)
    )


def _same_text(answer: str, gold: str) -> float:
    """Keeps punctuation and articles: 1.5 is not 15, and A is an answer."""
    return float(answer.casefold().split() == gold.casefold().split())
