"""The one place that says which models a key may use. Every call, job and listing asks it."""

from .. import clock
from ..billing.standing import is_trial
from ..config import TaskName, suggestion
from ..errors import BadRequest, ModelNotAllowed, WrongTask
from ..store.rows import Key, Team
from .catalog import Catalog, Model
from .tuned import TunedModel, TunedModels


def _is_removed(model: Model) -> bool:
    sunset = model.config.sunset_at
    return sunset is not None and sunset.timestamp() <= clock.now()


def _removal(model: Model) -> BadRequest:
    message = f"model {model.id!r} was removed on {model.config.sunset_at:%Y-%m-%d}; choose another"
    return BadRequest(message, code="model_not_found", param="model")


def may_use(key: Key | None, model: Model) -> bool:
    """Both the key's list and its team's must have the model. A fine-tune goes with its base."""
    if key is None:
        return model.config.published and not _is_removed(model)
    return allows(key.team, model, key.models)


def allows(team: Team, model: Model, own: list[str] | None = None) -> bool:
    """Whether a key of the team, with that list of its own, may use the model."""
    if _is_removed(model):
        return False
    if own is None and team.models is None:
        return model.config.published or not is_trial(team)  # anybody can mint a trial key
    base = model.base if isinstance(model, TunedModel) else model
    # The command line stores an alias as it is, if it has no config to look it up in.
    names = {base.id, *base.config.aliases}
    return all(allowed is None or not names.isdisjoint(allowed) for allowed in (own, team.models))


def require(key: Key, model: Model) -> None:
    """For work that found its model earlier, given the key as it is now."""
    if _is_removed(model):
        raise _removal(model)
    if not may_use(key, model):
        raise ModelNotAllowed(f"this key may not use model {model.id!r}", param="model")


class ModelLookup:
    """A key has those of the catalog's models and its team's fine-tunes that it may use.

    A caller without a key has the published ones.
    """

    def __init__(self, catalog: Catalog, tuned: TunedModels) -> None:
        self.tuned = tuned
        self._catalog = catalog

    async def find(self, key: Key | None, name: str, *tasks: TaskName) -> Model:
        """By id or alias. It must be for one of the tasks, if any are given."""
        model = self._catalog.names.get(name) or (await self.tuned.find(key.team.id, name) if key else None)
        if model is None or not may_use(key, model):
            advice = suggestion(name, self.names(key))
            if model and (model.config.published or isinstance(model, TunedModel)):
                if _is_removed(model):
                    raise _removal(model)
                raise ModelNotAllowed(f"this key may not use model {name!r}; {advice}", param="model")
            # An unpublished model, or another team's, is as unknown as any.
            raise BadRequest(
                f"there is no model {name[:200]!r}; {advice}", code="model_not_found", param="model"
            )
        if tasks and model.config.task not in tasks:
            needed = " or ".join(tasks)
            raise WrongTask(f"model {name!r} is for {model.config.task}, not for {needed}", param="model")
        return model

    def configured(self, key: Key | None, task: TaskName | None = None) -> list[Model]:
        """The catalog's models that are open to the key, in the config's order."""
        models = self._catalog.models.values()
        return [model for model in models if task in (None, model.config.task) and may_use(key, model)]

    def names(self, key: Key | None) -> list[str]:
        """Their ids and aliases."""
        return [name for name, model in self._catalog.names.items() if may_use(key, model)]

    async def available(self, key: Key) -> list[Model]:
        """The configured models, and then the team's own."""
        tuned = await self.tuned.of_team(key.team.id)
        return [*self.configured(key), *(model for model in tuned if may_use(key, model))]

    def ids(self) -> dict[str, str]:
        """For an operator: every model's id, by its id and by each alias."""
        return {name: model.id for name, model in self._catalog.names.items()}
