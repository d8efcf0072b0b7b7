"""Everything a user can set. Unknown keys are refused."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from sealrun.core.plugins import name_of_class
from sealrun.core.settings.hosts import HostPattern
from sealrun.core.settings.known_models import find_known
from sealrun.core.text import split_ids
from sealrun_agents.mcp_servers import UsersServers
from sealrun_data.sizes import bytes_in

OPENAI_URL = "https://api.openai.com/v1"
SCRIPTED_MODEL = "scripted"
NO_MODEL = "none"  # Of a harness that calls none.
DEFAULT_OUTPUT_TOKENS = 32_768  # For our own harnesses, and where an API requires a limit.
SECTIONS = ("model", "limits", "retry", "options", "harness_options")
SAMPLING = ("temperature", "top_p", "seed", "reasoning_effort")


def _bytes_from_size(value: object) -> object:
    if not isinstance(value, str):
        return value
    if (count := bytes_in(value)) is None:
        raise ValueError("write a size such as 512m or 4g")
    return int(count)


def _ids(given: object) -> object:
    return split_ids(given) if isinstance(given, str) else given


def least_score(given: object) -> float | None:
    if given is None:
        return None
    text = str(given).strip()
    with suppress(ValueError):
        if 0 <= (score := float(text.removesuffix("%")) / (100 if "%" in text else 1)) <= 1:
            return score
    raise ValueError("write a score from 0 to 1, such as 0.8, or a percentage, such as 80%")


Size = Annotated[int, BeforeValidator(_bytes_from_size)]
CountLimit = Annotated[PositiveInt | None, BeforeValidator(lambda n: None if n == 0 else n)]
AnyCase = BeforeValidator(lambda text: text.strip().lower() if isinstance(text, str) else text)
OneOrMore = BeforeValidator(lambda given: [given] if isinstance(given, str) else given)
Label = Annotated[str, Field(max_length=200), AfterValidator(lambda text: " ".join(text.split()))]


def plain_keys(raw: dict[Any, Any]) -> dict[str, Any]:
    """Lets `Max-Turns` stand for `max_turns`."""
    return {str(key).strip().lower().replace("-", "_"): value for key, value in raw.items()}


def needs_no_model(raw: dict[str, Any]) -> bool:
    return str(raw.get("harness")).lower() in ("oracle", "nop")


class Settings(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        hide_input_in_errors=True,  # A misplaced value may be a key.
    )

    @model_validator(mode="before")
    @classmethod
    def _accept_any_case(cls, raw: object) -> object:
        return plain_keys(raw) if isinstance(raw, dict) else raw


class Prices(Settings):
    """US dollars per million tokens. Cache prices default to the input price."""

    input: NonNegativeFloat
    output: NonNegativeFloat
    cached_input: NonNegativeFloat | None = None
    cache_write: NonNegativeFloat | None = None
    above: "dict[PositiveInt, Prices] | None" = None  # For a prompt of more tokens than the key.
    source: str | None = None  # Of list prices. They are looked up again for each command.

    def for_prompt(self, tokens: int) -> "Prices":
        passed = [start for start in self.above or () if tokens > start]
        return self.above[max(passed)] if self.above and passed else self


class ModelSettings(Settings):
    name: str = Field(min_length=1)
    base_url: str = Field(
        default_factory=lambda: os.environ.get("OPENAI_BASE_URL") or OPENAI_URL,
        validate_default=True,
    )
    api_key_env: str | None = "OPENAI_API_KEY"
    api: Annotated[Literal["chat", "responses", "messages"] | None, AnyCase] = None
    temperature: NonNegativeFloat | None = None
    top_p: float | None = Field(default=None, gt=0, le=1)
    seed: int | None = None
    reasoning_effort: str | None = None
    max_output_tokens: PositiveInt | None = None  # None: the harness's own.
    output_limit_field: Literal["max_tokens", "max_completion_tokens"] | None = None
    context_window: PositiveInt | None = None
    images: bool = True  # False: the model is told that it cannot see them.
    extra_body: dict[str, JsonValue] = {}
    drop_fields: tuple[str, ...] = ()  # Request fields that this provider refuses.
    # The APIs that the endpoint speaks besides `api`. Empty: every call is translated.
    pass_through: tuple[Literal["responses", "messages", "gemini"], ...] | None = None
    anthropic_betas: tuple[Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]+$")], ...] | None = None
    cache_fields: dict[str, JsonValue] | None = None  # Ask for prompt caching, in place of ours.
    prices: Prices | None = None
    reports_cost: bool = False  # The provider puts dollars in `usage.cost`.
    request_timeout: PositiveFloat = 900
    silence_timeout: PositiveFloat = 600  # In a stream that has begun.
    # Records the server's token ids and logprobs. False is None, which is no part of an identity.
    token_ids: Annotated[bool | None, AfterValidator(lambda is_on: is_on or None)] = None
    weights: Label | None = None  # Names those that the endpoint serves now, for the record.

    @model_validator(mode="before")
    @classmethod
    def _scripted_stays_here(cls, raw: object) -> object:
        """$OPENAI_BASE_URL is for real models."""
        given = plain_keys(raw) if isinstance(raw, dict) else {}
        return {"base_url": OPENAI_URL} | given if given.get("name") == SCRIPTED_MODEL else raw

    @model_validator(mode="after")
    def _ids_come_in_chat(self) -> "ModelSettings":
        if self.token_ids and (self.api not in (None, "chat") or self.pass_through):
            raise ValueError(
                "servers give token ids only in Chat Completions, into which any harness's calls "
                "are translated. With --token-ids, set no other `api`, and no `pass_through`"
            )
        return self

    @field_validator("base_url")
    @classmethod
    def _plain_url(cls, url: str) -> str:
        parts = urlsplit(url.strip())
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError("write a URL such as http://127.0.0.1:8000/v1")
        if "@" in parts.netloc or parts.query:
            raise ValueError("keep passwords and queries out of the URL; it is saved with the run")
        return re.sub(r"/(chat/completions|responses|messages)$", "", parts.geturl().rstrip("/"))

    @field_validator("api_key_env")
    @classmethod
    def _variable_name(cls, name: str | None) -> str | None:
        if name and not re.fullmatch(r"[A-Za-z_]\w{0,47}", name):
            raise ValueError("give the name of the variable that holds the key, not the key")
        return name

    @property
    def is_scripted(self) -> bool:
        return self.name.startswith(SCRIPTED_MODEL)

    @property
    def is_bundled(self) -> bool:
        """The scripted model that ships with Sealrun, and solves its samples."""
        return self.name == SCRIPTED_MODEL and self.base_url == OPENAI_URL

    @property
    def has_price_source(self) -> bool:
        return self.reports_cost or self.with_list_prices().prices is not None

    def with_list_prices(self) -> "ModelSettings":
        """The user's own prices always win."""
        if self.is_scripted or self.name == NO_MODEL or (self.prices and not self.prices.source):
            return self
        listed = find_known(self.name, self.base_url).prices
        return self.model_copy(update={"prices": listed and Prices.model_validate(listed)})

    def as_sent(self) -> "ModelSettings":
        """Without the settings that `drop_fields` keeps from the provider."""
        unset = {name: None for name in SAMPLING if name in self.drop_fields}
        extra = {k: v for k, v in self.extra_body.items() if k not in self.drop_fields}
        return self.model_copy(update={**unset, "extra_body": extra})


class Limits(Settings):
    """For each task. The defaults are the DataSpace baseline's, and a harness may lift some."""

    timeout: PositiveFloat = 1800
    command_timeout: PositiveFloat | None = 180
    max_turns: CountLimit = 60
    max_actions: CountLimit = 50
    max_tokens: CountLimit = None
    max_cost: PositiveFloat | None = None
    tool_output_chars: int = Field(default=20_000, ge=100, le=10_000_000)
    memory: Size = 16 << 30
    cpus: float = Field(default=4, ge=0.01)
    pids: int = Field(default=256, ge=16)
    output_size: Size = Field(default=256 << 20, ge=1 << 16)

    def with_defaults(self, defaults: Mapping[str, float | None]) -> "Limits":
        """For those that the user has not set."""
        unset = {k: v for k, v in defaults.items() if k not in self.model_fields_set}
        return self.model_copy(update=unset)

    @field_validator("memory")
    @classmethod
    def _enough_to_start(cls, memory: int) -> int:
        if memory < 64 << 20:
            raise ValueError("give at least 64m, with the unit, such as 4g")
        return memory


class RetrySettings(Settings):
    """For each model call."""

    max_tries: PositiveInt = 10
    first_delay: NonNegativeFloat = 1
    max_delay: NonNegativeFloat = 60


class ImageSettings(Settings):
    """Packages to add to the task's image."""

    base: str | None = None  # One of our images. None: the benchmark's.
    apt: Annotated[tuple[Annotated[str, Field(pattern=r"^\w\S*$")], ...], OneOrMore] = ()
    pip: Annotated[tuple[str, ...], OneOrMore] = ()
    folder: Path = Path()  # Where relative paths start.


class RunSettings(Settings):
    """One benchmark, one harness, one model."""

    # A name, FILE.py[:CLASS] or a class. A run keeps the last two as `benchmark_source`.
    benchmark: Annotated[str, BeforeValidator(name_of_class)]
    benchmark_source: str | None = None
    data: Path | None = None
    split: str | None = None
    options: dict[str, JsonValue] = {}
    harness: str = "react"
    harness_options: dict[str, JsonValue] = {}  # A version pin, or a harness of the user's own.
    # "docker" covers Podman. None: Docker where an engine answers, else bubblewrap.
    sandbox: Annotated[Literal["docker", "bubblewrap"] | None, AnyCase] = None
    replace_image: Annotated[tuple[str, ...], OneOrMore] = ()  # FROM=TO, for task folders.
    system_prompt: Path | None = None
    skills: Path | None = None
    mcp_servers: UsersServers = ()
    # In place of the benchmark's: an image's name, a folder with a Dockerfile, or packages.
    image: str | ImageSettings | None = None
    model: ModelSettings
    # A name at the model's endpoint, a YAML file of model settings, or those settings.
    judge_model: str | dict[str, JsonValue] | None = None
    name: Label | None = None  # Of the system, for people. Empty: a resume drops the stored one.
    task_model: str | dict[str, JsonValue] | None = None  # Likewise, for a task's sidecars.
    # In one attempt: for a task's verifier, and again for its sidecars.
    max_side_calls: PositiveInt = 1000
    max_side_tokens: PositiveInt = 10_000_000
    max_side_cost: PositiveFloat = 10
    limits: Limits = Limits()
    # What a sandbox may reach, through the runner's proxy. None: as the benchmark has it.
    network: Annotated[Literal["none", "packages", "open"] | None, AnyCase] = None
    allow_host: Annotated[tuple[str, ...], OneOrMore] = ()

    tasks: Annotated[tuple[str, ...] | None, BeforeValidator(_ids)] = Field(
        default=None, min_length=1
    )
    limit: PositiveInt | None = None
    shard: str | None = None
    failed_in: Path | None = None  # Only the tasks that this run did not get right.
    epochs: int = Field(default=1, ge=1, le=1000)
    until_decided: bool = False
    baseline: Path | None = None  # The stored run to beat.

    concurrency: int = Field(default=4, ge=1, le=4096)
    max_attempts: PositiveInt = 3
    max_run_cost: PositiveFloat | None = None
    fail_under: Annotated[float | None, BeforeValidator(least_score)] = None
    scoring_timeout: PositiveFloat = 3600
    retry: RetrySettings = RetrySettings()

    @model_validator(mode="before")
    @classmethod
    def _stand_in_model(cls, raw: object) -> object:
        given = plain_keys(raw) if isinstance(raw, dict) else {}
        if needs_no_model(given) and isinstance(own := given.get("model"), dict) and own:
            return given | {"model": {"name": NO_MODEL} | plain_keys(own)}  # For a verifier.
        if needs_no_model(given) and not given.get("model"):
            return given | {
                "model": {"name": NO_MODEL, "base_url": OPENAI_URL, "api_key_env": None}
            }
        return raw

    @field_validator("replace_image", mode="before")
    @classmethod
    def _pairs_of_images(cls, given: object) -> object:
        pairs = [f"{k}={v}" for k, v in given.items()] if isinstance(given, dict) else given
        for pair in (
            [pairs] if isinstance(pairs, str) else pairs if isinstance(pairs, list | tuple) else ()
        ):
            if not re.fullmatch(r"[\w./:@-]+=[\w./:@-]+", str(pair)):
                raise ValueError("write FROM=TO, such as ubuntu:24.04=my-ubuntu:1")
        return pairs

    @field_validator("allow_host")
    @classmethod
    def _host_patterns(cls, hosts: tuple[str, ...]) -> tuple[str, ...]:
        for host in hosts:
            HostPattern.parse(host)
        return tuple(sorted({host.strip().lower() for host in hosts}))

    @field_validator("shard")
    @classmethod
    def _one_of_n(cls, shard: str | None) -> str | None:
        match = re.fullmatch(r"(\d+)/(\d+)", shard or "")
        if shard is not None and not (match and 1 <= int(match[1]) <= int(match[2])):
            raise ValueError("write I/N with I from 1 to N, such as 2/8")
        return shard
