"""Which tasks a route can be given. Any other stops start-up, since no call of it could work."""

import re

from ..config import ModelConfig, RouteConfig, UpstreamConfig
from ..errors import SetupError
from .families.registry import configured_family
from .providers.profiles import Profile
from .providers.registry import provider_of


def require_task(model_id: str, model: ModelConfig, route: RouteConfig, upstream: UpstreamConfig) -> None:
    if lack := missing_task(model_id, model, route, upstream):
        raise SetupError(f"models.{model_id}.routes: at upstream {route.upstream!r}, {lack}")


def missing_task(
    model_id: str, model: ModelConfig, route: RouteConfig, upstream: UpstreamConfig
) -> str | None:
    """What the route lacks, in words."""
    remote = route.model or model_id
    family = configured_family(remote, route.family, model_id)
    profile = provider_of(route.upstream, upstream).profile_for(family, remote)
    if model.task in (tasks := _tasks(profile, remote)):
        return None
    others = ", ".join(sorted(tasks))
    return f"kind {upstream.kind} cannot serve {remote!r} for the task {model.task!r}, only for {others}"


def _tasks(profile: Profile, model: str) -> set[str]:
    tasks = set(profile.tasks)
    if "imagen" in model and profile.protocol == "gemini":  # it has an API of its own
        tasks.discard("image")
    if profile.embed_call(model):
        tasks.add("embedding")
    # An embedding model ranks by similarity. A reranker has no embeddings.
    if profile.rerank_call(model) or ("embedding" in tasks and not re.search("rerank|ranker", model)):
        tasks.add("rerank")
    return tasks
