"""A chat, a Messages and a Responses call through the client that openapi-python-client makes."""

import importlib
import json
import os
import pkgutil

import tollway_client
from tollway_client import AuthenticatedClient, models
from tollway_client.api.inference import create_chat_completion, create_message, create_response

for module in pkgutil.walk_packages(tollway_client.__path__, "tollway_client."):
    importlib.import_module(module.name)

client = AuthenticatedClient(os.environ["ANTHROPIC_BASE_URL"], token=os.environ["ANTHROPIC_API_KEY"])
model = models.ModelId.M

question = models.ChatMessage(role=models.ChatMessageRole.USER, content="Quince.")
chat = create_chat_completion.sync(
    client=client, body=models.ChatCompletionRequest(model=model, messages=[question])
)
assert isinstance(chat, models.ChatCompletion), chat

turn = models.MessagesTurn(role=models.MessagesTurnRole.USER, content="Quince.")
message = create_message.sync(
    client=client, body=models.MessagesRequest(model=model, max_tokens=50, messages=[turn])
)
assert isinstance(message, models.Message), message

response = create_response.sync(client=client, body=models.ResponsesRequest(model=model, input_="Quince."))
assert isinstance(response, models.ResponseBody), response

refused = create_response.sync(client=client, body=models.ResponsesRequest(model=model, temperature=9))
assert isinstance(refused, models.ErrorBody), refused

texts = {
    "chat": [chat.choices[0].message.content],
    "messages": [block.text for block in message.content if isinstance(block, models.MessagesTextBlock)],
    "responses": [
        part.text
        for item in response.output
        if isinstance(item, models.ResponsesOutputMessage)
        for part in item.content
        if isinstance(part, models.ResponsesOutputText)
    ],
    "refused": refused.error.param,
}
print(json.dumps(texts))
