"""A sentence that a real voice speaks comes back from a real Whisper, both behind the gateway."""

import base64
import re
import wave
from decimal import Decimal
from io import BytesIO
from types import SimpleNamespace

import pytest
from voice_engine import voice_server

from support.gateway import ThreadDeployment, events
from support.media import media_config

SENTENCE = "The old bridge over the river is closed until Monday morning."
SAID = {"model": "speaker", "voice": "ljspeech", "input": SENTENCE}


@pytest.fixture(scope="module")
def deployment(tmp_path_factory):
    with voice_server(tmp_path_factory.mktemp("voice")) as origin:
        config = media_config(SimpleNamespace(url=f"{origin}/v1"))
        deployment = ThreadDeployment(config, tmp_path_factory.mktemp("data"))
        yield deployment
        deployment.stop()


def words(text):
    return re.findall("[a-z]+", text.lower())


@pytest.mark.parametrize("kind", ["wav", "mp3", "flac"])
def test_a_spoken_sentence_comes_back(deployment, kind):
    customer = deployment.customer()
    sound = customer.openai.audio.speech.create(**SAID, response_format=kind).content
    heard = customer.openai.audio.transcriptions.create(model="listener", file=sound)
    assert words(heard.text) == words(SENTENCE)
    assert 2 < heard.usage.seconds < 8
    costs = [len(SENTENCE) * Decimal("0.000015"), Decimal(str(heard.usage.seconds)) / 1000]
    assert sorted(Decimal(entry["cost"]) for entry in customer.log()) == sorted(costs)


def test_it_comes_back_through_streams_and_as_subtitles(deployment):
    audio = deployment.customer().openai.audio
    *deltas, _ = events(audio.speech.create(**SAID, response_format="wav", stream_format="sse").response)
    sound = b"".join(base64.b64decode(delta["audio"]) for delta in deltas)
    *_, done = audio.transcriptions.create(model="listener", file=sound, stream=True)
    assert words(done.text) == words(SENTENCE)
    with wave.open(BytesIO(sound)) as reader:
        assert done.duration == pytest.approx(reader.getnframes() / reader.getframerate(), abs=0.001)
    subtitles = audio.translations.create(model="listener", file=sound, response_format="srt")
    assert subtitles.startswith("1\n00:00:00,000 --> ") and words(subtitles) == words(SENTENCE)
