"""The gateway as a harness meets it: over HTTP, with the openai SDK as the client."""

import errno
import json
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import openai
import pytest

import sealrun
from sealrun.core.clock import Clock
from sealrun.core.control import Control
from sealrun.core.settings.schema import RetrySettings
from sealrun.gateway import server
from sealrun.gateway.gateway import Gateway
from sealrun.gateway.meter.meter import Meter
from sealrun.gateway.provider.provider import Provider
from sealrun.store.record import RecordedReplies, read_calls
from support import runs
from support.model import NAME, bash, call, calls, error, say

HELLO = [{"role": "user", "content": "hello"}]
BASH = {"type": "function", "function": {"name": "bash", "parameters": {"type": "object"}}}


@pytest.fixture
def client(model, tmp_path):
    settings = sealrun.ModelSettings(**model.settings, temperature=0.3, context_window=40_000)
    provider = Provider(settings, RetrySettings())
    limits = sealrun.Limits(max_turns=0)
    meter = Meter(tmp_path, limits, Clock(600), Control(), lambda _: provider, RecordedReplies())
    gateway = Gateway(meter, settings, None)

    def serve():
        with suppress(OSError):
            while True:
                with listener.accept()[0] as peer, peer.makefile("rwb", buffering=0) as file:
                    server.serve(gateway, file)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
        with openai.OpenAI(base_url=url, api_key="dummy", max_retries=0) as sdk:
            yield sdk


def test_the_runs_settings_win_and_the_harness_keeps_the_rest(client, model):
    model.script = lambda request: say("hi")
    client.chat.completions.create(model="big", messages=HELLO, temperature=2, n=8, max_tokens=1)
    expected = {"model": NAME, "messages": HELLO, "temperature": 0.3, "max_tokens": 1}
    assert model.requests == [expected]


def test_a_reply_is_written_then_passed_on_then_synced(client, model, tmp_path, monkeypatch):
    has_come, synced = threading.Event(), []
    monkeypatch.setattr("os.fsync", lambda _: synced.append(has_come.wait(30)))
    model.script = lambda request: say("hi")
    client.chat.completions.create(model="m", messages=HELLO)
    assert read_calls(tmp_path)[0].ending["kind"] == "reply"
    has_come.set()
    runs.wait_for(lambda: synced)
    list(client.chat.completions.create(model="m", messages=HELLO, stream=True))
    assert synced == [True, True]


def test_a_disk_that_cannot_sync_stops_the_run(client, model, monkeypatch):
    def fail(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("os.fsync", fail)
    model.script = lambda request: say("hi")
    client.chat.completions.create(model="m", messages=HELLO)
    with pytest.raises(openai.BadRequestError, match="the trial has ended: stopped"):
        client.chat.completions.create(model="m", messages=HELLO)
    assert len(model.requests) == 1


def test_the_output_limit_shrinks_to_fit_the_window(client, model):
    model.script = lambda request: say("hi")
    long = [{"role": "user", "content": "x" * 60_000}]
    client.chat.completions.create(model="m", messages=long, max_tokens=32768)
    assert 9_000 < model.requests[0]["max_tokens"] <= 10_000


def test_provider_run_tools_and_remote_content_never_go_upstream(client, model, tmp_path):
    model.script = lambda request: say("hi")
    remote = f"{model.url}/remote"
    content = [
        {"type": "image_url", "image_url": {"url": remote}},
        {"type": "file", "file": {"file_url": remote}},
        {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}},
    ]
    hosted = [{"type": kind} for kind in ("web_search", "web_fetch", "code_interpreter")]
    client.chat.completions.create(
        model="m:online",
        messages=[{"role": "user", "content": content}],
        tools=[BASH, *hosted, {"type": "mcp", "server_url": remote}],
        web_search_options={},
        extra_body={"plugins": [{"id": "web"}], "mcp_servers": [{"url": remote}]},
    )
    (sent,) = model.requests
    assert sent["tools"] == [BASH]
    assert not any(word in json.dumps(sent) for word in ("/remote", "web", "online", "mcp"))
    assert sent["messages"][0]["content"][2] == content[2]
    events = [event["event"] for event in runs.read_rows(tmp_path / "events.jsonl")]
    assert events.count("refused") == 9


def test_streamed_turns_carry_parallel_calls_reasoning_and_usage(client, model):
    def script(request):
        earlier = [m for m in request["messages"] if m["role"] == "assistant"]
        if any(message.get("reasoning_content") != "hmm" for message in earlier):
            return error(400, "reasoning_content is missing")
        return calls(call("bash", command="a"), call("bash", command="b"), reasoning_content="hmm")

    model.script = script
    messages = list(HELLO)
    for _ in range(3):
        with client.chat.completions.stream(model="m", messages=messages) as stream:
            final = stream.get_final_completion()
        reply = final.choices[0].message
        assert [json.loads(c.function.arguments)["command"] for c in reply.tool_calls] == ["a", "b"]
        assert final.usage.total_tokens == 110
        messages.append(reply.model_dump(exclude_none=True))
        messages += [
            {"role": "tool", "tool_call_id": c.id, "content": "."} for c in reply.tool_calls
        ]


def test_other_paths_and_malformed_requests_reach_nobody(client, model):
    with pytest.raises(openai.NotFoundError):
        client.embeddings.create(model="m", input="x")
    for messages in ([], [5], [{"role": "user", "content": 5}], "text"):
        with pytest.raises(openai.BadRequestError):
            client.chat.completions.create(model="m", messages=messages)
    assert not model.requests


def test_the_record_grows_with_what_is_new_and_reads_back_whole(client, model, tmp_path):
    model.script = lambda request: bash("true")
    messages, sizes = list(HELLO), []
    for turn in range(40):
        reply = client.chat.completions.create(model="m", messages=messages, tools=[BASH])
        made = reply.choices[0].message
        result = {"role": "tool", "tool_call_id": made.tool_calls[0].id, "content": "x" * 1000}
        messages += [made.model_dump(exclude_none=True), result]
        if turn % 10 == 5:  # A side conversation, as a subagent has.
            client.chat.completions.create(model="m", messages=HELLO)
        sizes.append((tmp_path / "calls.jsonl").stat().st_size)
    assert sizes[39] < 2.2 * sizes[19]
    assert [recorded.request for recorded in read_calls(tmp_path)] == model.requests


def test_a_trial_holds_only_so_many_bytes_of_requests_at_once(model, trial, monkeypatch):
    monkeypatch.setattr("sealrun.gateway.gateway.BYTES_IN_FLIGHT", 1 << 20)
    gateway, at_once, most = trial(), [], []

    def script(request):
        at_once.append(request)
        time.sleep(0.1)
        most.append(len(at_once))
        at_once.pop()
        return say("hi")

    def ask(size):
        body = json.dumps({"messages": [{"role": "user", "content": "x" * size}]}).encode()
        head = b"POST /v1/chat/completions HTTP/1.0\r\nContent-Length: %d\r\n\r\n" % len(body)
        ours, theirs = socket.socketpair()
        with ours, theirs, theirs.makefile("rwb", buffering=0) as file:
            threading.Thread(target=ours.sendall, args=(head + body,)).start()
            server.serve(gateway, file)
            return ours.recv(12)

    model.script = script
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(ask, [400_000] * 8)) == {b"HTTP/1.1 200"}
    assert max(most) <= 2


def test_requests_are_read_as_any_client_frames_them(client, model):
    model.script = lambda request: say("hi")
    body = json.dumps({"messages": HELLO}).encode()
    post, length = b"POST /v1/chat/completions HTTP/1.1\r\n", b"content-length: %d\r\n" % len(body)

    def statuses(*requests):
        with socket.create_connection((client.base_url.host, client.base_url.port)) as peer:
            with suppress(OSError):
                peer.sendall(b"".join(requests))
                peer.shutdown(socket.SHUT_WR)
            replies = b""
            with suppress(ConnectionError):
                while piece := peer.recv(1 << 16):
                    replies += piece
            return [int(reply[:3]) for reply in replies.split(b"HTTP/1.1 ")[1:]]

    assert statuses(
        post + b"Connection: Upgrade\r\nUpgrade: h2c\r\n" + length + b"\r\n" + body,
        b"\r\n" + post + b"Expect: 100-continue\r\n" + length + b"\r\n" + body,
        post + b"Transfer-Encoding: chunked\r\n\r\n%x\r\n%b\r\n0\r\n\r\n" % (len(body), body),
        b"GET /v1/models HTTP/1.1\r\n\r\n",
        (post + length + b"Connection: close\r\n\r\n").replace(b"\r", b"") + body,
        post + length + b"\r\n" + body,
    ) == [200, 100, 200, 200, 404, 200]
    long = b"X: " + b"x" * server.MAX_HEAD_BYTES + b"\r\n"
    for head in (b"hello\r\n", post + b"Content-Length: -1\r\n", post + long):
        assert statuses(head + b"\r\n") == [400]
    assert len(model.requests) == 4
    with socket.create_connection((client.base_url.host, client.base_url.port), 60) as peer:
        peer.sendall(b"another protocol's greeting\r\n")
        assert peer.recv(12) == b"HTTP/1.1 400"
