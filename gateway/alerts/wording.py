"""An alert in words, for mail and Slack."""

from ..store.alerts import Alert


def describe(alert: Alert) -> tuple[str, str]:
    """A headline, and the details. Only those that go to operators alone name an upstream."""
    data = alert.data
    match alert.type:
        case "budget.threshold" | "budget.exhausted":
            state = "is 80% used" if alert.type == "budget.threshold" else "has reached its end"
            renewal = f"It renews at {data['renews_at']}." if data["renews_at"] else "It does not renew."
            used = f"${data['used']} of ${data['budget']} is used."
            return f"The budget of {_holder(alert)} {state}", f"{used} {renewal}"
        case "balance.low" if str(data["balance"]).startswith("-"):
            return (
                f'Team "{data["team"]}" owes ${str(data["balance"])[1:]}',
                "A payment was taken back after it was spent. Requests are refused until the debt is paid.",
            )
        case "balance.low":
            left = f"${data['balance']} is left of ${data['balance_after_credit']}."
            renewal = f" Its allowance renews at {data['renews_at']}." if data["renews_at"] else ""
            return f'The balance of team "{data["team"]}" is low', left + renewal
        case "route.down" | "route.up":
            route = f"{data['upstream_model']} on upstream {data['upstream']}"
            serves = f"It serves {', '.join(data['models'])}."
            if alert.type == "route.down":
                return f"{route} is down", f"The cause is {data['cause']}. {serves}"
            return f"{route} is back", f"It went down at {data['down_since']}. {serves}"
        case "usage.unpriced":
            return (
                f"{data['model']} has no rate for {data['tool']}",
                f"Upstream {data['upstream']} reported {data['calls']} calls in {data['inference_id']}, "
                "which were not charged. The day's further ones are only logged.",
            )
        case "request.written_off":
            return (
                f'${data["amount"]} was written off for team "{data["team"]}"',
                f"The request is {data['inference_id']}, to {data['model']} on upstream {data['upstream']}; "
                f"its outcome is {data['outcome']}. The team's further write-offs this hour are only logged.",
            )


def _holder(alert: Alert) -> str:
    data = alert.data
    if data["kind"] == "person":
        return str(data["owner"])
    name = f' ("{data["key_name"]}")' if data["key_name"] else ""
    key = f'key {data["key_id"]}{name} in team "{data["team"]}"'
    if data["kind"] == "key":
        return key
    return f'end user "{data["end_user"]}" of {key}' if data["end_user"] else f"unnamed end users of {key}"
