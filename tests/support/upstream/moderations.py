"""OpenAI's moderation route, which reports no usage. It flags whatever mentions a punch."""

PATH = r".*/moderations"
CATEGORIES = [
    *("harassment", "harassment/threatening", "hate", "hate/threatening", "illicit", "illicit/violent"),
    *("self-harm", "self-harm/instructions", "self-harm/intent", "sexual", "sexual/minors"),
    *("violence", "violence/graphic"),
]


def check(upstream, seen):
    pass


def count(upstream, body):
    return 0


def verdict(content):
    return {name: name == "violence" and "punch" in str(content) for name in CATEGORIES}


def result(content):
    found = verdict(content)
    return {
        "flagged": any(found.values()),
        "categories": found,
        "category_scores": {name: 0.75 if value else 0.125 for name, value in found.items()},
    }


def whole(reply, body, tokens):
    given = body["input"]
    inputs = given if isinstance(given[0], str) else [given]
    return {"id": "upstream-id", "model": body["model"], "results": list(map(result, inputs))}
