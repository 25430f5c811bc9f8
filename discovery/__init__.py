"""What the deployment tells agents that have no key: by MCP, A2A and NLWeb."""
