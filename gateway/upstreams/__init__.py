"""Reaching engines and providers."""
