"""Teams, keys, prices, holds, limits and the request log."""
