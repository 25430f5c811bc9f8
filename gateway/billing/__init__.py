"""Prices, holds, rate limits and the sums of what was spent."""
