"""`[site]`, `[trial]` and `[payments]`: what strangers are shown and offered, and how they pay."""

from decimal import Decimal
from typing import Annotated, Self

from pydantic import AfterValidator, Field, StrictBool, model_validator

from .alerts import one_address
from .auth import is_private_channel
from .values import Dollars, Proxy, Section, Url, Variable

# Stripe's own bounds for a charge in dollars.
Chargeable = Annotated[Decimal, Field(ge=Decimal("0.50"), le=Decimal("999999.99"), decimal_places=2)]
Limit = Annotated[int, Field(gt=0, le=10**12, strict=True)]


def _one_line(name: str) -> str:
    if not (name.isprintable() and 0 < len(name.strip()) <= 60):
        raise ValueError("should be one line of up to 60 characters")
    return name.strip()


def _api_address(url: str) -> str:
    if not is_private_channel(url):
        raise ValueError("should begin with https://, since the API key is sent there")
    return url


class SiteConfig(Section):
    """`[site]`: what the console, mail and Checkout call the deployment."""

    name: Annotated[str, AfterValidator(_one_line)] = "Tollway"  # in place of Tollway's own
    logo: str | None = None  # a square SVG, PNG, JPEG or WebP file of up to 1 MiB
    terms_url: Url | None = None  # the terms of service, which sign-up asks people to accept
    support_email: Annotated[str, AfterValidator(one_address)] | None = None  # where customers get help


class TrialConfig(Section):
    enabled: StrictBool = False  # whether anyone may mint a trial key
    pool: Dollars = Decimal("5.00")  # dollars that all trials may draw together
    credit: Annotated[Dollars, Field(gt=0)] = Decimal("0.01")  # dollars that each trial gets
    hours: Annotated[int, Field(gt=0, le=24 * 366, strict=True)] = 24  # how long its key works
    rpm: Limit = 6  # requests a minute, for a trial and for a team that has signed up and not yet paid
    tpm: Limit = 30_000  # tokens a minute, for the same


class StripeConfig(Section):
    api_key_env: Variable | None = None  # the variable that holds the secret or restricted key
    api_key_file: str | None = None  # or the file that holds it, read again when it changes
    webhook_secret_env: Variable | None = None  # the variable that holds the webhook's secret, whsec_...
    webhook_secret_file: str | None = None  # or the file that holds it, read again when it changes
    minimum: Chargeable = Decimal(5)  # the least dollars in one payment
    maximum: Chargeable = Decimal(1000)  # the most
    # changed only for tests
    base_url: Annotated[Url, AfterValidator(_api_address)] = "https://api.stripe.com"
    proxy: Proxy | None = None  # an HTTP proxy, or false for none; by default from the environment

    @model_validator(mode="after")
    def _some_amount_fits(self) -> Self:
        if self.minimum > self.maximum:
            raise ValueError("minimum must not be more than maximum")
        return self


class PaymentsConfig(Section):
    stripe: StripeConfig | None = None  # selling credit through Stripe Checkout
