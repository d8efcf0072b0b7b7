"""The flags that several commands share, and the settings that they stand for.

A new setting takes one line in core/settings/schema.py, and one in a group here.
"""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer

from sealrun.cli.commands import completions
from sealrun.core.aliases import Raw
from sealrun.core.errors import UserError
from sealrun.core.text import split_ids

Command = Callable[..., None]

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON instead of a table.")]
RunDir = Annotated[
    Path | None, typer.Option(help="The run's folder. Default: a new one under ./runs/.")
]
BenchmarkOptions = Annotated[
    list[str] | None, typer.Option(metavar="KEY=VALUE", help="An option of the benchmark.")
]

TrustCode = Annotated[
    bool, typer.Option("--trust-code", help="Let the run's stored code run outside a sandbox.")
]

FAIL_UNDER = "Exit with 3 if the score is under this: 0.8, or 80%."


def _least_score(text: str, flag: str = "--fail-under") -> float | None:
    from sealrun.core.settings.schema import least_score

    try:
        return least_score(text)
    except ValueError as error:
        raise UserError(f"{flag}: {error}.") from None


FailUnder = Annotated[
    float | None, typer.Option(parser=_least_score, metavar="<score>", help=FAIL_UNDER)
]


MinScore = Annotated[
    float | None,
    typer.Option(
        parser=lambda text: _least_score(text, "--min-score"),
        metavar="<score>",
        help="Only trials that scored this or more. Default: 1 for sft; any for tokens.",
    ),
]


def listed(texts: list[str] | None) -> list[str]:
    """The values of a flag that can be repeated, and takes several with commas between."""
    return split_ids(",".join(texts or ()))


def parse_option_flags(pairs: list[str]) -> dict[str, str]:
    if bad := [pair for pair in pairs if "=" not in pair]:
        raise UserError(f"--option takes KEY=VALUE, not {bad[0]!r}.")
    options: dict[str, str] = {}
    for key, value in (pair.split("=", 1) for pair in pairs):
        if options.setdefault(name := key.strip().lower().replace("-", "_"), value) != value:
            raise UserError(f"--option {name} was given two values. Keep one.")
    return options


def _model_config(preset_or_file: str) -> Raw:
    from sealrun.core.settings.config import read_model

    return read_model(preset_or_file)


class Flag(NamedTuple):
    setting: str  # Its place in RunSettings.
    type: Any
    help: str
    read: Callable[[Any], Any] = lambda given: given
    can_be_denied: bool = False  # It has a --no- form too.


Group = tuple[str | None, dict[str, Flag]]

SANDBOX = Flag("sandbox", str, "docker or bubblewrap. Default: Docker where an engine answers.")
# For a command with no run's settings.
SandboxName = Annotated[
    str | None, typer.Option(help=SANDBOX.help, autocompletion=completions.sandboxes)
]
MODEL: Group = (
    "Model",
    {
        "model": Flag("model.name", str, "The model's name at the endpoint."),
        "model_config": Flag(
            "model", str, "A preset (see `runtime list`) or a YAML file.", _model_config
        ),
        "base_url": Flag("model.base_url", str, "The provider's endpoint."),
        "api": Flag("model.api", str, "chat, responses or messages. Default: by the endpoint."),
        "api_key_env": Flag(
            "model.api_key_env", str, "The key's variable. Default: OPENAI_API_KEY."
        ),
        "temperature": Flag(
            "model.temperature", float, "Default: the harness's, else the provider's."
        ),
        "reasoning_effort": Flag("model.reasoning_effort", str, "Default: as for temperature."),
        "context_window": Flag("model.context_window", int, "In tokens. Default: the model's."),
        "request_timeout": Flag("model.request_timeout", float, "Seconds a call. Default: 900."),
        "max_output_tokens": Flag(
            "model.max_output_tokens", int, "Per call. Default: the harness's own."
        ),
        "token_ids": Flag(
            "model.token_ids",
            bool,
            "Record the server's token ids and logprobs, for training.",
            can_be_denied=True,
        ),
        "judge_model": Flag("judge_model", str, "Grades for a judge: a name, or a YAML file."),
        "task_model": Flag("task_model", str, "Answers a task's sidecars: a name, or a YAML file."),
        "max_side_calls": Flag(
            "max_side_calls", int, "For a task's verifier, and for its sidecars. Default: 1000."
        ),
        "max_side_tokens": Flag("max_side_tokens", int, "Likewise. Default: 10000000."),
        "max_side_cost": Flag("max_side_cost", float, "Likewise, in dollars. Default: 10."),
        "input_price": Flag("model.prices.input", float, "Dollars per million tokens."),
        "output_price": Flag("model.prices.output", float, "Dollars per million tokens."),
    },
)
AGENT: Group = (
    "Agent, and its limits for each task",
    {
        "harness": Flag("harness", str, "A name, FILE.yaml or FILE.py[:CLASS]. Default: react."),
        "name": Flag("name", list[str], "The system's name in tables. Repeat it for each system."),
        "system_prompt": Flag("system_prompt", Path, "A file that replaces the ReAct prompt."),
        "skills": Flag("skills", Path, "A folder of skills, each with a SKILL.md."),
        "sandbox": SANDBOX,
        "image": Flag("image", str, "Your own task image, or a folder with its Dockerfile."),
        "timeout": Flag("limits.timeout", float, "Seconds. Default: 1800."),
        "command_timeout": Flag(
            "limits.command_timeout", float, "Seconds. Default: 180, or the program's own."
        ),
        "max_turns": Flag(
            "limits.max_turns",
            int,
            "Model calls; 0 for no limit. Default: 60; none for a vendor's program.",
        ),
        "max_actions": Flag(
            "limits.max_actions",
            int,
            "Tool calls; binds only the ReAct agent. 0 for no limit. Default: 50.",
        ),
        "max_tokens": Flag("limits.max_tokens", int, "Input plus output, over all calls."),
        "max_cost": Flag("limits.max_cost", float, "Dollars."),
        "memory": Flag("limits.memory", str, "Default: 16g, or what the host has."),
        "network": Flag("network", str, "none, packages or open. Default: none."),
        "allow_host": Flag("allow_host", list[str], "Also reach HOST[:PORT]. Can be repeated."),
        "cpus": Flag("limits.cpus", float, "Default: 4, or what the host has."),
    },
)
DATA: Group = (
    "Data",
    {
        "data": Flag("data", Path, "A release folder, a datasets folder or one file."),
        "split": Flag("split", str, "validate, test, all or sample; ComponentBench: v1 or v2."),
        "option": Flag(
            "options",
            list[str],
            "KEY=VALUE for the benchmark. Can be repeated.",
            parse_option_flags,
        ),
        "replace_image": Flag(
            "replace_image", list[str], "Task folders: FROM=TO, for an image or a registry."
        ),
        "private_tests": Flag("options.private_tests", bool, "LiveCode: use the private tests."),
        "mode": Flag("options.mode", str, "ComponentBench: ax_tree, som, pixel or dom."),
        "site_url": Flag("options.site_url", str, "ComponentBench: a site that you run."),
        "oracle_model": Flag("options.oracle_model", str, "GSM-U: the model that judges asks."),
    },
)
RETRIES: Group = (
    "Retries",
    {
        "max_tries": Flag("retry.max_tries", int, "For each model call. Default: 10."),
        "max_attempts": Flag("max_attempts", int, "For each task, over resumes. Default: 3."),
    },
)
TASKS: Group = (
    "Tasks and pace",
    {
        "tasks": Flag(
            "tasks", list[str], "Only these ids, with commas between. Can be repeated.", listed
        ),
        "failed_in": Flag(
            "failed_in", Path, "Only the tasks that RUN, or RUN#EPOCH, did not get right."
        ),
        "limit": Flag("limit", int, "Only the first N tasks."),
        "shard": Flag("shard", str, "I/N: every Nth task, from the Ith."),
        "epochs": Flag("epochs", int, "Run each task this many times."),
        "concurrency": Flag("concurrency", int, "Trials at once. Default: 4."),
        "max_run_cost": Flag("max_run_cost", float, "Dollars for the whole run, over resumes."),
    },
)
BASELINE = "The run to beat. Exit with 3 if worse than it beyond noise."
RIVALS: Group = (
    "Comparing",
    {
        "until_decided": Flag(
            "until_decided",
            bool,
            "Stop once a winner is known, or none can be expected.",
            can_be_denied=True,
        ),
        "baseline": Flag("baseline", Path, BASELINE),
    },
)


def with_flags(*groups: Group) -> Callable[[Command], Command]:
    """Adds flags to a command, which gets those that were given in `flags`."""
    flags = {name: flag for _, group in groups for name, flag in group.items()}

    def decorate(command: Command) -> Command:
        takes = inspect.signature(command).parameters

        @functools.wraps(command)
        def wrapper(**arguments: Any) -> None:
            given = {name: value for name in flags if (value := arguments.pop(name)) is not None}
            command(flags=_as_settings(given, flags), **arguments)

        own = [p for p in takes.values() if p.name != "flags"]
        added = [_parameter(n, f, panel) for panel, group in groups for n, f in group.items()]
        wrapper.__signature__ = inspect.Signature(own + added)  # type: ignore[attr-defined]
        wrapper.__annotations__ = {p.name: p.annotation for p in own + added}
        return wrapper

    return decorate


def _parameter(name: str, flag: Flag, panel: str | None) -> inspect.Parameter:
    word = name.replace("_", "-")
    spelling = f"--{word}/--no-{word}" if flag.can_be_denied else f"--{word}"
    names = completions.BY_FLAG.get(name)
    option = typer.Option(spelling, help=flag.help, rich_help_panel=panel, autocompletion=names)
    annotation = Annotated[flag.type | None, option]  # type: ignore[name-defined]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )


def _as_settings(given: Raw, flags: dict[str, Flag]) -> Raw:
    raw: Raw = {}
    for name in sorted(given, key=lambda name: flags[name].setting.count(".")):  # Sections first.
        *sections, key = flags[name].setting.split(".")
        section = raw
        for part in sections:
            section = section.setdefault(part, {})
        section[key] = flags[name].read(given[name])
    return raw
