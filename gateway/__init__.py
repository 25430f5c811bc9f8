"""The gateway's work. Nothing here knows the HTTP server."""
