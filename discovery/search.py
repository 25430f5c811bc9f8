"""A question in words, matched against the models and a few short articles."""

import math
import re
from collections import Counter
from dataclasses import dataclass
from decimal import Decimal

from ..console import quickstart
from ..gateway.conversation import Json
from ..gateway.deployment import Deployment
from ..gateway.rates import RATES, REPORTED_COST
from ..generated.models import Offer
from . import answers

MAX_RESULTS = 10
_STOP_WORDS = (
    "a about an and are at be by can do does for from have how i in is it me my of on or that the there this "
    "to what which with you your"
)
_ARTICLES = {
    "Quickstart": (
        "/console/quickstart",
        "start started use call request api sdk curl example base url endpoint openai anthropic "
        "gemini cohere python docs help",
    ),
    "Keys": ("/api/agent-key", "trial free try sign signup account access authenticate offer"),
    "Billing": ("/openapi.json", "bill billed charge charged pay payment prepaid credit balance limit 429"),
    "Fitting": ("/openapi.json", "fit max_tokens count token prompt long overflow lowered"),
}  # each one's address, and the words by which it is found
_TASK_WORDS = {
    "chat": "chat conversation llm",
    "embedding": "embedding embed vector",
    "rerank": "rerank reranker ranking",
    "moderation": "moderation moderate safety",
    "image": "image picture draw",
    "transcription": "transcription transcribe audio",
    "speech": "speech speak voice tts audio",
}


def _words(text: str) -> set[str]:
    """An id such as glm-5.2 counts whole and in its parts. A plural counts as its singular."""
    text = text.casefold()
    found = {*re.findall(r"\w+(?:[-./]\w+)*", text), *re.findall(r"\w+", text)}
    return {word.removesuffix("s") or word for word in found.difference(_STOP_WORDS.split())}


_CHEAP = _words("cheap cheaper cheapest lowest inexpensive")
_LONG_CONTEXT = _words("largest longest biggest")
_OF_ANY_MODEL = _CHEAP | _LONG_CONTEXT | _words("model catalog price pricing cost rate context window")


@dataclass(slots=True)
class Page:
    """Something that a search can find: a model or an article, with its words."""

    item: Json  # in schema.org's terms
    words: set[str]
    offer: Offer | None = None


async def search(deployment: Deployment, question: str) -> list[tuple[int, Json]]:
    """The best matches first, each with a score of up to 100. A word weighs more the fewer pages have it."""
    url, asked = deployment.public_url, _words(question)
    pages = [_of_model(answers.offer(model), url) for model in deployment.models.configured(None)]
    pages += await _articles(deployment)
    spread = Counter(word for page in pages for word in page.words & asked)

    def weight(page: Page) -> float:
        return math.fsum(math.log(1 + len(pages) / spread[word]) for word in page.words & asked)

    def rank(page: Page) -> tuple[float | Decimal, ...]:
        if page.offer and asked & _CHEAP:
            # Rates for different tasks cannot be compared, and a bare question means chat.
            return -weight(page), page.offer["task"] != "chat", _price(page.offer)
        if page.offer and asked & _LONG_CONTEXT:
            return -weight(page), -(page.offer["context_window"] or 0)
        return -weight(page), 0

    found = sorted(filter(weight, pages), key=rank)[:MAX_RESULTS]
    return [(math.ceil(weight(page) / weight(found[0]) * 100), page.item) for page in found]


def _price(offer: Offer) -> Decimal:
    rates = offer["rates"] or {}
    plain = [
        name for name in rates if not RATES[name].falls_back_to and name not in ("training", REPORTED_COST)
    ]
    return sum((Decimal(rates[name]) for name in plain), Decimal())


def _of_model(offer: Offer, url: str) -> Page:
    rates, supports, best_for = offer["rates"] or {}, offer["supports"] or [], offer["best_for"]
    sentences = [
        f"{offer['name']} (id {offer['id']}) is a model for {offer['task']}",
        best_for.rstrip("."),
        offer["context_window"] and f"Its context window is {offer['context_window']:,} tokens",
        supports and f"It supports {', '.join(supports)}",
        "It costs "
        + (", ".join(f"${rate} per {RATES[name].unit}" for name, rate in rates.items()) or "nothing"),
        not offer["serving"] and "It is not serving at the moment",
    ]
    prices = [
        {
            "@type": "UnitPriceSpecification",
            "price": rate,
            "priceCurrency": "USD",
            "unitText": RATES[name].unit,
        }
        for name, rate in rates.items()
    ]
    item = _item(
        "Service", offer["name"], " ".join(f"{each}." for each in sentences if each), f"{url}/api/catalog"
    )
    item |= {
        "identifier": offer["id"],
        "serviceType": offer["task"],
        "offers": {"@type": "Offer", "priceSpecification": prices},
    }
    own = " ".join([offer["id"], offer["name"], best_for, _TASK_WORDS[offer["task"]], *supports])
    return Page(item, _words(own) | _OF_ANY_MODEL, offer)


async def _articles(deployment: Deployment) -> list[Page]:
    url, trial = deployment.public_url, await answers.describe_trial(deployment)
    start = f"Point an OpenAI SDK at {url}/v1, or an Anthropic, Gemini or Cohere SDK at {url}, with your key."
    for model in deployment.models.configured(None, "chat")[:1]:
        start += f" For example:\n\n{quickstart.examples(url, model.id)['curl']}"
    if terms := trial.get("offer"):
        keys = (
            f"POST {terms['url']}, with no body, for a trial key. It has ${terms['budgetUsd']} of credit, "
            f"lasts {terms['expiresInHours']} hours, and allows {terms['rpmLimit']} requests and "
            f"{terms['tpmLimit']:,} tokens a minute."
        )
    else:
        keys = f"Ask the operator for a key: {trial['reason']}."
    billing = (
        "Credit is prepaid. A request costs its usage times the model's rates, exactly, and a whole answer "
        "gives that in X-Response-Cost. A team that is out of credit, or over its limit, gets 429."
    )
    fitting = (
        "A max_tokens that does not fit the context window or the credit is lowered, and "
        f"X-Granted-Max-Tokens says to what. POST {url}/v1/messages/count_tokens counts a prompt for free."
    )
    texts = {"Quickstart": start, "Keys": keys, "Billing": billing, "Fitting": fitting}
    return [
        Page(_item("TechArticle", name, texts[name], url + path), _words(f"{name} {keywords}"))
        for name, (path, keywords) in _ARTICLES.items()
    ]


def _item(kind: str, name: str, description: str, url: str) -> Json:
    return {
        "@context": "https://schema.org",
        "@type": kind,
        "name": name,
        "description": description,
        "url": url,
    }
