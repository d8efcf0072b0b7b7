import json
import random
from itertools import chain

import pytest

from sealrun.store.call_lines import DamagedRecord
from sealrun.store.record import CallWriter, Request, read_calls
from sealrun.store.tokens import Tokens, packed, unpacked


def write(folder, calls, order=None):
    writer = CallWriter(folder)
    for _ in calls:
        writer.begin(Request({"messages": [{"role": "user", "content": "Hi"}]}, "agent"))
    for number in order or range(len(calls)):
        prompt, sampled = calls[number]
        tokens = Tokens([packed(prompt)], sampled, [-0.5] * len(sampled))
        response = {"choices": [{"message": {}}]}
        writer.add("reply", number, response=response, usage={}, seconds=0.1, tokens=tokens)
    writer.close()


def stored_ids(folder):
    lines = map(json.loads, (folder / "calls.jsonl").read_text().splitlines())
    pieces = (piece for line in lines if "tokens" in line for piece in line["tokens"]["prompt"])
    return sum(len(piece) if isinstance(piece, list) else 5 for piece in pieces)


def check(folder, calls, order):
    read = read_calls(folder)
    for number in order:
        assert unpacked(read[number].ending["tokens"].ids()) == [*chain(*calls[number])]


SHOWN = {
    "joined": lambda turns, new: turns,
    "thoughts dropped": lambda turns, new: [turn[20:] for turn in turns],
    "a clock at the start": lambda turns, new: [new(5), *turns],
    "old output pruned": lambda turns, new: [t[:60] for t in turns[:-3]] + turns[-3:],
    "a sliding window": lambda turns, new: turns[-8:],
    "a note at the end": lambda turns, new: [*turns, new(10)],
}


@pytest.mark.parametrize("conversations", [1, 3])
@pytest.mark.parametrize("way", SHOWN)
def test_the_record_grows_with_what_is_new(way, conversations, tmp_path):
    chance = random.Random(1)

    def new(count):
        return [chance.randrange(150_000) for _ in range(count)]

    system, calls = new(2000), []
    histories = [[new(300)] for _ in range(conversations)]
    for number in range(60):
        turns = histories[number % conversations]
        first, *rest = SHOWN[way](turns, new)
        calls.append(([*chain(first, system, *rest)], sampled := new(50)))
        turns.append(sampled + new(250))
    write(tmp_path, calls)
    check(tmp_path, calls, range(60))
    assert stored_ids(tmp_path) < 2000 + 60 * 300 * 1.2 < sum(len(c[0]) for c in calls) / 8


def test_any_calls_read_back_in_any_order(tmp_path):
    """Few kinds of id, so that stretches repeat, also across the bounds of an id's bytes."""
    chance = random.Random(2)

    def new(most):
        return chance.choices([0, 1, 256, 1 << 24], [30, 1, 1, 1], k=chance.randint(1, most))

    calls = [(new(200), new(5))]
    for _ in range(150):
        ids = [*chain(*chance.choice(calls))]
        start, end = sorted(chance.choices(range(len(ids) + 1), k=2))
        calls.append((ids[:start] + new(60) + ids[end:], new(30)))
    write(tmp_path, calls, chance.sample(range(151), 151))
    check(tmp_path, calls, chance.choices(range(151), k=400))


def test_a_lost_line_takes_the_ids_that_rest_on_it(tmp_path):
    write(tmp_path, [(list(range(n)), [n]) for n in (100, 120)] + [([7] * 50, [1])])
    record = tmp_path / "calls.jsonl"
    record.write_text(record.read_text().replace('"sampled":[100]', '"sampled":[100,1]'))
    with pytest.raises(DamagedRecord):
        read_calls(tmp_path)
    _, second, third = read_calls(tmp_path, salvage=True)
    assert "tokens" not in second.ending and third.ending["tokens"].sampled == [1]
