"""A first request to this deployment, in several clients."""

import json
import shlex


def examples(url: str, model: str) -> dict[str, str]:
    messages = [{"role": "user", "content": "Say hello."}]
    body = json.dumps({"model": model, "max_tokens": 100, "messages": messages})
    arguments = f"    model={json.dumps(model)},\n    max_tokens=100,\n    messages={json.dumps(messages)},"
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
print(answer.choices[0].message.content)""",
        "Anthropic's SDK": f"""import os
from anthropic import Anthropic

client = Anthropic(base_url={json.dumps(url)}, api_key=os.environ["TOLLWAY_KEY"])
answer = client.messages.create(
{arguments}
)
print(answer.content[0].text)""",
    }
