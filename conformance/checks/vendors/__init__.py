"""The profiles `openai` and `anthropic`: only what those APIs' SDKs and documentation promise."""
