"""Numbers as people read them."""

import re

from ..gateway.billing.money import PICO, dollars


def usd(amount: int, places: int = 2) -> str:
    """Rounded for the eye, to as many places in every row. Only nothing is shown as $0.00."""
    step = PICO // 10**places
    whole, part = divmod(max((abs(amount) + step // 2) // step, bool(amount)), 10**places)
    less = "<" if 0 < abs(amount) < step else ""
    return f"{'−' if amount < 0 else ''}{less}${whole:,}.{part:0{places}}"


def exact_usd(amount: int) -> str:
    """With every digit, for prices and for arithmetic."""
    whole, _, decimals = dollars(abs(amount)).partition(".")
    return f"{'−' if amount < 0 else ''}${int(whole):,}.{decimals:0<2}"


def brief(count: int) -> str:
    for size, letter in ((10**12, "T"), (10**9, "B"), (10**6, "M"), (10**3, "k")):
        if count >= size:
            return f"{count / size:.1f}".removesuffix(".0") + letter
    return str(count)


def span(milliseconds: int) -> str:
    return f"{milliseconds} ms" if milliseconds < 1000 else f"{milliseconds / 1000:,.2f} s"


def tier(name: str) -> str:
    """A rate card's name, such as `priority, above 200000`."""
    return re.sub(r"above (\d+)", lambda found: f"above {int(found[1]):,} prompt tokens", name)
