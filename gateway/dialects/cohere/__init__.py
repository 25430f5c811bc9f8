"""Cohere's V2 chat."""
