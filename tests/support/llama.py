"""A real llama.cpp server, on the smallest chat model and one thread."""

import psutil

from tollway.gateway.upstreams.embedded import Engine, fetch_model

SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def small_engine(folder, context_window=1024):
    """`with small_engine(tmp_path) as engine:` gives `engine.base_url` and `engine.api_key`."""
    model = fetch_model(SMALL_MODEL)
    return Engine(model, context_window=context_window, threads=1, log=folder / "engine.log")


def has_ended(process):
    """An orphan stays a zombie where the first process reaps nothing, as in many containers."""
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
