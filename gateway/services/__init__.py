"""The stateless calls that are not conversations."""
