"""Turns openapi.json into generated/."""
