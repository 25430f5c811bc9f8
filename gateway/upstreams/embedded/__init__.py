"""llama.cpp as a supervised child on loopback, and the model files that it runs."""

from .engine import Engine
from .weights import DEFAULT_MODEL, fetch_model

__all__ = ["DEFAULT_MODEL", "Engine", "fetch_model"]
