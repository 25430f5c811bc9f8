"""The programs within a sandbox. They run on the operator's Python, so they import nothing of the gateway."""
