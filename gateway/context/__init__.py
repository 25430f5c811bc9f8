"""Counting prompts and fitting them into a model's window."""
