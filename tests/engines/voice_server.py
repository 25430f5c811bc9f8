"""Piper and Whisper behind OpenAI's audio routes. It runs in the environment that voice_engine.py builds."""

import asyncio
import sys
from io import BytesIO

import numpy as np
import soundfile
import torch
from aiohttp import web
from huggingface_hub import hf_hub_download
from piper import PiperVoice, SynthesisConfig
from transformers import WhisperForConditionalGeneration, WhisperProcessor

VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
WHISPER, WHISPER_RATE = "openai/whisper-tiny", 16_000
WITHOUT_NOISE = SynthesisConfig(noise_scale=0, noise_w_scale=0)  # so that every run hears the same

torch.set_num_threads(1)
voice = PiperVoice.load(*(hf_hub_download("rhasspy/piper-voices", name) for name in (VOICE, f"{VOICE}.json")))
processor = WhisperProcessor.from_pretrained(WHISPER)
whisper = WhisperForConditionalGeneration.from_pretrained(WHISPER)


def speak(text, kind):
    samples = np.concatenate([chunk.audio_float_array for chunk in voice.synthesize(text, WITHOUT_NOISE)])
    content = BytesIO()
    soundfile.write(content, samples, voice.config.sample_rate, format=kind)
    return content.getvalue()


def listen(file, task):
    samples, rate = soundfile.read(file, dtype="float32")
    seconds = len(samples) / rate
    resampled = np.interp(np.arange(0, seconds, 1 / WHISPER_RATE), np.arange(len(samples)) / rate, samples)
    features = processor(resampled, sampling_rate=WHISPER_RATE, return_tensors="pt").input_features
    tokens = whisper.generate(features, task=task, language="en", max_new_tokens=60)
    text = processor.decode(tokens[0], skip_special_tokens=True)
    return {"text": text, "language": "english", "segments": [{"start": 0, "end": seconds, "text": text}]}


async def speech(request):
    body = await request.json()
    content = await asyncio.to_thread(speak, body["input"], body["response_format"])
    return web.Response(body=content, content_type="application/octet-stream")


async def transcript(request):
    task = "translate" if request.path.endswith("translations") else "transcribe"
    return web.json_response(await asyncio.to_thread(listen, (await request.post())["file"].file, task))


async def models(request):
    return web.json_response({"data": []})


app = web.Application()
app.router.add_get("/v1/models", models)
app.router.add_post("/v1/audio/speech", speech)
app.router.add_post("/v1/audio/{job:transcriptions|translations}", transcript)
web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]))
