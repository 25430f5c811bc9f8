"""Tollway, an LLM gateway."""

__version__ = "0.3.0"
