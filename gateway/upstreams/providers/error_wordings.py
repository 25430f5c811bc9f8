"""How providers word their errors.

Every pattern is tried on every provider, because any engine may stand behind a compatible address.
A label is an error's code, type, status or reason. A wording has a space in it, which `echoes.py` relies on.
"""

import re


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


# The prompt, or the prompt and the output limit together, is too long.
OVERFLOW = _any_of(
    r"maximum (context|prompt|sequence) length",  # vLLM, OpenAI, OpenRouter, DeepSeek, Mistral, xAI
    r"longer than the maximum model length|max_tokens must be at least 1, got -\d",  # vLLM
    r"max_(completion_)?tokens(=\d+)?\W+(is too large|cannot be greater than)",  # vLLM, SGLang
    r"exceeds the maximum allowed length|Requested token count exceeds",  # SGLang
    r"context length of only|when context (the )?overflows",  # LM Studio
    r"exceed the configured limit of",  # OpenAI
    r"exceed context limit",  # Anthropic
    r"exceeds the maximum number of tokens allowed",  # Gemini
    r"^(invalid request: )?too many tokens",  # Cohere
    r"reduce the length of the (messages|prompt|input)",  # Groq
    r"is too large to process",  # llama.cpp, of an input to embed
    r"`inputs` must have less than|`inputs` tokens \+ `max_new_tokens` must be",  # Hugging Face, Together
    r"maximum input length is",  # OpenAI, of an input to embed
    r"longer than the maximum number of tokens|but the model supports up to",  # Vertex AI, likewise
    r"exceeds the model's maximum of \d+ tokens",  # Jina, likewise
    # In general:
    r"(exceed\w*|(longer|larger|greater|more) than|too (long|large) for|fit in\w*|beyond|overflows) "
    r"[^.]{0,60}context (length|window|size|limit)",
    r"context (length|window|limit) (is |was |has been )?(exceeded|overflow)",
    r"(prompt|input|conversation) (is |was )?too long|too many (input|prompt) tokens",
)
OVERFLOW_LABEL = _any_of(r"context_(length|window)_exceeded|exceed_context_size|max_tokens_per_request")
# The model's own output limit, worded like an overflow. A shorter prompt would not help.
OUTPUT_LIMIT = re.compile(r"whereas you provided|max tokens must be")
# The prompt's size in an overflow. Not "at least P", which vLLM derives from max_tokens.
PROMPT_SIZE = re.compile(
    r'"n_prompt_tokens":(\d+)|(?:contains|request has) (\d+) input tokens|resulted in (\d+) tokens'
    r"|\b(\d+) (?:tokens )?(?:in|from) the (?:input )?messages|[Ii]nput (?:length |token count )?\((\d+)"
    r"|too long: (\d+)|context limit: (\d+)|\((\d+) of text input"
    r"|prompt \(length (\d+)|cannot exceed \d+ - received (\d+)"
    r"|keep the first (\d+)|(?:request|Prompt) contains (\d+) tokens"
)
WINDOW_SIZE = re.compile(
    r'"n_ctx":(\d+)|(?:context|model) length (?:is |of |\()(\d+)|allowed (?:length )?\((\d+)|> (\d+)'
    r"|max_model_len=(?:max_total_tokens=)?(\d+)"
    r"|configured limit of (\d+)|prompt cannot exceed (\d+)|limit for this model is (\d+)"
    r"|current batch size: (\d+)|maximum input length is (\d+)|must have less than (\d+)"
    r"|prompt length is (\d+)|length of only (\d+)|with (\d+) maximum context|context window of (\d+)"
)

# The operator's account: its credential, credit, spend limit or region.
ACCOUNT_LABEL = _any_of(
    r"insufficient_?(user_)?(quota|balance|credit|funds)|exceeded_current_quota|billing|payment|arrearage",
    r"(spend|spending|credit|budget|usage)_?(limit|exceeded)|blocked_api_access",
    r"invalid_?api_?key|api_?key_?(invalid|expired)|authentication|unauthenticated|unauthorized",
    r"(account|organization|access)_(deactivated|suspended|disabled|restricted|terminated)",
    r"permission_(error|denied)|unsupported_(country|region)|failed_precondition",
)
# Each is searched for by itself: a prompt may well hold a short one without holding a whole sentence.
ACCOUNT = tuple(
    map(
        _any_of,
        [
            r"credit balance is too low to access the \w+ API",
            r"You have reached your specified (workspace )?API usage limits\. You will regain access",
            r"(invalid|incorrect|expired|revoked|wrong|missing) (x-)?api[ _-]?(key|token)",
            r"api[ _-]?(key|token) (is |was |has |has been )?(not valid|invalid|expired|revoked|disabled)",
            r"(credit|account|your) balance (is )?(too low|insufficient|exhausted|depleted|negative)",
            r"(insufficient|not enough|out of|no remaining|used all available) "
            r"(account |prepaid )?(credits?|balance|funds|quota)\b",
            r"(reached|exceeded|hit) [^.]{0,40}(usage|spend|spending|billing|credit|budget) (limit|cap)",
            r"(spend|spending|billing|credit|budget|monthly) (hard |usage )?(limit|cap|quota) "
            r"(is |was |has been )?(reached|exceeded|exhausted)",
            r"exceeded your (current|monthly) quota|payment (is )?required",
            r"billing (account )?(is |has been )?(not active|not enabled|disabled)",
            r"(account|organi[sz]ation|subscription|project|workspace) (is |was |has |has been )?"
            r"(suspended|deactivated|disabled|terminated|expired|in arrears)",
            r"(location|region|country|territory) (is )?not supported",
            r"not (available|supported) in your (region|country|location)|matching your data policy",
        ],
    )
)

# The route, although the status blames the request.
ROUTE_LABEL = _any_of(
    r"model_?(not_?found|not_available|decommissioned|terminated)|^invalid_model$|deployment_?not_?found",
    r"overloaded|rate_?limit|resource_exhausted|^(service_)?unavailable",
)
ROUTE = _any_of(
    r"not a valid model id|no models? (is |are )?loaded|has been decommissioned",
    r"\bmodel (\S+ )?(not exist|does not exist|(is |was )?not found)|is (currently )?overloaded",
)

# The request, although the status blames the account or the route.
REQUEST_LABEL = _any_of(r"content_policy_violation|content_filter|moderation|refusal")
REQUEST = _any_of(
    r"Request blocked|input was flagged|violates usage guidelines",  # OpenRouter, xAI
    r"No endpoints found that (support|can handle)",  # OpenRouter
    r"permission to access the File|not in an ACTIVE state",  # Gemini, of a file that the caller named
    r"is too large to process|Jinja Exception|Failed to (load|decode) (image|audio)",  # llama.cpp
    r"(image|audio) input is not supported|no user query found in messages",
    r"System role not supported|(must|should) alternate",  # a template
)
# The code, type or status of an error inside a 200 that is the caller's mistake.
CALLERS_MISTAKE = ("invalid_request_error", "BadRequestError", "INVALID_ARGUMENT", "invalid_prompt")
# One request is more than the account may send in a minute (OpenAI, Groq).
ABOVE_RATE_LIMIT = _any_of(r"^Request too large for ")
# The server could not parse what the model wrote (Groq, llama.cpp, Ollama).
BAD_OUTPUT_LABEL = _any_of(r"tool_use_failed|output_parse_failed")
BAD_OUTPUT = _any_of(r"^Failed to parse (input at|tool call)|^error parsing tool call")

# What would tell a caller who the provider is, or which account the operator has there.
IDENTIFYING = re.compile(
    r"\borg[-_][\w-]{3,}|\b(?:proj|user|team|acct|account|wrkspc)[-_](?=[a-z]*[0-9A-Z])[A-Za-z0-9]{6,}"
    r"|\b(?:sk|gsk|xai)[-_][\w*-]{8,}|\barn:\S+|\b(?:projects|accounts|subscriptions)/\S+|\b\d{12}\b"
    r"|\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b|(?<![\w.+-])[\w.+-]+@[\w-]+\.[\w.]*\w"
    r"|(?<![\w./-])(?:[\w-]+\.)+(?:com|ai|dev|cloud)\b(?:/\S*)?"
    r"|(?<![\w/.-])(?i:OpenAI|Anthropic|Groq|Mistral|xAI|OpenRouter|DeepSeek|Together ?AI|Fireworks|Cohere"
    r"|Gemini|Google|Vertex AI|Azure|Bedrock|Amazon|AWS|vLLM|SGLang|Ollama|llama\.cpp|LM Studio)"
    r"(?:Exception|Error)?(?![\w/:-]\w|\w)"
)
ACCOUNT_NAME = re.compile(
    r"\b(organi[sz]ation|account|workspace|project|team|tenant)(?: id)?:? "
    r"(?:[`'\"][^`'\"]{1,80}[`'\"]|[\w-]*[\d_-][\w-]*)",
    re.IGNORECASE,
)
