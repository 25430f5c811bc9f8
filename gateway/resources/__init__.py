"""What callers store on purpose, and the background work on it."""
