"""Compares what was written with what arrived."""

from tollway.gateway.dialects import seals


def differences(given, got, path=""):
    """The paths that differ, without indexes, each with what was there. Signatures count as their content."""
    if isinstance(given, dict) and isinstance(got, dict):
        for name in given.keys() | got.keys():
            yield from differences(given.get(name), got.get(name), f"{path}.{name}".lstrip("."))
    elif isinstance(given, list) and isinstance(got, list) and len(given) == len(got):
        for pair in zip(given, got, strict=True):
            yield from differences(*pair, path)
    elif given != got and not (isinstance(given, str) and isinstance(got, str) and _wraps(got, given)):
        yield path, given


def _wraps(token, own):
    reasoning = seals.unpack(token)
    return own in reasoning.seal.data.values() if reasoning else token.startswith(f"{own}_tw")
