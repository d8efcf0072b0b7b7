"""Rewrites the parts of docs/reference/ that the code already states. Run it with no arguments."""

import inspect
import json
import re
from collections.abc import Iterator
from enum import EnumType
from pathlib import Path
from typing import Any

import typer
from pydantic import BaseModel

import sealrun
from sealrun.cli.commands import flags
from sealrun.cli.commands.table import app_for
from sealrun.core.settings import schema

PAGES = Path(__file__).parents[1] / "docs/reference"
BLOCK = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
GROUPS = (flags.MODEL, flags.AGENT, flags.DATA, flags.TASKS, flags.RIVALS, flags.RETRIES)
SHARED = {f"--{n.replace('_', '-')}": flag for _, group in GROUPS for n, flag in group.items()}
SECTIONS = {
    "": ("Run", schema.RunSettings),
    "model.": ("Model", schema.ModelSettings),
    "model.prices.": ("Prices", schema.Prices),
    "limits.": ("Limits", schema.Limits),
    "retry.": ("Retries", schema.RetrySettings),
    "image.": ("Image", schema.ImageSettings),
}

# Of the settings that have no flag, or whose help text leans on the flag's name.
MEANINGS = {
    "model.base_url": "The provider's endpoint. Default: $OPENAI_BASE_URL, else OpenAI's.",
    "model.temperature": "Sampling temperature. Default: the harness's, else the provider's.",
    "model.reasoning_effort": "Such as low or high. Default: the harness's, else the provider's.",
    "limits.memory": "The sandbox's memory, such as 4g. Default: 16g, or what the host has.",
    "limits.cpus": "The sandbox's processors. Default: 4, or what the host has.",
    "benchmark": "A name, FILE.py[:CLASS] or a class. It is the argument of `runtime run`.",
    "benchmark_source": "The file of your own benchmark. Sealrun fills it in.",
    "harness_options": "A harness's version, or the keys of your own harness.",
    "mcp_servers": "[MCP servers](mcp.md) for the agent, beside any that the task has.",
    "fail_under": f"{flags.FAIL_UNDER} The flag is --fail-under.",
    "until_decided": "Stop once a comparison is settled. --no-until-decided turns it off.",
    "scoring_timeout": "Seconds to score one answer.",
    "model.top_p": "Nucleus sampling.",
    "model.seed": "The provider's sampling seed.",
    "model.output_limit_field": "max_tokens or max_completion_tokens.",
    "model.images": "If false, a note takes the place of each image.",
    "model.extra_body": "Fields to add to every request.",
    "model.drop_fields": "Fields to remove from every request.",
    "model.pass_through": "The APIs that the endpoint speaks besides `api`.",
    "model.anthropic_betas": "Beta headers to send with the harness's own.",
    "model.cache_fields": "Fields that ask for prompt caching.",
    "model.reports_cost": "Whether the provider gives dollars in `usage.cost`.",
    "model.silence_timeout": "Seconds without an event, once a stream has begun.",
    "model.weights": "A label for the weights being served, which is recorded with each reply.",
    "model.prices.cached_input": "Dollars per million tokens. Default: the input price.",
    "model.prices.cache_write": "Dollars per million tokens. Default: the input price.",
    "model.prices.above": "Other prices, for prompts of more tokens than the key.",
    "model.prices.source": "Where list prices came from. Sealrun fills it in.",
    "limits.tool_output_chars": "How much of one tool's output the model sees.",
    "limits.pids": "Processes in the sandbox.",
    "limits.output_size": "Bytes in `/output`; also a size such as 512m.",
    "retry.first_delay": "Seconds before the second try.",
    "retry.max_delay": "The longest wait between tries, in seconds.",
    "image.base": "The image to build on. Default: the benchmark's.",
    "image.apt": "Debian packages to add.",
    "image.pip": "Python packages to add.",
    "image.folder": "Where relative paths start. Default: the config file's folder.",
}
STATUSES = {
    "submitted": "A valid answer was handed in.",
    "no_answer": "The agent stopped without an answer.",
    "invalid_answer": "The answer is malformed.",
    "time_limit": "The agent used up its time.",
    "turn_limit": "It used up its model calls.",
    "token_limit": "It used up its tokens.",
    "cost_limit": "It used up its money.",
    "context_limit": "Its prompt no longer fitted the model's window.",
    "out_of_memory": "It was killed at its memory limit.",
    "disk_limit": "It wrote more than a task folder allows.",
    "output_limit": "The last or handed-in reply was cut before it stated an answer.",
    "refused": "The model, or its provider's filter, declined the content.",
    "crashed": "The harness died after the model's first reply.",
    "provider_error": "The provider failed.",
    "sandbox_error": "The sandbox or the host failed.",
    "harness_error": "The harness failed through no fault of the agent.",
    "task_error": "The task's image, set-up or verifier is broken.",
    "stopped": "The run was stopped.",
    "scoring_error": "The answer is saved, but scoring failed or passed `scoring_timeout`.",
}


def table(header: str, rows: list[list[str]]) -> str:
    columns = header.split(", ")
    lines = [" | ".join(cell.replace("|", r"\|") for cell in row) for row in [columns, *rows]]
    lines.insert(1, " | ".join("---" for _ in columns))
    return "".join(f"| {line} |\n" for line in lines)


def help_and_default(text: str, default: Any) -> list[str]:
    """A help text's own words on the default say more than the bare value does."""
    text = re.sub(r"(?<![`\w])(--[a-z-]+|\S*<\w+>\S*[^\s.])", r"`\1`", text)
    if in_words := re.search(r"Default: (.*?)\.( |$)", text):
        return [text.replace(in_words[0], "").strip(), in_words[1]]
    if isinstance(default, str | Path):
        return [text.strip(), str(default)]
    return [text.strip(), json.dumps(default) if isinstance(default, int | float) else ""]


def setting_rows(prefix: str, model: type[BaseModel]) -> Iterator[list[str]]:
    by_setting = {flag.setting: (f"`{name}`", flag.help) for name, flag in SHARED.items()}
    for name, field in model.model_fields.items():
        if (key := prefix + name) in by_setting or f"{key}." not in SECTIONS:
            flag, text = by_setting.get(key) or ("", MEANINGS[key])
            yield [f"`{key}`", flag, *help_and_default(MEANINGS.get(key, text), field.default)]
    for key, (flag, text) in by_setting.items():
        if not prefix and key.startswith("options."):
            yield [f"`{key}`", flag, text, ""]


def settings() -> str:
    return "\n".join(
        f"## {title}\n\n{table('Setting, Flag, Meaning, Default', [*setting_rows(prefix, model)])}"
        for prefix, (title, model) in SECTIONS.items()
    )


def command_sections(name: str, command: Any) -> Iterator[str]:
    if children := getattr(command, "commands", None):
        for word, child in children.items():
            yield from command_sections(f"{name} {word}", child)
        return
    rows, shared = [], []
    for each in command.params:
        is_option, text = each.opts[0].startswith("-"), each.help or ""
        if each.opts[0] in SHARED and SHARED[each.opts[0]].help == text:
            shared.append(f"`{each.opts[0]}`")
        elif not each.hidden:
            if isinstance(kind := each.type_descriptor.annotation, EnumType):
                text += f" One of {', '.join(kind)}."
            names = ", ".join(f"`{o if is_option else o.upper()}`" for o in each.opts)
            rows.append([names, *help_and_default(text, each.default or None)])
    parts = [f"### {name}\n", inspect.cleandoc(command.help) + "\n"]
    if rows:
        parts.append(table("Argument, Meaning, Default", rows))
    if shared:
        parts.append(f"It takes these [settings](settings.md): {', '.join(shared)}.\n")
    yield "\n".join(parts)


def commands() -> str:
    return "\n".join(command_sections("runtime", typer.main.get_command(app_for())))


def statuses() -> str:
    def row(status: sealrun.Status) -> list[str]:
        if status.is_final:
            outcome = ["Its own" if status.has_answer else "0", "Kept"]
        else:
            outcome = ["Unscored", "Run again" if status.is_retried else "Scored again"]
        return [f"`{status}`", STATUSES[status], *outcome]

    return table("Status, Meaning, Score, On resume", [row(status) for status in sealrun.Status])


def functions() -> str:
    lines = []
    for name in sealrun.__all__:
        function = getattr(sealrun, name)
        if inspect.isfunction(function) and function.__module__.startswith(
            ("sealrun.api", "sealrun.report")
        ):
            bare = [
                each.replace(annotation=each.empty)
                for each in inspect.signature(function).parameters.values()
                if each.name != "watcher"
            ]
            lines.append(f"{name}{inspect.Signature(bare)}\n")
    return f"```text\n{''.join(lines)}```\n"


def brought_up_to_date(page: str) -> str:
    writers = {writer.__name__: writer for writer in (settings, commands, statuses, functions)}
    return BLOCK.sub(lambda block: f"{block[1]}\n{writers[block[2]]()}\n{block[3]}", page)


if __name__ == "__main__":
    for path in PAGES.glob("*.md"):
        path.write_text(brought_up_to_date(path.read_text("utf-8")), "utf-8")
