"""Turns the Hub's rows into AgentSlimming's, key for key, and splits them as it does."""

import json
import random
from typing import Any, TypeVar

from pydantic import BaseModel

from sealrun_data.catalog import HUB_SETS
from sealrun_data.errors import DataError
from sealrun_data.reading import Place, check_row
from sealrun_data.rows import Text

Item = TypeVar("Item")
Fields = dict[str, Any]


def split_rows(rows: list[Item]) -> dict[str, list[Item]]:
    if len(rows) < 2:
        raise DataError(f"The source has {len(rows)} rows; two splits need at least 2.")
    shuffled = rows.copy()
    random.Random(42).shuffle(shuffled)
    cut = min(max(round(len(rows) * 0.3), 1), len(rows) - 1)
    return {"validate": shuffled[:cut], "test": shuffled[cut:]}


def parse_if_json(value: Any) -> Any:
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        try:
            return json.loads(value)
        except (ValueError, RecursionError):
            pass
    return value


class _Aime(BaseModel):
    id: Text
    question: Text
    answer: Text


def aime_row(place: Place, fields: Fields) -> Fields:
    source = check_row(_Aime, place, fields)
    year, number = (
        int(cell) if (cell := fields.get(column, "").strip()).isdecimal() else None
        for column in ("Year", "Problem Number")
    )
    return {
        "problem": source.question.strip(),
        "level": f"AIME {year}" if year else "AIME",
        "type": "AIME",
        "solution": source.answer.strip(),
        "meta": {
            "id": source.id.strip(),
            "year": year,
            "problem_number": number,
            "part": fields.get("Part"),
            "source_hf": HUB_SETS["aime"],
            "source_split": "full_corpus",
            "split_policy": "derived_validate_from_full_corpus",
        },
    }


class _LiveCode(BaseModel):
    question_id: Text
    question_title: str = ""
    question_content: Text


def livecode_row(place: Place, fields: Fields) -> Fields:
    source = check_row(_LiveCode, place, fields)
    copied = ("question_id", "platform", "contest_id", "contest_date", "starter_code")
    meta = {
        **{key: fields.get(key) for key in copied},
        **{key: parse_if_json(fields.get(key, "")) for key in ("public_test_cases", "metadata")},
        "source_hf": HUB_SETS["livecode"],
        "source_file": place.path.name,
        "source_split": "official_test_release",
        "split_policy": "derived_validate_from_release_tests",
    }
    if private := parse_if_json(fields.get("private_test_cases")):
        meta["private_test_cases"] = private
    return {
        "problem": f"{source.question_title.strip()}\n\n{source.question_content.strip()}".strip(),
        "type": "LiveCodeBench-CodeGen",
        "level": fields.get("difficulty", "unknown"),
        "solution": "",
        "meta": meta,
    }


class _Paragraph(BaseModel):
    idx: int
    title: str
    paragraph_text: str


class _Musique(BaseModel):
    id: Text
    question: Text
    answer: Text
    paragraphs: list[_Paragraph]


def musique_row(place: Place, fields: Fields) -> Fields:
    source = check_row(_Musique, place, fields)
    context = "\n\n".join(
        (f"[{p.idx}] {p.title.strip()}".strip() + f"\n{p.paragraph_text.strip()}").strip()
        for p in source.paragraphs
    )
    # Real ids of longer chains start 3hop1__ and so on; "unknown" keeps the rows identical.
    levels = {f"{hops}hop__": f"{hops}-hop" for hops in (2, 3, 4)}
    return {
        "problem": f"{source.question.strip()}\n\nContext:\n{context}".strip(),
        "type": "MuSiQue-Ans",
        "level": levels.get(source.id.strip()[:6], "unknown"),
        "solution": source.answer.strip(),
        "meta": {
            "id": source.id.strip(),
            "answer_aliases": fields.get("answer_aliases", []),
            "answerable": fields.get("answerable", True),
            "question_decomposition": fields.get("question_decomposition", []),
            "paragraphs": fields.get("paragraphs"),
            "source_hf": HUB_SETS["musiqueans"],
            "source_file": place.path.name,
            "source_split": place.path.stem.rpartition("_")[2],
        },
    }
