"""Images and audio priced by size, quality or tokens: what is held, charged, shown and written off."""

import base64
import threading
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest

from support.gateway import ThreadDeployment, events, eventually
from support.media import refused_free, silence
from support.upstream import Reply
from support.upstream.media import DRAWN, PREVIEW, picture, spoken
from tollway.gateway.config import parse_config
from tollway.gateway.errors import SetupError
from tollway.gateway.models.catalog import Catalog
from tollway.gateway.tasks.images import billing
from tollway.gateway.tasks.images.tokens import output_tokens

GENERATIONS, EDITS, VARIATIONS = (f"/v1/images/{name}" for name in ("generations", "edits", "variations"))
TRANSCRIPTIONS, SPEECH = "/v1/audio/transcriptions", "/v1/audio/speech"
SQUARE, WIDE = "1024x1024", "1536x1024"
VARIANTS = [
    {"quality": "low", "size": SQUARE, "per_image": "0.01"},
    {"quality": "high", "size": SQUARE, "per_image": "0.17"},
    {"quality": "high", "size": WIDE, "per_image": "0.25"},
]
MODELS = {
    "sized": ("image", {"variants": VARIANTS}),
    "based": ("image", {"per_image": "0.04", "variants": [{"quality": "hd", "per_image": "0.08"}]}),
    "gpt-image-1.5": ("image", {"input": "5", "image_input": "8", "output": "10", "image_output": "32"}),
    "listener": ("transcription", {"input": "2.5", "audio_input": "6", "output": "10"}),
    "minutes": ("transcription", {"per_audio_minute": "0.06"}),
    "speaker": ("speech", {"input": "0.6", "output": "12"}),
}
BY_TOKEN = {"model": "gpt-image-1.5", "size": SQUARE, "quality": "medium"}
REPORT = {
    "input_tokens": 330,
    "input_tokens_details": {"text_tokens": 7, "image_tokens": 323},
    "output_tokens": 1400,
    "output_tokens_details": {"text_tokens": 144, "image_tokens": 1256},
    "total_tokens": 1730,
}
REPORT_COST = "0.044251"  # 7 * 5 + 323 * 8 + 144 * 10 + 1256 * 32 millionths
HEARD = {"type": "tokens", "input_tokens": 30, "output_tokens": 9, "total_tokens": 39}
HEARD["input_token_details"] = {"text_tokens": 4, "audio_tokens": 26}
SAID = {"model": "speaker", "voice": "alloy", "input": "Have your coins ready"}
SPEECH_EVENTS = [
    {"type": "speech.audio.delta", "audio": base64.b64encode(b"sound").decode()},
    {"type": "speech.audio.done", "usage": {"input_tokens": 5, "output_tokens": 50, "total_tokens": 55}},
]


def config_of(url, models):
    return {
        "upstreams": {"scripted": {"base_url": url}},
        "models": {
            name: {"task": task, "price": price, "routes": [{"upstream": "scripted"}]}
            for name, (task, price) in models.items()
        },
        "routing": {"retries": 0, "backoff": 0, "failures_before_cooldown": 10**6},
    }


@pytest.fixture(scope="module")
def deployment(_upstream, tmp_path_factory):
    deployment = ThreadDeployment(config_of(_upstream.url, MODELS), tmp_path_factory.mktemp("data"))
    yield deployment
    deployment.run("audit")
    deployment.stop()


@pytest.fixture
def customer(deployment, upstream):
    return deployment.customer()


def create(customer, path=GENERATIONS, **fields):
    fields = {"prompt": "A toll booth", **fields}
    if path == GENERATIONS:
        return customer.http.post(path, json=fields)
    return customer.http.post(path, data=fields, files={"image": picture()})


def event(stage, **fields):
    content = DRAWN if stage == "completed" else PREVIEW
    return {"type": f"image_generation.{stage}", "b64_json": content, **fields}


def made(stream=False, **fields):
    if stream:
        return Reply(events=[event("completed", **fields)])
    return Reply(json={"data": [{"b64_json": DRAWN}], **fields})


def usage_in(response):
    assert response.status_code == 200, response.text
    is_stream = "event-stream" in response.headers["content-type"]
    return (events(response)[-1] if is_stream else response.json())["usage"]


def held_during(customer, upstream, request):
    gate, seen = threading.Event(), len(upstream.requests)
    upstream.will(Reply(gate=gate, status=500))
    with ThreadPoolExecutor() as pool:
        pool.submit(request)
        try:
            eventually(lambda: len(upstream.requests) > seen)
            return Decimal(customer.account()["held"])
        finally:
            gate.set()


def leave(customer, path, **request):
    """Hangs up after the first bytes."""
    with customer.http.stream("POST", path, **request) as response:
        next(response.iter_raw())


@pytest.mark.parametrize(("path", "stream"), [(p, s) for p in (GENERATIONS, EDITS) for s in (False, True)])
@pytest.mark.parametrize(
    ("asked", "said", "charged", "cost"),
    [
        ({"size": SQUARE, "quality": "low"}, {}, (SQUARE, "low"), "0.01"),
        ({"size": "auto", "quality": "auto"}, {"size": SQUARE, "quality": "low"}, (SQUARE, "low"), "0.01"),
        ({"size": SQUARE, "quality": "high"}, {"quality": "low"}, (SQUARE, "low"), "0.01"),
        ({"size": SQUARE}, {}, (SQUARE, "high"), "0.17"),
        ({}, {"size": "640x480", "quality": 5}, (WIDE, "high"), "0.25"),
    ],
    ids=["as asked", "auto", "less than asked", "quality unsaid", "no price for what was made"],
)
def test_an_image_is_charged_by_what_was_made(customer, upstream, path, stream, asked, said, charged, cost):
    upstream.will(made(stream, **said))
    usage = usage_in(create(customer, path, model="sized", stream=stream, **asked))
    assert (usage["images"], usage["size"], usage["quality"]) == (1, *charged)
    [entry] = customer.log()
    assert (entry["cost"], entry["tier"]) == (cost, f"{charged[1]} {charged[0]}")


def test_a_size_that_nobody_states_is_read_from_the_image(customer, upstream):
    content = base64.b64encode(picture(size=(1024, 1024))).decode()
    upstream.will(Reply(json={"data": [{"b64_json": content}]}))
    assert create(customer, VARIATIONS, model="sized").headers["x-response-cost"] == "0.17"


@pytest.mark.parametrize(
    ("asked", "cost"), [({}, "0.04"), ({"quality": "hd"}, "0.08"), ({"size": "8x8"}, "0.04")]
)
def test_the_prices_own_rate_covers_what_no_variant_does(customer, asked, cost):
    assert create(customer, model="based", **asked).headers["x-response-cost"] == cost


@pytest.mark.parametrize(
    ("asked", "held"),
    [({"n": 2}, "0.5"), ({"size": SQUARE, "quality": "auto"}, "0.17"), ({"quality": "low"}, "0.01")],
)
def test_the_dearest_that_the_request_can_incur_is_held(customer, upstream, asked, held):
    assert held_during(customer, upstream, lambda: create(customer, model="sized", **asked)) == Decimal(held)


@pytest.mark.parametrize(
    ("path", "asked", "param", "advice"),
    [
        (GENERATIONS, {"size": "8x8"}, "size", f"{SQUARE}, {WIDE}"),
        (VARIATIONS, {"size": "8x8"}, "size", f"{SQUARE}, {WIDE}"),
        (EDITS, {"quality": "max"}, "quality", "low, high"),
        (GENERATIONS, {"size": WIDE, "quality": "low", "stream": True}, "quality", "high"),
    ],
)
def test_an_unpriced_size_or_quality_is_refused_by_name(customer, upstream, path, asked, param, advice):
    error = refused_free(customer, create(customer, path, model="sized", **asked))
    assert (error["param"], error["message"].partition("choose from ")[2], upstream.requests) == (
        param,
        advice,
        [],
    )


@pytest.mark.parametrize(
    ("price", "problem"),
    [
        ({"image_output": "40"}, "price needs per_image, or input"),
        ({"variants": [{"quality": "low", "input": "1"}]}, "price.variants.0 needs per_image"),
        ({"variants": [{"quality": "hi", "per_image": "1"}]}, "quality"),
        ({"variants": [{"size": "1024×1024", "per_image": "1"}]}, "size"),
    ],
)
def test_a_price_that_would_leave_images_free_or_never_apply_is_refused(price, problem):
    with pytest.raises(SetupError, match=problem):
        parse_config(config_of("http://127.0.0.1:1/v1", {"m": ("image", price)}), "test")


@pytest.mark.parametrize("stream", [False, True])
def test_reported_image_tokens_are_charged_each_at_its_rate(customer, upstream, stream):
    upstream.will(made(stream, usage=REPORT))
    answer = customer.openai.images.edit(**BY_TOKEN, prompt="A toll booth", image=picture(), stream=stream)
    assert (list(answer)[-1] if stream else answer).usage.to_dict() == REPORT | {"images": 1}
    [entry] = customer.log()
    assert (entry["cost"], entry["usage_source"]) == (REPORT_COST, "reported")


@pytest.mark.parametrize("as_events", [False, True])
def test_the_tokens_of_several_streamed_images_are_charged_and_shown_once(customer, upstream, as_events):
    report = {"input_tokens": 10, "output_tokens": 1000}
    whole = {"data": [{"b64_json": DRAWN}] * 2, "usage": {"input_tokens": 20, "output_tokens": 2000}}
    upstream.will(Reply(events=[event("completed", usage=report)] * 2) if as_events else Reply(json=whole))
    shown = [each["usage"] for each in events(create(customer, **BY_TOKEN, n=2, stream=True))]
    assert [sum(each[name] for each in shown) for name in ("images", "total_tokens")] == [2, 2020]
    assert customer.account()["spent"] == "0.0641"


@pytest.mark.parametrize(
    "report",
    [
        None,
        "none",
        dict.fromkeys(("input_tokens", "output_tokens"), 0),
        {"input_tokens": 1e30, "output_tokens": 10**7},
    ],
    ids=str,
)
def test_image_tokens_that_cannot_be_true_are_counted(customer, upstream, report):
    upstream.will(Reply(events=[event("partial_image"), event("completed", usage=report)]))
    usage = usage_in(create(customer, **BY_TOKEN, stream=True, partial_images=1))
    assert (usage["input_tokens"], usage["output_tokens"]) == (3, 1056 + 100)
    assert [(entry["cost"], entry["usage_source"]) for entry in customer.log()] == [("0.037007", "counted")]


@pytest.mark.parametrize(
    ("model", "size", "quality", "tokens"),
    [
        ("gpt-image-1", "1024x1536", "high", 6240),
        ("gpt-image-1-mini", WIDE, "low", 400),
        ("gpt-image-2-2026-04-21", SQUARE, "high", 7024),
        ("gpt-image-2", "3584x2048", "high", 12329),
        ("gpt-image-2.5-flare", SQUARE, "low", 196),
    ],
)
def test_output_tokens_are_the_published_ones_and_within_those_of_any_model(model, size, quality, tokens):
    assert output_tokens(model, size, quality) == (tokens, tokens)
    for unknown in (("deployment", size, quality), (model, "auto", quality), (model, size, "auto")):
        least, most = output_tokens(*unknown)
        assert least <= tokens <= most


def test_image_tokens_are_held_for_at_the_dearest_quality(customer, upstream):
    auto = held_during(customer, upstream, lambda: create(customer, model="gpt-image-1.5"))
    asked = held_during(customer, upstream, lambda: create(customer, **BY_TOKEN))
    assert auto >= Decimal(6240 * 32) / 10**6 > asked >= Decimal(1056 * 32) / 10**6


def test_a_caller_who_leaves_after_a_preview_pays_the_reported_tokens(customer, upstream, gate):
    upstream.will(
        Reply(events=[event("partial_image"), event("completed", usage=REPORT)], gate=gate, gate_after=1)
    )
    leave(
        customer,
        GENERATIONS,
        json={**BY_TOKEN, "prompt": "A toll booth", "stream": True, "partial_images": 1},
    )
    assert not upstream.requests[0].hung_up.wait(0.2)
    gate.set()
    [entry] = eventually(customer.log)
    assert (entry["outcome"], entry["cost"], entry["usage_source"]) == ("abandoned", REPORT_COST, "reported")


@pytest.mark.parametrize(
    ("asked", "said", "cost"),
    [
        ({"model": "sized"}, {}, "0.01"),
        ({"model": "sized"}, {"size": WIDE, "quality": "high"}, "0.25"),
        ({"model": "based", "n": 3}, {}, "0.04"),
        (BY_TOKEN, {}, "0.037007"),
    ],
)
def test_with_no_report_one_who_leaves_pays_the_least_that_was_begun(
    customer, upstream, monkeypatch, asked, said, cost
):
    monkeypatch.setattr(billing.BaseImageTask, "usage_is_known", True)  # as `close_when_left` has it
    upstream.will(Reply(events=[event("partial_image", **said), "never sent"], stall_after=1))
    leave(
        customer, GENERATIONS, json={**asked, "prompt": "A toll booth", "stream": True, "partial_images": 1}
    )
    [entry] = eventually(customer.log)
    assert (entry["outcome"], entry["cost"], entry["usage_source"]) == ("abandoned", cost, "counted")


@pytest.mark.parametrize(
    ("stream", "reply", "lost"),
    [
        (False, Reply(json={"data": [{"url": "javascript:1"}], "usage": REPORT}), REPORT_COST),
        (False, Reply(raw=[b'{"data": [', b"]}"], break_after=1), "0.033807"),
        (True, Reply(events=[event("partial_image"), {"type": "error", "message": "no"}]), "0.037007"),
        (True, Reply(events=[event("partial_image")]), "0.037007"),
        (False, Reply(json={"error": {"message": "no"}}), "0"),
        (True, Reply(status=500), "0"),
    ],
    ids=["a bad link", "cut off", "an error after a preview", "only a preview", "an error", "a 500"],
)
def test_images_that_were_made_and_not_delivered_are_written_off(customer, upstream, stream, reply, lost):
    upstream.will(reply)
    create(customer, **BY_TOKEN, stream=stream)
    assert [(entry["cost"], entry["write_off"]) for entry in customer.log()] == [("0", lost)]


def transcript(stream, **fields):
    if not stream:
        return Reply(json={"text": "Exact change", **fields})
    done = {"type": "transcript.text.done", "text": "Exact change", **fields}
    return Reply(events=[{"type": "transcript.text.delta", "delta": "Exact change"}, done])


def form(model="listener", **fields):
    return {"data": {"model": model, **fields}, "files": {"file": silence(2)}}


@pytest.mark.parametrize("stream", [False, True])
def test_a_transcript_is_charged_by_its_reported_tokens(customer, upstream, stream):
    upstream.will(transcript(stream, usage=HEARD))
    answer = customer.openai.audio.transcriptions.create(model="listener", file=silence(2), stream=stream)
    assert (list(answer)[-1] if stream else answer).usage.to_dict() == HEARD | {"seconds": 2}
    assert [(entry["cost"], entry["usage_source"]) for entry in customer.log()] == [("0.000256", "reported")]


@pytest.mark.parametrize(
    ("report", "audio", "output"),
    [
        ({"type": "duration", "seconds": 2}, 20, 2),
        ({"input_tokens": 0, "output_tokens": 0}, 20, 2),
        ({"input_tokens": 10**9, "output_tokens": 9}, 20, 9),
        ({"input_tokens": 6000, "output_tokens": 0}, 6000, 2),  # the file's header may understate its length
    ],
    ids=str,
)
def test_transcript_tokens_that_cannot_be_true_are_counted(customer, upstream, report, audio, output):
    upstream.will(transcript(False, usage=report))
    usage = usage_in(customer.http.post(TRANSCRIPTIONS, **form()))
    assert (usage["input_token_details"]["audio_tokens"], usage["output_tokens"]) == (audio, output)
    assert customer.log()[0]["usage_source"] == "counted"


def test_audio_tokens_are_held_before_dispatch(deployment, upstream):
    poor = deployment.customer("0.0001")
    refused_free(poor, poor.http.post(TRANSCRIPTIONS, **form()), 429)
    refused_free(poor, poor.http.post(SPEECH, json=SAID), 429)
    assert upstream.requests == []


@pytest.mark.parametrize(
    ("path", "sent", "reply", "cost"),
    [
        (TRANSCRIPTIONS, form(stream="true"), transcript(True, usage=HEARD), "0.000256"),
        (TRANSCRIPTIONS, form("minutes", stream="true"), transcript(True, usage={"seconds": 60}), "0.06"),
        (SPEECH, {"json": SAID}, Reply(events=SPEECH_EVENTS), "0.000603"),
    ],
    ids=["tokens", "minutes", "speech"],
)
def test_a_caller_who_leaves_audio_pays_what_is_reported(customer, upstream, gate, path, sent, reply, cost):
    upstream.will(Reply(events=reply.events, gate=gate, gate_after=1))
    leave(customer, path, **sent)
    assert not upstream.requests[0].hung_up.wait(0.2)
    gate.set()
    [entry] = eventually(customer.log)
    assert (entry["outcome"], entry["cost"], entry["usage_source"]) == ("abandoned", cost, "reported")


@pytest.mark.parametrize(
    ("path", "sent", "reply", "lost"),
    [
        (TRANSCRIPTIONS, form(), Reply(json={"text": 5, "usage": HEARD}), "0.000256"),
        (TRANSCRIPTIONS, form("minutes"), Reply(json={}), "0.002"),
        (TRANSCRIPTIONS, form(stream="true"), Reply(events=transcript(True).events[:1]), "0.00014"),
        (SPEECH, {"json": SAID | {"stream_format": "sse"}}, Reply(events=SPEECH_EVENTS[:1]), "0.0002184"),
    ],
    ids=["malformed", "malformed, by the minute", "broken off", "speech broken off"],
)
def test_audio_that_was_not_delivered_is_written_off(customer, upstream, path, sent, reply, lost):
    upstream.will(reply)
    assert "upstream_error" in customer.http.post(path, **sent).text
    assert [(entry["cost"], entry["write_off"]) for entry in customer.log()] == [("0", lost)]


def test_speech_by_tokens_is_asked_for_as_events_and_given_in_either_form(customer, upstream):
    upstream.default = Reply(events=SPEECH_EVENTS)
    assert customer.openai.audio.speech.create(**SAID).content == b"sound"
    assert upstream.body["stream_format"] == "sse"
    usage = usage_in(customer.http.post(SPEECH, json=SAID | {"stream_format": "sse"}))
    assert usage == SPEECH_EVENTS[1]["usage"] | {"characters": 21}
    assert [entry["cost"] for entry in customer.log()] == ["0.000603"] * 2


def test_speech_from_a_server_that_reports_no_tokens_is_counted(customer, upstream):
    upstream.will(spoken())
    usage = usage_in(customer.http.post(SPEECH, json=SAID | {"stream_format": "sse"}))
    assert (usage["input_tokens"], usage["output_tokens"], customer.log()[0]["usage_source"]) == (
        4,
        18,
        "counted",
    )


def hosted(url, **tasks):
    models = {name: {"task": task, "routes": [{"upstream": "openai"}]} for name, task in tasks.items()}
    return {"upstreams": {"openai": {"kind": "openai", "base_url": url}}, "models": models}


def test_hosted_models_with_no_price_are_charged_their_list_price(deploy, upstream):
    tasks = {"gpt-image-1.5": "image", "gpt-4o-mini-tts": "speech", "tts-1": "speech"}
    tasks |= dict.fromkeys(("gpt-4o-transcribe", "whisper-1"), "transcription")
    customer = deploy(hosted(upstream.url, **tasks)).customer()
    upstream.will(
        made(usage=REPORT), Reply(events=SPEECH_EVENTS), spoken(), *[transcript(False, usage=HEARD)] * 2
    )
    create(customer, EDITS, **BY_TOKEN)
    for model in ("gpt-4o-mini-tts", "tts-1"):
        customer.http.post(SPEECH, json=SAID | {"model": model})
    for model in ("gpt-4o-transcribe", "whisper-1"):
        customer.http.post(TRANSCRIPTIONS, **form(model))
    costs = dict(zip(tasks, (REPORT_COST, "0.000603", "0.000315", "0.000256", "0.0002"), strict=True))
    assert {entry["model"]: entry["cost"] for entry in customer.log()} == costs


def test_a_hosted_model_that_the_list_lacks_is_refused_with_the_fix():
    config = parse_config(hosted("http://127.0.0.1:1/v1", unheard="image"), "test")
    with pytest.raises(SetupError, match=r"never free; add price = .*per_image"):
        Catalog(config)


def test_an_estimate_for_an_unpriced_size_is_refused_and_not_zero(customer):
    def estimate(**asked):
        call = {"name": "estimate_cost", "arguments": {"model": "sized", "images": 2, **asked}}
        body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}
        return customer.http.post(
            "/mcp", json=body, headers={"accept": "application/json, text/event-stream"}
        ).text

    assert '"cost":"0.5"' in estimate(size=WIDE, quality="high")
    assert "has prices only for low 1024x1024" in estimate()
