"""What the gateway knows about one `kind` of upstream."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from ...config import UpstreamConfig
from ..families.family import Family
from .discovery import Discovery
from .errors import ErrorInterpreter, interpret
from .profiles import Profile
from .signing import Signer


@dataclass(frozen=True, slots=True)
class Provider:
    """An engine or a hosted service: its address, sign-in, discovery, errors and profiles.

    For a plain one, data is enough: `Provider("https://api.example.com/v1")`.
    """

    base_url: str | None = None  # its usual address; the config's overrides it
    version_path: str = "/v1"  # completes a base URL that is only an origin
    # Builds the address from other config keys, such as a region. It returns None if they are not set.
    build_address: Callable[[UpstreamConfig], str | None] | None = None
    address_keys: tuple[str, ...] = ()  # those keys, to name in the error when there is no address
    key_headers: tuple[str, ...] = ("authorization",)  # carry the API key; this one, as a bearer token
    signer: Callable[[str, UpstreamConfig], Signer | None] | None = None  # where there is no API key
    queries: Mapping[str, str] = field(default_factory=dict)  # for the paths that start with the key
    headers: Mapping[str, str] = field(default_factory=dict)  # sent with every request
    discovery: Discovery = field(default_factory=Discovery)
    self_hosted: bool = False  # its window is set when it starts, so the config may be out of date
    price_list_id: str | None = None  # its id in genai-prices; a provider that has one is hosted
    interpret_error: ErrorInterpreter = interpret
    profile: Profile = field(default_factory=Profile)
    family_profiles: Mapping[str, Profile] = field(default_factory=dict)  # by `Family.name`, in its place
    named_profiles: Mapping[str, Profile] = field(default_factory=dict)  # likewise, for ids with the key
    partner_profile: Profile | None = None  # likewise, for ids that begin with a publisher and a slash

    def address(self, config: UpstreamConfig) -> str | None:
        built = self.build_address(config) if self.build_address else None
        return built or config.base_url or self.base_url

    def profile_for(self, family: Family, model: str) -> Profile:
        if self.partner_profile and "/" in model and not model.startswith("models/"):
            return self.partner_profile
        usual = next((each for word, each in self.named_profiles.items() if word in model), self.profile)
        return self.family_profiles.get(family.name, usual)
