"""Images, on the scripted upstream."""

import base64
import json
import struct
import zlib
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.request import urlopen

import openai
import pytest

from support.gateway import ThreadDeployment, events, eventually
from support.media import digest, media_config, refused_free
from support.upstream import Reply
from support.upstream.media import DRAWN, PREVIEW, File, picture

GENERATIONS, EDITS, VARIATIONS = (f"/v1/images/{name}" for name in ("generations", "edits", "variations"))
ASKED = {"model": "painter", "prompt": "A toll booth"}
PNG, JPEG, WEBP = picture(), picture("JPEG"), picture("WEBP")

# The SDK marks variations, which other servers still offer.
pytestmark = pytest.mark.filterwarnings("ignore:deprecated:DeprecationWarning")


@pytest.fixture(scope="module")
def deployment(_upstream, tmp_path_factory):
    deployment = ThreadDeployment(media_config(_upstream), tmp_path_factory.mktemp("data"))
    yield deployment
    deployment.stop()


@pytest.fixture
def customer(deployment, upstream):
    return deployment.customer()


class FileServer(ThreadingHTTPServer):
    """An upstream that answers every drawing with `link`, and serves an image at any .png path."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), FileHandler)
        self.host = f"127.0.0.1:{self.server_port}"
        self.url, self.link, self.fetched = f"http://{self.host}/v1", None, []


class FileHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        self.answer(200, json.dumps({"data": [{"url": self.server.link}]}).encode())

    def do_GET(self):
        self.server.fetched.append(self.path)
        if self.path.startswith("/moved?"):
            self.answer(302, b"", location=self.path.partition("?")[2])
        else:
            self.answer(200, base64.b64decode(DRAWN) if ".png" in self.path else b'{"data": []}')

    def answer(self, status, content, **headers):
        self.send_response(status)
        for name, value in {"content-type": "application/json", **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)


@pytest.fixture
def linking(deploy):
    """A customer, the upstream that draws for them, and another server."""
    with FileServer() as own, FileServer() as other, ThreadPoolExecutor() as pool:
        for server in (own, other):
            pool.submit(server.serve_forever, 0.01)
        try:
            yield deploy(media_config(own)).customer(), own, other
        finally:
            own.shutdown()
            other.shutdown()


def data_url(content):
    return {"image_url": f"data:image/png;base64,{base64.b64encode(content).decode()}"}


def claiming_size(side):
    header = b"IHDR" + struct.pack(">II", side, side) + PNG[24:29]
    return PNG[:12] + header + struct.pack(">I", zlib.crc32(header)) + PNG[33:]


def test_a_generation_is_charged_by_the_image(customer, upstream):
    raw = customer.openai.images.with_raw_response.generate(
        **ASKED, n=3, size="1024x1024", quality="low", user="someone", extra_body={"steps": 500}
    )
    images = raw.parse()
    assert [image.b64_json for image in images.data] == [DRAWN] * 3
    assert (images.model, images.usage.total_tokens) == ("painter", 75)
    assert raw.headers["x-response-cost"] == customer.log()[0]["cost"] == "0.12"
    assert upstream.body == {
        "model": "vendor/inner-id",
        "prompt": "A toll booth",
        "n": 3,
        "size": "1024x1024",
        "quality": "low",
        "response_format": "b64_json",
    }


@pytest.mark.parametrize(("made", "delivered", "cost"), [(1, 1, "0.04"), (5, 2, "0.08")])
def test_only_delivered_images_are_charged(customer, upstream, made, delivered, cost):
    upstream.will(
        Reply(json={"data": [{"b64_json": DRAWN, "revised_prompt": "Better"}] * made, "quality": "hd"})
    )
    images = customer.openai.images.generate(**ASKED, n=2)
    assert [image.revised_prompt for image in images.data] == ["Better"] * delivered
    assert customer.account()["spent"] == cost


def test_every_image_is_held_before_dispatch(deployment, upstream, gate):
    customer = deployment.customer("0.10")
    error = refused_free(customer, customer.http.post(GENERATIONS, json={**ASKED, "n": 3}), 429)
    assert (error["code"], upstream.requests) == ("insufficient_quota", [])
    upstream.will(Reply(gate=gate))
    with ThreadPoolExecutor() as pool:
        pool.submit(customer.http.post, GENERATIONS, json={**ASKED, "n": 2})
        eventually(lambda: upstream.requests)
        held = customer.account()["held"]
        gate.set()
    assert (held, customer.account()["balance"]) == ("0.08", "0.02")


@pytest.mark.parametrize(
    ("content", "media_type"),
    [(PNG, "image/png"), (JPEG, "image/jpeg"), (WEBP, "image/webp")],
    ids=["png", "jpeg", "webp"],
)
def test_a_url_holds_the_image_itself(customer, upstream, content, media_type):
    upstream.will(Reply(json={"data": [{"b64_json": base64.b64encode(content).decode()}]}))
    [image] = customer.openai.images.generate(**ASKED, response_format="url").data
    assert image.b64_json is None and image.url.startswith("data:")
    with urlopen(image.url) as opened:
        assert (opened.read(), opened.headers["content-type"]) == (content, media_type)


@pytest.mark.parametrize("asked", ["url", "b64_json", None])
def test_a_link_to_another_host_is_passed_on_and_charged(customer, upstream, asked):
    link = "https://images.example/a%20b.png?sig=c%2Fd"
    upstream.will(Reply(json={"data": [{"url": link}]}))
    [image] = customer.openai.images.generate(**ASKED, response_format=asked).data
    assert (image.to_dict(), customer.account()["spent"]) == ({"url": link}, "0.04")


def test_a_stream_cannot_carry_a_link(customer, upstream):
    upstream.will(Reply(json={"data": [{"url": "https://images.example/1.png"}]}))
    response = customer.http.post(GENERATIONS, json={**ASKED, "stream": True})
    error = response.json()["error"]
    assert (response.status_code, error["param"], "is charged" in error["message"]) == (400, "stream", True)


@pytest.mark.parametrize("link", ["http://{own}/files/1.png?a=b", "/files/1.png"])
def test_an_image_on_the_upstream_itself_is_fetched_from_it(linking, link):
    customer, own, _ = linking
    own.link = link.format(own=own.host)
    draw = customer.openai.images.generate
    assert draw(**ASKED).data[0].to_dict() == {"b64_json": DRAWN}
    assert draw(**ASKED, response_format="url").data[0].url == f"data:image/png;base64,{DRAWN}"
    assert [event.b64_json for event in draw(**ASKED, stream=True)] == [DRAWN]
    assert customer.account()["spent"] == "0.12"


def test_no_other_link_is_fetched_or_passed_on(linking):
    customer, own, other = linking
    for link in [
        f"http://{own.host}/v1/models",
        f"http://{own.host}/moved?http://{other.host}/1.png",
        f"http://{other.host}/1.png",
        f"http://{own.host}@{other.host}/1.png",
        f"//{other.host}/1.png",
        f"http://localhost:{other.server_port}/1.png",
        "javascript:1",
        "data:image/png,raw",
        "http://[",
    ]:
        own.link = link
        response = customer.http.post(GENERATIONS, json={**ASKED, "response_format": "url"})
        assert refused_free(customer, response, 503)["code"] == "upstream_error"
        assert "127.0.0.1" not in response.text and other.fetched == []


@pytest.mark.parametrize(
    ("kind", "model", "sent"),
    [
        ("openai", "newer", {}),
        ("openai", "dall-e-3", {"response_format": "b64_json"}),
        ("azure", "Dalle3", {"response_format": "b64_json"}),
        ("openai-compatible", "openai/gpt-image-1", {}),
    ],
)
def test_only_a_model_that_takes_a_response_format_is_sent_one(deploy, upstream, kind, model, sent):
    routes = [{"upstream": "scripted", "model": model}]
    customer = deploy(media_config(upstream, kind, routes=routes, extra_fields=["seed"])).customer()
    customer.openai.images.generate(**ASKED, response_format="url", extra_body={"seed": 7})
    assert upstream.body == {**ASKED, "model": model, "n": 1, "seed": 7, **sent}


def test_an_edit_carries_its_images_in_order_and_its_mask(customer, upstream):
    mask = picture(colour="black")
    raw = customer.openai.images.with_raw_response.edit(
        **ASKED, image=[("../a.txt", JPEG), WEBP], mask=mask, n=2, output_compression=80
    )
    assert (len(raw.parse().data), raw.headers["x-response-cost"]) == (2, "0.08")
    assert upstream.body["image[]"] == [
        File("image.jpeg", "image/jpeg", digest(JPEG)),
        File("image.webp", "image/webp", digest(WEBP)),
    ]
    assert (upstream.body["mask"].sha256, upstream.body["output_compression"]) == (digest(mask), "80")


def test_an_edit_may_send_data_urls(customer, upstream):
    customer.openai.images.edit(**ASKED, images=[data_url(PNG)], extra_body={"mask": data_url(PNG)})
    assert upstream.body["image"] == upstream.body["mask"] == File("image.png", "image/png", digest(PNG))
    assert customer.account()["spent"] == "0.04"


def test_a_variation(customer, upstream):
    raw = customer.openai.images.with_raw_response.create_variation(model="painter", image=PNG, n=2)
    assert (len(raw.parse().data), raw.headers["x-response-cost"]) == (2, "0.08")
    assert (upstream.requests[0].path, upstream.body["image"].sha256) == (
        "/v1/images/variations",
        digest(PNG),
    )


def test_azure_names_the_model_in_the_path(customer):
    with openai.AzureOpenAI(
        azure_endpoint=customer.url, azure_deployment="painter", api_key=customer.key, api_version="preview"
    ) as azure:
        assert azure.images.generate(model="other", prompt="A booth").model == "painter"
        assert azure.images.edit(model="other", prompt="A booth", image=PNG).model == "painter"
        assert azure.images.create_variation(model="painter", image=PNG).model == "painter"
    assert customer.account()["spent"] == "0.12"


@pytest.mark.parametrize(("kind", "image"), [("image_generation", {}), ("image_edit", {"image": PNG})])
def test_a_stream_has_previews_and_then_the_image(customer, kind, image):
    method = customer.openai.images.edit if image else customer.openai.images.generate
    stream = method(**ASKED, **image, stream=True, partial_images=2)
    assert [(event.type, event.b64_json, event.to_dict().get("partial_image_index")) for event in stream] == [
        (f"{kind}.partial_image", PREVIEW, 0),
        (f"{kind}.partial_image", PREVIEW, 1),
        (f"{kind}.completed", DRAWN, None),
    ]
    assert "x-response-cost" not in stream.response.headers
    assert customer.account()["spent"] == "0.04"


@pytest.mark.parametrize(
    "reply", [Reply(), Reply(json={"data": [{"b64_json": DRAWN}] * 2})], ids=["events", "whole"]
)
def test_a_stream_of_two_images_costs_two(customer, upstream, reply):
    upstream.will(reply)
    stream = list(customer.openai.images.generate(**ASKED, n=2, stream=True))
    assert [(event.type, event.model) for event in stream] == [("image_generation.completed", None)] * 2
    assert customer.account()["spent"] == "0.08"


@pytest.mark.parametrize("ending", [[], [{"type": "error", "message": "no"}]], ids=str)
def test_a_stream_that_breaks_after_a_preview_is_free(customer, upstream, ending):
    preview = {"type": "image_generation.partial_image", "b64_json": PREVIEW}
    upstream.will(Reply(events=[preview, *ending]))
    response = customer.http.post(GENERATIONS, json={**ASKED, "stream": True, "partial_images": 1})
    assert events(response)[-1]["error"]["code"] == "upstream_error"
    assert (customer.account()["spent"], customer.account()["held"]) == ("0", "0")


def test_a_caller_who_leaves_after_a_preview_pays_for_that_image_and_frees_the_upstream(customer, upstream):
    upstream.will(Reply(stall_after=1))
    with customer.openai.images.generate(**ASKED, stream=True, partial_images=1) as stream:
        next(stream)
    [entry] = eventually(customer.log)
    assert (entry["outcome"], entry["cost"]) == ("abandoned", "0.04")
    assert upstream.requests[0].hung_up.wait(30)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    "answer",
    [
        {"data": []},
        {"data": [{}]},
        {"data": [{"b64_json": 5}]},
        {"data": [{"url": 5}]},
        {"data": "x"},
        [],
        {"error": {"message": "no"}},
    ],
    ids=str,
)
def test_a_malformed_answer_is_a_fault(customer, upstream, answer, stream):
    upstream.will(Reply(json=answer))
    refused_free(customer, customer.http.post(GENERATIONS, json={**ASKED, "stream": stream}), 503)


@pytest.mark.parametrize(
    ("reason", "code"),
    [("bad size for vendor/inner-id", "upstream_rejected"), ("prompt is too long", "input_too_long")],
)
def test_the_models_refusal_is_the_callers_error(customer, upstream, reason, code):
    upstream.will(Reply(status=400, json={"error": {"message": reason}}))
    error = refused_free(customer, customer.http.post(GENERATIONS, json=ASKED))
    assert error["code"] == code and "inner-id" not in error["message"]


BROKEN = {
    "empty": (b"", "empty"),
    "text": (b"not an image", "not a whole"),
    "half a png": (PNG[:-20], "not a whole"),
    "half a jpeg": (picture("JPEG", (400, 400))[:-900], "not a whole"),
    "half a webp": (WEBP[:-10], "not a whole"),
    "bmp": (picture("BMP"), "PNG, JPEG or WebP"),
    "huge": (claiming_size(9000), "pixels"),
    "vast": (claiming_size(100_000), "pixels"),
}


@pytest.mark.parametrize("case", BROKEN)
@pytest.mark.parametrize(
    ("path", "names", "param"),
    [
        (VARIATIONS, ["image"], "image"),
        (EDITS, ["image[]", "image[]"], "image[1]"),
        (EDITS, ["image", "mask"], "mask"),
    ],
    ids=["variation", "second image", "mask"],
)
def test_a_broken_image_is_refused_before_any_hold(deployment, upstream, case, path, names, param):
    penniless, (content, cause) = deployment.customer("0"), BROKEN[case]
    files = [*((name, PNG) for name in names[:-1]), (names[-1], content)]
    error = refused_free(penniless, penniless.http.post(path, data=ASKED, files=files))
    assert (error["code"], error["param"], upstream.requests) == ("invalid_image", param, [])
    assert cause in error["message"]


def test_an_image_has_a_limit_of_bytes(customer):
    response = customer.http.post(EDITS, data=ASKED, files={"image": PNG + bytes(50 * 2**20)})
    assert refused_free(customer, response, 413)["param"] == "image"


@pytest.mark.parametrize(
    ("path", "fields", "param"),
    [
        (GENERATIONS, {"model": "speaker"}, "model"),
        (GENERATIONS, {"prompt": ""}, "prompt"),
        (GENERATIONS, {"n": 11}, "n"),
        (GENERATIONS, {"svg": {"model": "author"}}, "svg"),
        (GENERATIONS, {"partial_images": 1}, "partial_images"),
        (GENERATIONS, {"stream": True, "response_format": "url"}, "response_format"),
        (GENERATIONS, {"stream": True, "output_format": "gif"}, "output_format"),
        (EDITS, {}, "images"),
        (EDITS, {"image": "x"}, "image"),
        (EDITS, {"image": []}, "image"),
        (EDITS, {"store": True}, "store"),
        (EDITS, {"previous_request_id": "req_1"}, "previous_request_id"),
        (EDITS, {"images": [{"file_id": "file-1"}]}, "images[0].file_id"),
        (EDITS, {"images": [{"image_url": "data:image/png;base64,é!"}]}, "images[0].image_url"),
        (EDITS, {"images": [data_url(PNG)], "mask": data_url(picture(size=(8, 8)))}, "mask"),
    ],
)
def test_what_cannot_be_done_is_refused_by_name(customer, upstream, path, fields, param):
    error = refused_free(customer, customer.http.post(path, json=ASKED | fields))
    assert (error["param"], upstream.requests) == (param, [])


def test_a_callers_url_is_neither_fetched_nor_forwarded(customer, upstream):
    images = [{"image_url": f"{upstream.url}/images/generations"}]
    error = refused_free(customer, customer.http.post(EDITS, json={**ASKED, "images": images}))
    assert "fetches nothing" in error["message"] and upstream.requests == []
