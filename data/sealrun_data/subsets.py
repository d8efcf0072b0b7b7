"""Which files of a Hub data set are one subset's split: as its card says, else by their names."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import PurePosixPath

from pydantic import BaseModel, ValidationError

from sealrun_data.errors import DataError
from sealrun_data.reading import first_problem

FORMATS = (".parquet", ".jsonl", ".json", ".csv", ".tsv")  # The first that a subset has is read.
MAX_CARD_VALUES = 500_000
MAX_CARD_NESTING = 50

_USUAL_DEFAULTS = ("main", "default", "data", "", "all")
_NOT_DATA = re.compile(r"(?:^|/)(?:\.|__.*/|(?:config|dataset_infos?|dataset_dict)\.json$)")
_FRONT_MATTER = re.compile(r"\s*---[ \t\r]*\n(.*?\n)---[ \t\r]*(?:\n|$)", re.DOTALL)
_ANY_SPLIT = "train(?:ing)?|test(?:ing)?|val(?:id(?:ation)?)?|dev"
_SHARD = re.compile(r"\d+[-_]of[-_]\d+.*|(?:(?<![^-_./])|part|shard|chunk)(?:0\d*|\d{1,3})$")


@dataclass(frozen=True)
class Selection:
    names: list[str]
    split: str
    note: str = ""


class _Split(BaseModel):
    split: str
    path: str | list[str]


class Config(BaseModel):
    config_name: str
    data_files: str | list[str] | list[_Split] = []
    data_dir: str = ""
    default: bool = False

    def splits(self, listed: list[str]) -> dict[str, list[str]]:
        """Empty if the card leaves the splits to the files' names."""
        entries = [self.data_files] if isinstance(self.data_files, str) else self.data_files
        found: dict[str, list[str]] = defaultdict(list)
        for entry in entries:
            split, paths = ("train", entry) if isinstance(entry, str) else (entry.split, entry.path)
            for path in [paths] if isinstance(paths, str) else paths:
                found[split] += self.matching(path, listed)
        return found

    def matching(self, glob: str, listed: list[str]) -> list[str]:
        from fsspec.utils import glob_translate  # Slow to load, and few commands need it.

        path = posixpath.normpath(posixpath.join(self.data_dir, glob))
        pattern = re.compile(glob_translate(path))
        return [n for n in filter(pattern.match, listed) if n == path or not _NOT_DATA.search(n)]


class _Card(BaseModel):
    configs: list[Config | str] | str = []  # Old cards have only the names here.


def ending(name: str) -> str:
    return PurePosixPath(name.lower().removesuffix(".gz")).suffix


def read_configs(repo_id: str, card: str) -> list[Config]:
    import yaml

    from sealrun_data import yaml_limits

    loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)  # All is text: `no` is Norwegian.
    text = found[1] if (found := _FRONT_MATTER.match(card)) else ""
    problem = f"over {MAX_CARD_NESTING} levels deep or {MAX_CARD_VALUES:,} values"
    try:
        if yaml_limits.fits(text, loader, max_depth=MAX_CARD_NESTING, max_values=MAX_CARD_VALUES):
            configs = _Card.model_validate(yaml.load(text, loader) or {}).configs
            return [config for config in configs if isinstance(config, Config)]
    except yaml.YAMLError:
        problem = "not valid YAML"
    except ValidationError as error:
        problem = first_problem(error)[1]
    raise DataError(
        f"The subsets in the card of {repo_id} cannot be read ({problem}). "
        "Download the file that you want, and give its path."
    )


def select(
    repo_id: str,
    listed: list[str],
    configs: list[Config],
    split: str | None,
    subset: str | None,
    split_flag: str,
) -> Selection:
    """With no split given, it is `test`, or the only one that the card names."""
    if not configs:
        split = split or "test"
        return Selection(_guess(repo_id, listed, split, subset, split_flag), split)
    by_name = {config.config_name: config for config in configs}
    marked = [name for name, config in by_name.items() if config.default or name == "default"]
    config = by_name[_chosen(repo_id, by_name, subset or next(iter(marked), None))]
    try:
        splits = config.splits(listed)
    except ValueError as error:
        raise DataError(f"The card of {repo_id} has a bad path ({error}).") from None
    split = split or (next(iter(splits)) if len(splits) == 1 else "test")
    if not splits:
        inside = config.matching("**", listed)
        return Selection(_guess(repo_id, inside, split, None, split_flag), split)
    if split not in splits:
        raise DataError(
            f"{repo_id} has no split {split!r} in its subset {config.config_name}. "
            f"Check {split_flag}. Its splits are: {', '.join(splits)}."
        )
    if not (names := _in_one_format(dict.fromkeys(splits[split]))):
        raise DataError(
            f"{repo_id} has no Parquet, JSONL or table file where its card puts the split "
            f"{split!r} of {config.config_name}. Download the data, and give its path."
        )
    if subset or len(configs) == 1:
        return Selection(names, split)
    others = [name for name in by_name if name != config.config_name]
    return Selection(
        names,
        split,
        f"Read the default subset of {repo_id}, {config.config_name}, from {len(names)} "
        f"file{'s' * (len(names) > 1)}. The option subset names another: {_some(others)}.",
    )


def _chosen(repo_id: str, names: Collection[str], subset: str | None) -> str:
    for wanted in [subset] if subset else names if len(names) == 1 else _USUAL_DEFAULTS:
        if alike := [name for name in names if name.lower() == wanted.lower()]:
            return wanted if wanted in alike else alike[0]
    problem = f"has no subset {subset!r}, only these" if subset else "has several subsets"
    raise DataError(
        f"{repo_id} {problem} ({_some(names)}). Name one with the option subset, "
        "or download the file that you want and give its path."
    )


def _some(names: Collection[str]) -> str:
    return ", ".join([*names][:20]) + (", ..." if len(names) > 20 else "")


def _guess(
    repo_id: str, listed: list[str], split: str, subset: str | None, split_flag: str
) -> list[str]:
    """A top folder is a subset. So is each file in it, but for the shards of one."""
    readable = [name for name in listed if ending(name) in FORMATS and not _NOT_DATA.search(name)]
    names = [*filter(re.compile(rf"(?:^|[/_.-]){re.escape(split)}[/_.-]").search, readable)]
    if not names and not re.search(rf"(?<![a-z])(?:{_ANY_SPLIT})(?![a-z])", " ".join(readable)):
        names = readable  # It has no splits.
    if not names:
        raise DataError(
            f"{repo_id} has no Parquet or JSONL file for the split {split!r}, and no table. "
            f"Check {split_flag}. Its files are: {', '.join((readable or listed)[:8])}."
        )
    by_folder: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for name in names:
        stem = _SHARD.sub("", name.removesuffix(".gz").rpartition(".")[0])
        by_folder[name.rpartition("/")[0].partition("/")[0]][stem].append(name)
    by_subset = {}
    for folder, by_stem in by_folder.items():
        for stem, files in by_stem.items():
            own = "/".join(part for part in stem.split("/") if part != split).strip("/-_.")
            by_subset[folder if len(by_stem) == 1 else own or split] = files
    if subset and subset not in by_subset:  # A part of a file's name is enough, if it tells.
        part = re.compile(rf"(?:^|[/_.-]){re.escape(subset)}(?:$|[/_.-])", re.IGNORECASE)
        if len(alike := [n for n, files in by_subset.items() if part.search(files[0])]) == 1:
            subset = alike[0]
    return _in_one_format(by_subset[_chosen(repo_id, by_subset, subset)])


def _in_one_format(names: Iterable[str]) -> list[str]:
    by_ending = defaultdict(list)
    for name in names:
        by_ending[ending(name)].append(name)
    return next((by_ending[each] for each in FORMATS if each in by_ending), [])
