"""The protocols in which a conversation can be sent upstream. A provider's profile names one."""

from .bedrock.upstream import BedrockUpstream
from .chat import caller_request as chat
from .chat.native import NativeChat
from .chat.upstream import ChatUpstream
from .codec import UpstreamCodec
from .cohere import caller_request as cohere
from .cohere.upstream import CohereUpstream
from .completions import caller_request as completions
from .fields import Table
from .gemini import caller_request as gemini
from .gemini.native import NativeGemini
from .gemini.upstream import GeminiUpstream
from .messages import caller_request as messages
from .messages.native import NativeMessages
from .messages.upstream import MessagesUpstream
from .native import NativeCodec
from .responses import caller_request as responses
from .responses.native import NativeResponses
from .responses.upstream import ResponsesUpstream

CODECS: dict[str, type[UpstreamCodec]] = {
    "chat": ChatUpstream,
    "messages": MessagesUpstream,
    "responses": ResponsesUpstream,
    "gemini": GeminiUpstream,
    "cohere": CohereUpstream,
    "bedrock": BedrockUpstream,
}

# For a route that is native to the request.
NATIVE_CODECS: dict[str, type[NativeCodec]] = {
    "chat": NativeChat,
    "messages": NativeMessages,
    "responses": NativeResponses,
    "gemini": NativeGemini,
}
FIELDS: dict[str, Table] = {
    "chat": chat.FIELDS,
    "messages": messages.FIELDS,
    "responses": responses.FIELDS,
    "gemini": gemini.FIELDS,
    "cohere": cohere.FIELDS,
    "completions": completions.FIELDS,
}
