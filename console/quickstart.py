"""A first request to this deployment, in several clients."""

import json
import shlex

# A model that reasons spends hundreds of tokens before its first word, and they count against the limit.
MAX_TOKENS = 4096


def examples(url: str, model: str) -> dict[str, str]:
    messages = [{"role": "user", "content": "Say hello."}]
    body = json.dumps({"model": model, "max_tokens": MAX_TOKENS, "messages": messages})
    arguments = (
        f"    model={json.dumps(model)},\n    max_tokens={MAX_TOKENS},\n    messages={json.dumps(messages)},"
    )
    return {
        "curl": f"""curl -i {shlex.quote(f"{url}/v1/chat/completions")} \\
  -H "Authorization: Bearer $TOLLWAY_KEY" \\
  -H "Content-Type: application/json" \\
  -d {shlex.quote(body)}""",
        "OpenAI's SDK": f"""import os
from openai import OpenAI

client = OpenAI(base_url={json.dumps(f"{url}/v1")}, api_key=os.environ["TOLLWAY_KEY"])
answer = client.chat.completions.create(
{arguments}
)
choice = answer.choices[0]
print(choice.message.content or f"No text. The answer ended with: {{choice.finish_reason}}")""",
        "Anthropic's SDK": f"""import os
from anthropic import Anthropic

client = Anthropic(base_url={json.dumps(url)}, api_key=os.environ["TOLLWAY_KEY"])
answer = client.messages.create(
{arguments}
)
text = "".join(block.text for block in answer.content if block.type == "text")
print(text or f"No text. The answer ended with: {{answer.stop_reason}}")""",
    }
