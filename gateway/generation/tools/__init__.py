"""Tools that the gateway runs itself, between the steps of a model."""
