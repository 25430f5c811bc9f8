"""A black-box suite that checks a deployment against the contract."""
