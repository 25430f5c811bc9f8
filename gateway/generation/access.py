"""What a request may do in the accounts at providers that all teams share."""

from ..billing.standing import is_trial
from ..conversation import Access, Request
from ..scope import Scope


def identify(scope: Scope, request: Request) -> None:
    """Says whose it is."""
    team, deployment = scope.key.team, scope.deployment
    request.team_id = team.id
    has_strangers = deployment.config.trial.enabled or deployment.config.auth.sign_up == "open"
    has_tools = team.provider_tools == "on" and not is_trial(team)
    request.access = Access(deployment.secret, has_tools, not has_strangers)
