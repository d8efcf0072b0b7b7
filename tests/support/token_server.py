"""A scripted model that gives token ids, in the fields of vLLM, SGLang or llama.cpp.

A token is one to four characters. Its template and tokenizer share no code with the product.
"""

import json
import re
import zlib

from support.model import Raw, ScriptedModel, error

END = "<|end|>"


def tokenize(text):
    return [
        zlib.crc32(piece.encode(errors="replace")) % 200_000
        for piece in re.findall(r"(?s)\w{1,4}|.", text)
    ]


def spoken(message):
    """An assistant's turn, as the model writes it."""
    thought = f"<think>{text}</think>" if (text := message.get("reasoning_content")) else ""
    made = (call["function"] for call in message.get("tool_calls") or ())
    calls = "".join(f"<call>{f['name']} {json.loads(f['arguments'])}</call>" for f in made)
    return f"{thought}{message.get('content') or ''}{calls}{END}"


def logprob_of(id):
    return -(id % 97 + 1) / 32


class TokenServer(ScriptedModel):
    """`served` has the prompt ids and the sampled ids of each reply. `spoil` may change a reply."""

    def __init__(self, script=None, kind="vllm"):
        super().__init__(script)
        self.kind = kind
        self.served = []
        self.drops_reasoning = False
        self.spoil = lambda reply: None
        self.other_paths = {
            "/v1/chat/completions": self.answer,
            "/apply-template": lambda body: Raw(200, {"prompt": self.template(body)}),
            "/tokenize": lambda body: Raw(200, {"tokens": tokenize(body["content"])}),
        }

    def template(self, request):
        text = f"<|tools|>{json.dumps(request['tools'])}" if request.get("tools") else ""
        for message in request["messages"]:
            if self.drops_reasoning:
                message = message | {"reasoning_content": None}
            is_own = message["role"] == "assistant"
            text += f"<|{message['role']}|>"
            text += spoken(message) if is_own else f"{message['content']}{END}"
        return f"{text}<|assistant|>"

    def answer(self, request):
        if request.get("stream") and self.kind == "sglang" and request.get("return_token_ids"):
            return error(400, "return_token_ids is not supported with streaming")
        if request.get("stream") and self.kind == "llama" and {"logprobs", "tools"} <= {*request}:
            return error(400, "logprobs is not supported with tools + stream")
        reply = super().answer(request)
        if reply.status != 200:
            return reply
        body, choice = reply.body, reply.body["choices"][0]
        prompt, sampled = tokenize(self.template(request)), tokenize(spoken(choice["message"]))
        self.served.append((prompt, sampled))
        body["usage"] = {"prompt_tokens": len(prompt), "completion_tokens": len(sampled)}
        if request.get("logprobs") and request.get("top_logprobs") is not None:
            entries = [
                {"token": "t", "bytes": [116], "logprob": logprob_of(id), "top_logprobs": []}
                | ({"id": id} if self.kind == "llama" else {})
                for id in sampled
            ]
            choice["logprobs"] = {"content": entries}
        if request.get("return_token_ids") and self.kind == "vllm":
            body["prompt_token_ids"], choice["token_ids"] = list(prompt), list(sampled)
        if request.get("return_token_ids") and self.kind == "sglang":
            choice |= {"prompt_token_ids": list(prompt), "response_token_ids": list(sampled)}
        self.spoil(body)
        return reply
