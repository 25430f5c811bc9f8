"""A real llama.cpp server, on the smallest chat or embedding model and one thread."""

import psutil

from tollway.gateway.upstreams.embedded import DEFAULT_EMBEDDER, Engine, fetch_model

SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def small_engine(folder, context_window=1024):
    """`with small_engine(tmp_path) as engine:` gives `engine.base_url` and `engine.api_key`."""
    model = fetch_model(SMALL_MODEL)
    return Engine(model, context_window=context_window, threads=1, log=folder / "engine.log")


def embedding_engine(folder):
    """Like `small_engine`, for all-MiniLM-L6-v2: 384 dimensions, and inputs of up to 512 tokens."""
    return Engine(fetch_model(DEFAULT_EMBEDDER), threads=1, log=folder / "embedder.log", task="embedding")


def with_real_embedder(config, engine, monkeypatch, model_id="embed"):
    """A config for `deploy`, with one more model: the running `embedding_engine`, at $0.02."""
    monkeypatch.setenv("REAL_EMBEDDER_KEY", engine.api_key)
    upstream = {"kind": "llama.cpp", "base_url": engine.base_url, "api_key_env": "REAL_EMBEDDER_KEY"}
    model = {"task": "embedding", "routes": [{"upstream": "real-embedder"}], "price": {"input": "0.02"}}
    return config | {
        "upstreams": config.get("upstreams", {}) | {"real-embedder": upstream},
        "models": config.get("models", {}) | {model_id: model},
    }


def has_ended(process):
    """An orphan stays a zombie where the first process reaps nothing, as in many containers."""
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
