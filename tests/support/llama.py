"""A real llama.cpp server, on the smallest chat model and one thread."""

from tollway.gateway.upstreams.embedded import Engine, fetch_model

SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def small_engine(folder, context_window=1024):
    """`with small_engine(tmp_path) as engine:` gives `engine.base_url` and `engine.api_key`."""
    model = fetch_model(SMALL_MODEL)
    return Engine(model, context_window=context_window, threads=1, log=folder / "engine.log")
