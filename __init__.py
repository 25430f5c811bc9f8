"""Tollway, an LLM gateway."""
