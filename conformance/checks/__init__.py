"""Every check, in the order of a run."""

from ..check import Check
from ..document import Document
from . import (
    code_interpreter,
    deprecation,
    dialects,
    errors,
    fitting,
    headers,
    limits,
    links,
    listings,
    money,
    responses,
    schemas,
    streams,
    tools,
)
from .sdks import chat, other_tasks
from .vendors import chat_completions, embeddings, messages, model_lists, responses_api

# The header rules come after the generated requests, and so judge all their answers too.
# The limits come last, as they may leave a quota used up.
_SUBJECTS = (
    *(dialects, streams, listings, money, fitting, chat, other_tasks, responses),
    *(code_interpreter, tools, links, schemas),
    *(errors, headers, deprecation, limits),
    *(chat_completions, responses_api, messages, embeddings, model_lists),
)


def checks_for(document: Document) -> list[Check]:
    checks: list[Check] = []
    for subject in _SUBJECTS:
        checks += subject.from_document(document) if hasattr(subject, "from_document") else []
        checks += [value for value in vars(subject).values() if isinstance(value, Check)]
    return checks
