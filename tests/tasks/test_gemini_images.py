"""Gemini's image models, by the images routes and as chat models. Every picture is paid for."""

import base64
from decimal import Decimal

import pytest

from support.callers import Chat, Cohere, Gemini, Messages, Responses
from support.gateway import GENERATIONS, ThreadDeployment, events, eventually
from support.money import leave_after, noticed_the_hang_up
from support.upstream import Reply
from support.upstream.gemini import NO_SIGNATURE, SIGNATURE
from support.upstream.media import picture

PRICE = {"input": "2", "output": "12", "image_output": "120"}
PRO, FIRST = "gemini-3-pro-image-preview", "gemini-2.5-flash-image"
DRAWN = base64.b64encode(picture(size=(1344, 768))).decode()
PICTURE = {"inlineData": {"mimeType": "image/png", "data": DRAWN}, "thoughtSignature": SIGNATURE}
CAPTION = {"text": "Here it is.", "thoughtSignature": SIGNATURE}
DRAFT = {"inlineData": {"mimeType": "image/png", "data": "ZHJhZnQ="}, "thought": True}
UNNAMED = {"promptTokenCount": 10, "candidatesTokenCount": 1124, "thoughtsTokenCount": 96}
USAGE = UNNAMED | {"candidatesTokensDetails": [{"modality": "IMAGE", "tokenCount": 1120}]}
EARLY = {"promptTokenCount": 10, "candidatesTokenCount": 4}
COST = "0.13562"  # 10 in, 100 of text and thought, and 1,120 of picture
ASKED = {"model": "gemini", "prompt": "A toll booth"}


def said(*parts, usage=USAGE, finish="STOP"):
    candidate = {"content": {"role": "model", "parts": list(parts)}, "finishReason": finish}
    return {"candidates": [candidate], "usageMetadata": usage}


def drawn(stream=False, **delivery):
    if not stream:
        return Reply(json=said(DRAFT, CAPTION, PICTURE))
    chunks = [said(CAPTION, usage=EARLY, finish=None), said(PICTURE, usage=EARLY, finish=None), said()]
    return Reply(events=chunks, **delivery)


@pytest.fixture(scope="module")
def deployment(_upstream, tmp_path_factory):
    def model(kind, own_id, **keys):
        return {"routes": [{"upstream": kind, "model": own_id}], "price": PRICE, **keys}

    config = {
        "upstreams": {
            kind: {"kind": kind, "base_url": _upstream.url} for kind in ("gemini", "vllm", "openrouter")
        }
        | {
            "vertex": {
                "kind": "vertex",
                "base_url": _upstream.url,
                "project": "shop",
                "api_key_env": "SOME_KEY",
            }
        },
        "models": {
            "gemini": model("gemini", PRO, task="image"),
            "vertex": model("vertex", PRO, task="image"),
            "listed": {"task": "image", "routes": [{"upstream": "gemini", "model": FIRST}]},
            "m": model("gemini", PRO, context_window=65_536),
            "router": model("openrouter", f"google/{PRO}", context_window=65_536),
            "open": model("vllm", "open", context_window=65_536),
        },
        "routing": {"retries": 0, "failures_before_cooldown": 10**6},
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SOME_KEY", "secret")
        started = ThreadDeployment(config, tmp_path_factory.mktemp("data"))
        yield started
    started.stop()


@pytest.fixture
def team(deployment, upstream):
    return deployment.customer()


def bill(team):
    [row] = eventually(team.log)
    assert (team.account()["held"], row["write_off"]) == ("0", "0")
    return row["cost"]


def generate(team, **fields):
    return team.http.post("/v1/images/generations", json=ASKED | fields)


@pytest.mark.parametrize("model", ["gemini", "vertex"])
def test_each_image_is_one_call(team, upstream, model):
    upstream.will(drawn(), drawn())
    answer = team.openai.images.generate(model=model, prompt="A toll booth", n=2, size="2560x1440")
    assert [each.b64_json for each in answer.data] == [DRAWN, DRAWN]
    assert upstream.requests[0].path.endswith(f"/models/{PRO}:generateContent")
    assert upstream.body["generationConfig"]["imageConfig"] == {"aspectRatio": "16:9", "imageSize": "2K"}
    assert Decimal(bill(team)) == 2 * Decimal(COST)


def test_an_edit_sends_its_images_and_streams(team, upstream):
    upstream.will(drawn())
    files = [("image[]", ("a", picture(kind))) for kind in ("PNG", "JPEG")]
    answer = team.http.post("/v1/images/edits", data=ASKED | {"stream": "true"}, files=files)
    [event] = events(answer)
    assert (event["type"], event["b64_json"], event["size"]) == ("image_edit.completed", DRAWN, "1344x768")
    *images, prompt = upstream.body["contents"][0]["parts"]
    assert [base64.b64decode(each["inlineData"]["data"]) for each in images] == [picture(), picture("JPEG")]
    assert (prompt, bill(team)) == ({"text": "A toll booth"}, COST)


def test_the_price_list_has_the_rates_and_a_missing_report_is_counted(team, upstream):
    upstream.will(Reply(json=said(PICTURE, usage={"promptTokenCount": 10})))
    answer = generate(team, model="listed", size="4096x4096", quality="high")
    assert answer.headers["x-dropped-fields"] == "quality"
    assert upstream.body["generationConfig"]["imageConfig"] == {"aspectRatio": "1:1"}
    assert bill(team) == "0.038703"


def test_all_of_the_output_limit_is_held_as_pictures(deployment, upstream):
    assert generate(deployment.customer("0.62")).status_code == 429
    upstream.will(drawn())
    assert generate(deployment.customer("0.63")).status_code == 200
    assert upstream.body["generationConfig"]["maxOutputTokens"] == 5216  # $0.626


def test_what_was_drawn_is_delivered_when_another_call_fails(team, upstream):
    upstream.will(drawn(), Reply(status=500))
    assert (len(generate(team, n=2).json()["data"]), bill(team)) == (1, COST)


@pytest.mark.parametrize(
    ("answer", "code", "cost"),
    [
        (said({"text": "I cannot."}, usage=EARLY), "no_image", "0.000068"),
        (said(usage={"promptTokenCount": 10}, finish="IMAGE_SAFETY"), "prompt_blocked", "0.00002"),
        (
            {"promptFeedback": {"blockReason": "OTHER"}, "usageMetadata": {"promptTokenCount": 10}},
            "prompt_blocked",
            "0.00002",
        ),
    ],
)
def test_an_answer_without_a_picture_costs_only_its_tokens(team, upstream, answer, code, cost):
    upstream.will(Reply(json=answer))
    assert (generate(team).json()["error"]["code"], bill(team)) == (code, cost)


@pytest.mark.parametrize("fields", [{"background": "transparent"}, {"output_format": "gif"}])
def test_what_it_cannot_make_is_refused(team, upstream, fields):
    assert [generate(team, **fields).json()["error"]["param"]] == list(fields)
    assert not upstream.requests


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize("dialect", [Chat, Responses, Messages, Gemini, Cohere])
def test_a_second_turn_edits_the_picture(team, upstream, dialect, stream):
    upstream.will(drawn(stream), drawn(stream))
    caller = dialect(team, "m", stream, thinking=stream)
    for text in ("Draw a toll booth.", "Make it red."):
        caller.say(text)
        caller.listen()
    parts = [part for turn in upstream.body["contents"] if turn["role"] == "model" for part in turn["parts"]]
    caption, image = (part for part in parts if not part.get("thought"))
    assert caption["text"] == CAPTION["text"]
    assert base64.urlsafe_b64decode(image["inlineData"]["data"]) == base64.b64decode(DRAWN)
    # The others carry a signature only in reasoning that was asked for.
    expected = SIGNATURE if dialect in (Chat, Gemini) or stream else NO_SIGNATURE
    assert caption["thoughtSignature"] == image["thoughtSignature"] == expected
    assert [row["cost"] for row in team.log()] == [COST, COST]


def test_chat_asks_for_pictures_where_a_provider_has_them(team, upstream):
    asked = {"modalities": ["image", "text"], "image_config": {"aspect_ratio": "16:9"}}
    upstream.will(drawn())
    answer = team.ask(**asked)
    assert answer.json()["choices"][0]["message"]["images"][0]["image_url"]["url"].endswith(DRAWN)
    assert "x-dropped-fields" not in answer.headers
    config = upstream.body["generationConfig"]
    assert (config["responseModalities"], config["imageConfig"]) == (
        ["TEXT", "IMAGE"],
        {"aspectRatio": "16:9"},
    )
    team.ask(model="router", **asked)
    assert upstream.body.items() >= asked.items()
    assert team.ask(model="open", **asked).json()["error"]["param"] == "modalities"


@pytest.mark.parametrize("dialect", GENERATIONS)
def test_leaving_before_the_picture_pays_for_it(team, upstream, gate, dialect):
    upstream.will(drawn(True, gate=gate, gate_after=1))
    leave_after(team, "Here", dialect, max_tokens=4000)
    noticed_the_hang_up(team)
    assert not upstream.requests[0].hung_up.wait(0.2)
    gate.set()
    assert bill(team) == COST


@pytest.mark.parametrize(
    ("reply", "cost"),
    [
        (Reply(json=said(CAPTION, PICTURE, usage=UNNAMED)), COST),
        (Reply(json=said(PICTURE, usage={"promptTokenCount": 10})), "0.13442"),
        (Reply(json=said(CAPTION, PICTURE, finish="IMAGE_OTHER")), COST),
        (drawn(True, break_after=2), "0.134468"),
    ],
    ids=["reported as text", "not reported", "an odd ending", "broken off after it"],
)
@pytest.mark.parametrize("native", [False, True])
def test_a_picture_is_never_free_or_billed_as_text(team, upstream, reply, cost, native):
    upstream.will(reply)
    path = f"/v1beta/models/m:{'streamGenerateContent?alt=sse' if reply.events else 'generateContent'}"
    body = {"contents": [{"parts": [{"text": "Draw."}]}]}
    answer = team.http.post(path, json=body) if native else team.ask(stream=bool(reply.events))
    assert DRAWN in answer.text and '"error"' not in answer.text
    assert bill(team) == cost
