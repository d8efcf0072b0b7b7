"""The candidates of a reply that should be a phrase or a number. `reply.py` lists the steps."""

import re
from collections.abc import Iterator
from itertools import zip_longest

from sealrun_eval.commitment import Candidate, commitment
from sealrun_eval.numbers import Number, find_numbers, plain_notation, same_number, value_of
from sealrun_eval.reply import spoken, statements
from sealrun_eval.wording import HEDGE
from sealrun_eval.wrapping import boxes, unwrap

_HEDGE = re.compile(HEDGE, re.IGNORECASE)
_EXPLANATION = re.compile(
    r"(?<=[^\s.])(?<!\b[A-Z])[.!] +(?=(?:It|This|That|These|The|I|He|She|They|We|However|Note|Let"
    r"|Please|Both|Paragraph|According)\b)"
    r"|(?<!and) because (?!of)|, (?:because|since|which|as|according to|based on) "
    r"| \((?i:see|from|per|based|paragraph|passage|according|source|check|because|since|as)\b"
)
_BOLD = re.compile(r"\*\*(?!Step)([^*\n]{1,200})(?<!:)\*\*")
_LEADING_BOLD = re.compile(r"\*\*([^*\n]+)\*\*(?:\s*[,.(:–—-]\s*[^*]*|\s*\n[^*]*)")
_INNER_BOLD = re.compile(r"(?<![\w*])\*\*([^*\n]{1,200})\*\*(?![\w*])")
_CLOSING_BOLD = re.compile(r"(?:\n|:|\b(?:is|are|was|were)) *\*\*([^*\n]{1,200})\*\*\.?$")
_LEAD_IN = re.compile(rf"(?i)(?:\. [^.]*|(?:{HEDGE}|\W|\bthe\b|final)*)$")
_BESIDE_BOX = re.compile(
    rf"\}}[ $,(*\\)]{{0,8}}(?:(?:{HEDGE}) ){{1,2}}\$?(-?\d[\d./]*|[A-Z])\b(?! ?[\w%])"
)

_EQUALS = re.compile(r"[=≈]|\\approx")
_ARITHMETIC = re.compile(  # Between two numbers of one calculation or range.
    r"(?:[ %/]*+[a-zA-Z]++){0,3}?(?: \([a-z ]+\))?[ %)}$]*+(?:[+*/×÷·±^=≈]"
    r"| x |\\(?:times|cdot|div|pm"
    r"|approx)|-(?! [a-zA-Z]{2}))(?:[ ({$*<>]|\\\w+|[√π])*+|[x:]| to |\}\{"
    r"|[ ({]*+(?:\\sqrt|√)[ ({]*+"
)
_FUNCTION = r"√|π|(?:\\|(?<![a-zA-Z]))(?:sqrt|pi|ln|log|exp|sin|cos|tan|[dt]?frac|binom|overline)"
_FORMULA_BEFORE = re.compile(
    rf"(?:(?:{_FUNCTION})(?:\[\d\]|_\w+)?[ ({{/]*|(?:\b[a-z]|π|\\pi) ?[+/^][ ({{]*"
    rf"|\b[a-z] - |\}}\{{|root of )$"
)
_FORMULA_AFTER = re.compile(
    rf"[ *·(]*(?:\\cdot |\\times )?(?:{_FUNCTION})(?![a-zA-Z])|[abeinrtxyz]\b"
    rf"|\^(?!\{{?\\circ)|!(?=[$}}\\])"
    r"| ?[+/] ?(?:[abnxyz]\b|π|\\[a-z])| - [a-z]\b(?! \w)| (?:squared|cubed|factorial)|\.\\overline"
)
_NAMED = re.compile(
    r"(?:[a-zA-Z]|[a-zA-Z]_\{?|[A-Z]{2}-|\[\^?|#(?<!##))$"
)  # m2, x_1, COVID-19, [1].
_UNIT = re.compile(r" ?(%|(?!(?:or|and|to|but)\b)[a-zA-Z]+)?")
_WORDS = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen "
    "fifteen sixteen seventeen eighteen nineteen twenty"
)


def short_answer(reply: str) -> str:
    """The stated answer without its explanation, else the one in bold, else the whole reply."""
    text = spoken(reply)
    if stated := commitment(text, _phrases).values:
        text = (", " if boxes(text) else " or ").join(stated)
        text = re.sub(r"(\.\d+)[,;!]$", r"\1", text)
        cut = _EXPLANATION.search(text)
        if cut and not _HEDGE.search(text, cut.start()):
            text = text[: cut.start()]
    if len(_BOLD.findall(text)) == 1 and not _HEDGE.search(text):
        bold = _LEADING_BOLD.fullmatch(text) or _CLOSING_BOLD.search(text[-300:])
        text = bold[1] if bold and _BOLD.search(bold[0]) else text
    return unwrap(_INNER_BOLD.sub(r"\1", text))


def _phrases(text: str) -> Iterator[Candidate]:
    """Each statement, as far as the words that lead to the next."""
    found = statements(text)
    for (start, end, opening, *_), following in zip_longest(found, found[1:]):
        if following and following.opening < end:
            lead = _LEAD_IN.search(text, max(start, following.opening - 80), following.opening)
            end = lead.start() if lead and not following.is_enclosed else start
        phrase = re.sub(r"</\w*answer>.*", "", text[start:end]).strip()
        if phrase and text.startswith("\\", opening) and (other := _BESIDE_BOX.match(text, end)):
            phrase += f", {other[1]}"
        if phrase.count("**") % 2 and "**" in text[max(0, opening - 20) : start]:
            phrase = phrase.replace("**", "", 1)  # The bold began before the marker.
        if phrase:
            yield Candidate(start, end - phrase.endswith("."), phrase)


def final_number(reply: str) -> str | None:
    """The one number that the reply commits to."""
    if reply.isascii() and reply.isdecimal() and len(reply) < 100:  # As most golds are.
        return reply
    text = plain_notation(spoken(reply))
    claim = commitment(text, _results, is_working=True)
    if not claim.candidates and (word := short_answer(reply).lower()) in _WORDS.split():
        return str(_WORDS.split().index(word))
    if claim.is_void or not claim.candidates or not all(claim.values):
        return None
    first, *others = claim.candidates
    return first.value if all(_restates(first, other) for other in others) else None


def _restates(first: Candidate, second: Candidate) -> bool:
    """As in "18 minutes, or 0.3 hours"."""
    if "%" in (first.unit, second.unit) and first.unit != second.unit:
        low, high = sorted(abs(value_of(each.value)) for each in (first, second))
        return low * 100 == high
    is_converted = first.unit and second.unit and first.unit != second.unit
    return bool(is_converted) or same_number(first.value, second.value)


def _results(text: str) -> Iterator[Candidate]:
    """A calculation is one candidate. Its value is the last side that is a number alone."""
    runs: list[list[list[Number]]] = []
    is_list = re.search(r"(?s)(?>(?:^|\n)[ #*]*+1[.)] ).*\n[ #*]*+2[.)] ", text)
    for number in find_numbers(text):
        before = text[max(0, number.start - 20) : number.start]
        is_item = (is_list or "# " in before) and re.search(r"(?:^|\n)[ #*]*$", before)
        if is_item and text.startswith((". ", ") "), number.end):
            continue
        gap = text[runs[-1][-1][-1].end : number.start].replace("**", "") if runs else ""
        if not _ARITHMETIC.fullmatch(gap):
            if not _NAMED.search(before) or _FORMULA_BEFORE.search(before):
                runs.append([[number]])
        elif _EQUALS.search(gap):
            runs[-1].append([number])
        else:
            runs[-1][-1].append(number)
    for sides in runs:
        start, end = sides[0][0].start, sides[-1][-1].end
        alone = [side[0] for side in sides if len(side) == 1 and not _in_formula(text, side[0])]
        if alone and (unit := _UNIT.match(text, alone[-1].end)):
            name = alone[-1].currency or (unit[1] or "").lower().removesuffix("s")
            yield Candidate(start, end, alone[-1].text, name)
        else:
            yield Candidate(start, end, "")


def _in_formula(text: str, number: Number) -> bool:
    before = text[max(0, number.start - 20) : number.start]
    return bool(_FORMULA_BEFORE.search(before) or _FORMULA_AFTER.match(text, number.end))
