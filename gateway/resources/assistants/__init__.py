"""Assistants, threads and runs, on any chat model."""
