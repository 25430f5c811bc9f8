"""Runs a model's Python in bubblewrap, apart from the gateway, the network and other teams."""
