import random
from itertools import pairwise, zip_longest

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sealrun.sandbox.guest import frames, repeats
from sealrun.sandbox.guest.relay import Relay
from sealrun.sandbox.guest.repeats import Repeats

frame = st.tuples(
    st.integers(frames.HEARTBEAT, frames.LAST_KIND),
    st.integers(0, 2**32 - 1),
    st.binary(max_size=200),
)


@given(st.lists(frame, max_size=20), st.lists(st.integers(0, 5000), max_size=20))
def test_frames_survive_any_chunking(sent, cuts):
    wire = b"".join(frames.encode(kind, payload, channel) for kind, channel, payload in sent)
    decoder = frames.Decoder()
    pieces = [wire[a:b] for a, b in pairwise([0, *sorted(cuts), None])]
    assert [found for piece in pieces for found in decoder.feed(piece)] == sent
    assert not decoder.pending


@given(st.lists(st.binary(max_size=40) | frame.map(lambda f: frames.encode(f[0], f[2])[:-1])))
def test_garbage_gives_valid_frames_or_one_error(pieces):
    decoder = frames.Decoder()
    try:
        found = [one for piece in pieces for one in decoder.feed(piece)]
    except frames.FrameError:
        return
    again = b"".join(frames.encode(kind, payload, channel) for kind, channel, payload in found)
    assert again + decoder.pending == b"".join(pieces)


def test_a_huge_frame_is_refused_from_its_header_alone():
    with pytest.raises(frames.FrameError, match="over the limit"):
        frames.Decoder().feed(frames.HEADER.pack(frames.DATA, 1, frames.MAX_PAYLOAD + 1))


def test_a_long_payload_is_split():
    payload = bytes(range(256)) * 3000
    found = frames.Decoder().feed(frames.encode(frames.DATA, payload, 7))
    assert len(found) == 3
    assert b"".join(piece for _, _, piece in found) == payload


def carried(relay, host, pieces):
    """What the host makes of these (channel, bytes), and how much went over the stream."""
    wire, got = b"".join(relay.encode(data, channel) for channel, data in pieces), []
    for kind, channel, payload in frames.Decoder().feed(wire):
        got.append((channel, host.decode(payload) if kind == frames.REPEAT else payload))
    return got, len(wire)


def posted(body, chance, channel=1):
    whole = b"POST / HTTP/1.1\r\nX: %b\r\n\r\n%b" % (b"x" * chance.randrange(50), body)
    size = chance.choice([50_000, 65_536, frames.WINDOW])
    return [(channel, whole[at : at + size]) for at in range(0, len(whole), size)]


def test_a_growing_request_sends_only_what_is_new():
    chance, relay, host = random.Random(0), Relay([]), Repeats()
    history = chance.randbytes(900_000)
    carried(relay, host, posted(history, chance))
    for _ in range(20):
        history += chance.randbytes(4000)
        carried(relay, host, posted(b"a tool's call", chance, channel=2))
        got, size = carried(relay, host, sent := posted(history + b"]}", chance))
        assert b"".join(data for _, data in got) == b"".join(data for _, data in sent)
        assert size < 40_000


def test_whatever_is_sent_arrives_as_it_was(monkeypatch):
    monkeypatch.setattr(repeats, "MAX_KEPT", 700_000)
    chance, relay, host = random.Random(1), Relay([]), Repeats()
    body = bytearray(chance.randbytes(400_000) + bytes(400_000))
    for _ in range(60):
        requests = []
        for channel in (1, 2):
            body[(at := chance.randrange(len(body))) : at + chance.randrange(9)] = b"POST "
            requests.append(posted(body[: chance.randrange(len(body))], chance, channel))
        sent = [piece for pair in zip_longest(*requests) for piece in pair if piece]
        got, _ = carried(relay, host, sent)
        for channel in (1, 2):
            before, after = (b"".join(d for c, d in each if c == channel) for each in (sent, got))
            assert before == after
        assert len(host.kept) <= 700_000
