"""OpenAI's text completions: prompts that are continued as they are, with no chat template."""
