"""The command line and the HTTP server, both driven by openapi.json."""
