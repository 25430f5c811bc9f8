"""Text completions. Each choice says its own index, so that a test can tell them apart."""

from .script import Refuse, count_words

PATH = r".*(?<!/chat)/completions"


def size(prompt):
    """A toy tokenizer: a token per word or sign."""
    return count_words(prompt) if isinstance(prompt, str) else len(prompt)


def _prompts(body):
    given = body["prompt"]
    return given if isinstance(given, list) and not isinstance(given[0], int) else [given]


def count(upstream, body):
    return sum(map(size, _prompts(body)))


def tokenize(upstream, seen):
    return {"tokens": [7] * size(seen.body.get("prompt") or seen.body.get("content") or "")}


def check(upstream, seen):
    longest = max(map(size, _prompts(seen.body)))
    if upstream.window and longest + seen.body.get("max_tokens", 1) > upstream.window:
        message = (
            f"maximum context length is {upstream.window} tokens; your request has {longest} input tokens"
        )
        raise Refuse(400, {"error": {"message": message}})


def _pieces(reply, body):
    """By choice: its pieces of text, and the log probability of each."""
    for index, prompt in enumerate(prompt for prompt in _prompts(body) for _ in range(body.get("n", 1))):
        made = [] if body.get("max_tokens") == 0 else reply.pieces(f"{reply.text} {index}")
        yield [*([(str(prompt), None)] if body.get("echo") else []), *((piece, -0.25) for piece in made)]


def _choice(body, index, pieces, finish):
    logprobs = {
        "tokens": [piece for piece, _ in pieces],
        "token_logprobs": [logprob for _, logprob in pieces],
        "top_logprobs": [logprob and {"likelier": -0.125, piece: logprob} for piece, logprob in pieces],
    }
    return {
        "index": index,
        "text": "".join(logprobs["tokens"]),
        "finish_reason": finish,
        "logprobs": logprobs if "logprobs" in body else None,
    }


def _usage(tokens):
    return {
        "prompt_tokens": tokens.prompt,
        "completion_tokens": tokens.output,
        "prompt_tokens_details": {"cached_tokens": tokens.cached},
    } | ({} if tokens.cost is None else {"cost": tokens.cost})


def whole(reply, body, tokens):
    choices = [_choice(body, index, each, reply.reason) for index, each in enumerate(_pieces(reply, body))]
    return {"id": "upstream-id", "model": body["model"], "choices": choices[::-1], "usage": _usage(tokens)}


def events(reply, body, tokens):
    for index, pieces in enumerate(_pieces(reply, body)):
        for piece in pieces:
            yield {"choices": [_choice(body, index, [piece], None)]}
        yield {"choices": [_choice(body, index, [], reply.reason)]}
    yield {"choices": [], "usage": _usage(tokens)}
    yield "[DONE]"
