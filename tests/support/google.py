"""Google's SDK, pointed at a gateway in each of its modes."""

import httpx
from google import genai
from google.genai import types
from google.oauth2.credentials import Credentials

MODES = [
    "gemini-v1",
    "gemini-v1beta",
    "vertex-key-v1beta1",
    "vertex-key-v1",
    "vertex-bearer-v1beta1",
    "vertex-bearer-v1",
]


def google(customer, mode="gemini-v1beta"):
    """Credentials are always explicit, so the SDK never looks for the machine's own."""
    transport = httpx.Client(verify=False, timeout=120)
    customer.deployment.clients.append(transport)
    options = types.HttpOptions(
        base_url=customer.url,
        api_version=mode.rpartition("-")[2],
        httpx_client=transport,
        retry_options=types.HttpRetryOptions(attempts=1),
        client_args={"verify": False},
        async_client_args={"verify": False},
    )
    login = {"api_key": customer.key}
    if "bearer" in mode:
        login = {"project": "shop", "location": "europe-west4", "credentials": Credentials(customer.key)}
    client = genai.Client(vertexai=mode.startswith("vertex"), http_options=options, **login)
    customer.deployment.clients.append(client)  # a client that is collected closes its transport
    return client


def generate(
    customer, contents="Check bins A and B.", *, stream=False, mode="gemini-v1beta", model="m", **config
):
    """The answer's chunks, of which a whole answer has one."""
    models = google(customer, mode).models
    request = {"model": model, "contents": contents, "config": config}
    return list(models.generate_content_stream(**request)) if stream else [models.generate_content(**request)]


def parts_of(chunks, index=0):
    candidates = [
        each for chunk in chunks for each in chunk.candidates if each.index == index and each.content
    ]
    return [part for candidate in candidates for part in candidate.content.parts]


def text_of(chunks, index=0, *, thought=False):
    return "".join(part.text or "" for part in parts_of(chunks, index) if bool(part.thought) == thought)
