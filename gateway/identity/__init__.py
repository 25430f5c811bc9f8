"""The identity provider: OpenID Connect towards it, and the token that its SCIM client sends."""
