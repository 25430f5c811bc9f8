"""Metrics, traces and log lines, made from each paid request as it is settled."""
