from .script import Call, Reply, Seen, Tokens
from .server import ScriptedUpstream

__all__ = ["Call", "Reply", "ScriptedUpstream", "Seen", "Tokens"]
