"""Rounds figures for people, so that almost none never reads as none, nor almost all as all."""

import re
from collections.abc import Sequence

_NOISE = 1e-10  # What the arithmetic of a mean or an interval may be off by.


def rounded(value: float, form: str, apart_from: Sequence[float] = (0, 1)) -> str:
    """As `format`, with more digits while it would read as one of `apart_from` and is not.

    `form` ends in a precision and f, g or %.
    """
    text = format(value, form)
    read = abs(float(text.rstrip("%").replace(",", ""))) / (100 if form.endswith("%") else 1)
    if read in apart_from and abs(abs(value) - read) > _NOISE:
        finer = re.sub(r"(?<=\.)\d+", lambda digits: str(int(digits[0]) + 1), form)
        return rounded(value, finer, apart_from)
    return text


def percent(share: float) -> str:
    return rounded(share, ".1%")


def points(share: float, sign: str = "+") -> str:
    """A difference of two shares, or with no sign an end of an interval."""
    return rounded(share, f"{sign}z.1%").removesuffix("%")
