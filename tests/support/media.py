"""Models for images and audio, and files to send them."""

import hashlib
import wave
from io import BytesIO
from pathlib import Path

# A minute costs $0.06, so a millisecond costs a millionth of a dollar.
MODELS = {
    "painter": ("image", {"per_image": "0.04"}),
    "listener": ("transcription", {"per_audio_minute": "0.06"}),
    "speaker": ("speech", {"per_million_characters": "15"}),
}


def media_config(upstream, kind="openai-compatible", **model):
    routes = [{"upstream": "scripted", "model": "vendor/inner-id"}]
    return {
        "upstreams": {"scripted": {"kind": kind, "base_url": upstream.url}},
        "models": {
            name: {"task": task, "price": price, "routes": routes, **model}
            for name, (task, price) in MODELS.items()
        },
        "routing": {"retries": 0, "backoff": 0, "failures_before_cooldown": 10**6},
    }


def recording(name):
    """A 440 Hz tone, encoded by FFmpeg: `tone.*` has 1.5 s, and `live.webm`, written to a pipe, 6.5 s.

    `damaged.m4a` is `tone.m4a` with a few bytes changed.
    """
    return (Path(__file__).with_name("recordings") / name).read_bytes()


def silence(seconds=1.5):
    content = BytesIO()
    with wave.open(content, "wb") as writer:
        writer.setparams((1, 2, 8000, 0, "NONE", ""))
        writer.writeframes(bytes(2 * round(8000 * seconds)))
    return content.getvalue()


def digest(content):
    return hashlib.sha256(content).hexdigest()


def refused_free(customer, response, status=400):
    """Asserts that the request cost nothing and holds nothing, and gives its error."""
    assert response.status_code == status, response.text
    assert "inference-id" in response.headers and "x-response-cost" not in response.headers
    account = customer.account()
    assert (account["spent"], account["held"]) == ("0", "0")
    return response.json()["error"]
