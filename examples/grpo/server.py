"""Serves a model that is in this process, with token ids as vLLM gives them.

It samples from the very weights that the trainer updates, one call at a time and at temperature 1.
"""

import json
import random
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import torch


@torch.no_grad()
def sample(model, prompt, limit, end_token, seed):
    generator = torch.Generator().manual_seed(seed)
    ids, logprobs, cache = [], [], None
    while len(ids) < limit and ids[-1:] != [end_token]:
        new = torch.tensor([ids[-1:] or prompt], device=model.device)
        output = model(input_ids=new, cache=cache, use_cache=True, logits_to_keep=1)
        cache, every = output.cache, output.logits[0, -1].float().cpu().log_softmax(-1)
        ids.append(torch.multinomial(every.exp(), 1, generator=generator).item())
        logprobs.append(every[ids[-1]].item())
    return ids, logprobs


def complete(model, tokenizer, request):
    prompt = tokenizer.apply_chat_template(
        request["messages"], add_generation_prompt=True, return_dict=False
    )
    seed = request.get("seed", random.getrandbits(31))
    ids, logprobs = sample(model, prompt, request["max_tokens"], tokenizer.eos_token_id, seed)
    text = tokenizer.decode(ids, skip_special_tokens=True)
    choice = {
        "message": {"role": "assistant", "content": text},
        "finish_reason": "stop" if ids[-1] == tokenizer.eos_token_id else "length",
        "token_ids": ids,
        "logprobs": {"content": [{"logprob": each} for each in logprobs]},
    }
    usage = {"prompt_tokens": len(prompt), "completion_tokens": len(ids)}
    return {"choices": [choice], "prompt_token_ids": prompt, "usage": usage}


@contextmanager
def serving(model, tokenizer):
    """Yields the endpoint's address."""
    one_at_a_time = threading.Lock()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            with one_at_a_time:
                body = json.dumps(complete(model, tokenizer, request)).encode()
            self.send_response_only(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()
