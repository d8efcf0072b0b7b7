"""Pictures that belong to a task's prompt.

Harnesses take their task as text, and other makers' programs have no common way to take more. So
the prompt announces its pictures, and each request that holds it gets them on its way out.
"""

import base64
from collections.abc import Sequence

from sealrun.core.aliases import Json
from sealrun.core.series import like
from sealrun.gateway.apis.api import Api

ATTACHED = "(The pictures follow in the next message.)"


def with_pictures(api: Api, request: Json, pictures: Sequence[bytes]) -> Json:
    """The request, in the API that it was made in, with the pictures after the task's message."""
    layout = api.layout
    if not pictures or not isinstance(request.get(layout.turns), list | str):
        return request
    turns = layout.turns_of(request)
    for after, turn in enumerate(turns, 1):
        is_users = isinstance(turn, dict) and turn.get("role", "user") == "user"
        if is_users and ATTACHED in str(turn.get(layout.content)):
            parts = [api.served.picture_part(base64.b64encode(png).decode()) for png in pictures]
            shown = {"role": "user", layout.content: parts}
            return request | {layout.turns: like(turns, [*turns[:after], shown, *turns[after:]])}
    return request
