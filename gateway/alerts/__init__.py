"""Alerts and mail: who is told what, and delivery from the outbox."""
