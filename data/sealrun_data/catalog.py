"""Which data sets there are, and where their files are kept."""

import os
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent

SPLITS = ("validate", "test")
ALIASES = {"mathdemo": "math"}

# Taken as they are from AgentSlimming's repository.
SMALL_SETS = ("drop", "gsm8k", "hotpotqa", "math", "humaneval", "mbpp")
# Converted and split from a data set on the Hugging Face Hub.
HUB_SETS = {
    "aime": "gneubig/aime-1983-2024",
    "livecode": "livecodebench/code_generation_lite",
    "musiqueans": "dgslibisey/MuSiQue",
}
DATASETS = (*SMALL_SETS, *HUB_SETS)


def canonical_name(name: str) -> str:
    name = name.strip().lower()
    return ALIASES.get(name, name)


def default_folder() -> Path:
    """`data/datasets/` in a checkout, else a folder in the user's cache."""
    if chosen := os.environ.get("SEALRUN_DATA_DIR"):
        return Path(chosen).expanduser()
    if _PACKAGE.parent.name == "data" and (_PACKAGE.parents[1] / "pyproject.toml").is_file():
        return _PACKAGE.parent / "datasets"
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "sealrun/datasets"


def split_file(folder: Path, name: str, split: str) -> Path:
    return folder / f"{name}_{split}.jsonl"


def sample_file(name: str) -> Path:
    return split_file(_PACKAGE / "samples", name, "sample")
