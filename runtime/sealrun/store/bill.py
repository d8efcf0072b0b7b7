"""What the calls of one record used and cost."""

from collections import defaultdict
from dataclasses import dataclass

from sealrun.core.aliases import Json
from sealrun.core.usage import Usage, total_usage
from sealrun.store.call_lines import ENDINGS

JUDGE = "judge"  # The role of its calls, and the name of their folder.


@dataclass
class Bill:
    used: Usage  # The agent's replies, whether paid for now or reused.
    task_models: Usage  # The same for the task's own models.
    judge: Usage  # The same for a judge, or a verifier.
    paid: Usage  # What the provider charged for in this attempt, failed tries included.
    unanswered_calls: int  # Cut, or in flight at the end. The provider may have charged more.
    called_a_tool: bool | None  # None unless the agent's model was offered tools, and replied.


class Tally:
    """Takes the record's lines in order, as they are written or read."""

    def __init__(self) -> None:
        self._roles: dict[int, str] = {}
        self._used: dict[str, list[Json]] = defaultdict(list)  # By role.
        self._paid: list[Json] = []
        self._unanswered = 0
        self._had_tools = self._called_a_tool = False

    def add(self, line: Json) -> None:
        if line["kind"] == "request":
            self._roles[line["call"]] = line["role"]
            self._had_tools |= line["role"] == "agent" and bool(line["set"].get("tools"))
        elif not (line.get("reused") or line.get("unanswered")):
            self._unanswered += 1 if line["kind"] == "sent" else -1
        if usage := line.get("usage"):
            if not line.get("reused"):
                self._paid.append(usage)
            if line["kind"] in ENDINGS:
                self._used[self._roles.get(line["call"], "")].append(usage)
            if line["kind"] == "reply":
                message = line["response"]["choices"][0]["message"]
                self._called_a_tool |= bool(message.get("tool_calls"))

    def bill(self) -> Bill:
        others = dict(self._used)
        used, judge = others.pop("agent", []), others.pop(JUDGE, [])
        task_models = [usage for usages in others.values() for usage in usages]
        return Bill(
            _total(used),
            _total(task_models),
            _total(judge),
            _total(self._paid),
            max(self._unanswered, 0),
            self._called_a_tool if self._had_tools and used else None,
        )


def _total(usages: list[Json]) -> Usage:
    return total_usage(map(Usage.model_validate, usages))
