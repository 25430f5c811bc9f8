"""`X-Dropped-Fields`: no field of a request is left out in silence."""

from urllib.parse import unquote

import pytest

from support.gateway import GENERATIONS, config_for
from support.upstream import Reply

HEADER = "x-dropped-fields"


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("dialect", GENERATIONS)
def test_an_unknown_field_is_named(gateway, upstream, dialect, stream):
    assert HEADER not in gateway.ask(dialect, stream=stream, temperature=0.5, unset=None).headers
    assert gateway.ask(dialect, stream=stream, n_predict=9, best_of=4).headers[HEADER] == "n_predict, best_of"
    assert not upstream.body.keys() & {"n_predict", "best_of"}


def test_either_of_googles_spellings_is_known(gateway):
    body = {"contents": [{"parts": [{"text": "Hi"}]}], "generation_config": {"temperature": 1}, "mood": 1}
    assert gateway.http.post("/v1beta/models/m:generateContent", json=body).headers[HEADER] == "mood"


def test_a_hint_that_is_not_sent_is_named(gateway):
    assert gateway.ask(prediction={"type": "content", "content": "Done"}).headers[HEADER] == "prediction"


def test_names_stay_text_and_are_bounded(gateway):
    odd = "a\r\nset-cookie: b, é"
    answer = gateway.ask(**{odd: 1, "字" * 5000: 1}, **{f"field_{number}": 1 for number in range(500)})
    names = answer.headers[HEADER].split(", ")
    assert [unquote(name, errors="strict") for name in names[:2]] == [odd, "字" * 7]
    assert (len(names), names[-1], "set-cookie" in answer.headers) == (21, "...", False)


def test_the_header_describes_the_route_that_answered(deploy, upstream):
    config = config_for(upstream, extra_fields=["min_p"], fallbacks=["plain"])
    config["models"]["plain"] = config_for(upstream)["models"]["m"]
    customer = deploy(config).customer()
    assert (HEADER in customer.ask(min_p=0.1).headers, upstream.body["min_p"]) == (False, 0.1)
    upstream.will(Reply(status=500))
    assert (customer.ask(min_p=0.1).headers[HEADER], "min_p" in upstream.body) == ("min_p", False)


def test_which_reasoning_the_model_sees_again_is_sent_or_named(gateway, serve, upstream):
    fields = {"reasoning": {"context": "all_turns"}}
    assert gateway.ask("responses", **fields).headers[HEADER] == "reasoning.context"
    own = serve("openai-responses", routes=[{"upstream": "scripted", "model": "gpt-5.5"}])
    assert HEADER not in own.ask("responses", **fields).headers
    assert upstream.body["reasoning"]["context"] == "all_turns"
