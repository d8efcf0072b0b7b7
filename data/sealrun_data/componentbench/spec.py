"""The records of a release, typed after its JSON schemas."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from sealrun_data.componentbench.families import FAMILY_OF

ID_PATTERN = r"^[a-z0-9_]+-(antd|mui|mantine|external)(-v2)?-T[0-9]+$"
# An allow-list, as names, set-up texts and design notes often give the target away.
PUBLIC_FIELDS = {
    *("id", "canonical_type", "implementation_source", "implementation_component"),
    *("task_template", "browsergym_goal", "scene_context"),
}


def _instances(value: object) -> str:
    if value == 0 or not re.fullmatch(r"[0-9]+(_plus)?", str(value)):
        raise ValueError("write a count from 1, or one such as 4_plus")
    return str(value)


Rating = Annotated[int, Field(ge=1, le=5)]
Count = Annotated[int, Field(ge=0)]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, strict=True)


class Scene(Record):
    theme: Literal["light", "dark", "high_contrast"]
    spacing: Literal["comfortable", "compact"]
    layout: Literal[
        "isolated_card", "form_section", "settings_panel", "dashboard", "table_cell", "modal_flow",
        "drawer_flow", "dashboard_panel", "inline_surface", "nested_scroll", "panel_flow",
    ]  # fmt: skip
    placement: Literal[
        "center", "top_left", "top_right", "bottom_left", "bottom_right", "off_center"
    ]
    scale: Literal["default", "small", "large"]
    instances: Annotated[str, BeforeValidator(_instances)]
    guidance: Literal["text", "visual", "mixed", "none"]
    clutter: Literal["none", "low", "medium", "high"]


class Ratings(Record):
    precision_requirement: Rating
    target_acquisition: Rating
    density_choice_interference: Rating
    depth_layering: Rating
    feedback_dynamics: Rating
    semantic_observability: Rating
    disambiguation_load: Rating


class Difficulty(Record):
    difficulty_bucket: Annotated[
        Literal["easy", "mid", "medium", "hard"],
        AfterValidator(lambda bucket: "mid" if bucket == "medium" else bucket),
    ]
    tier: Literal["L0", "L1", "L2", "L3"]
    axes_ratings: Ratings
    justification: str = ""


class Predicate(Record):
    model_config = ConfigDict(extra="allow")

    predicate_type: str
    target_state: Any
    tolerance: Any = None
    require_confirm: bool = False
    confirm_control: str | dict[str, Any] | None = None
    require_correct_instance: bool = False
    target_instance_label_or_id: str | None = None
    terminal_condition: str | bool = ""


class SuccessTrigger(Record):
    human_readable: list[str] | str
    canonical_predicate: Predicate


class TaskSpec(Record):
    """The full spec, answer key included. It stays on the server's side."""

    model_config = ConfigDict(extra="allow")

    id: str = Field(pattern=ID_PATTERN)
    name: str
    canonical_type: str
    implementation_source: Literal["antd", "mui", "mantine", "external"]
    implementation_variant: str | None = None
    implementation_component: str = ""
    task_template: str = ""
    secondary_template: str | None = None
    browsergym_goal: str
    ui_copy: str = ""
    setup_description: str = ""
    scene_context: Scene
    difficulty: Difficulty
    success_trigger: SuccessTrigger
    negative_cases: list[str] = []
    expected_interaction_path: list[str] | str = ""
    notes: list[str] | str | None = None

    @property
    def version(self) -> str:
        return version_of(self.id)

    @property
    def needs_outside_host(self) -> bool:
        """The Monaco editor comes from a CDN, and one carousel's pictures from another host."""
        return "monaco" in self.implementation_component.lower() or self.id == "carousel-antd-T04"

    def public(self) -> dict[str, Any]:
        return self.model_dump(include=PUBLIC_FIELDS)

    def facets(self) -> dict[str, str]:
        """What tasks are filtered and results are broken down by."""
        return {
            "family": FAMILY_OF.get(self.canonical_type, "unknown"),
            "type": self.canonical_type,
            "library": self.implementation_source,
            "template": self.task_template,
            "difficulty": self.difficulty.difficulty_bucket,
            "tier": self.difficulty.tier,
            "outside_host": "yes" if self.needs_outside_host else "no",
            **self.scene_context.model_dump(),
        }


class Row(BaseModel):
    model_config = ConfigDict(frozen=True, str_strip_whitespace=True)


class HumanReference(Row):
    task_id: str
    status: str
    normalized_steps: Count
    raw_steps: Count
    duration_ms: Count
    hover_only: bool = False
    chosen_pass: int | None = None
    step_types: list[str] = []


class Component(Row):
    type: str
    ant: str = ""
    mui: str = ""
    mantine: str = ""
    other: str = ""
    notes: str = ""


class DifficultyAxis(Row):
    axis_id: str
    category: str = ""
    description: str = ""
    measurement: str = ""
    knobs: str = ""
    standards: str = ""


class Template(Row):
    template_id: str
    description: str = ""
    examples: str = ""


def version_of(task_id: str) -> str:
    return "v2" if "-v2-" in task_id.lower() else "v1"
