"""The items of a native route's stream, for an answer whose last event lacks them or never comes."""

from ...conversation import Json

_STREAMED_FIELDS = {"function_call": "arguments", "custom_tool_call": "input"}


class ForwardedItems:
    """Follows the events that the caller is given."""

    def __init__(self) -> None:
        self.done: list[Json] = []
        self._open: Json | None = None
        self._pieces: list[str] = []  # of the open item

    def follow(self, event: Json) -> None:
        if type(delta := event.get("delta")) is str:
            self._pieces.append(delta)
        elif event["type"] == "response.output_item.added":
            self._open, self._pieces = event["item"], []
        elif event["type"] == "response.output_item.done":
            self._open = None
            self.done.append(event["item"])

    def unfinished(self) -> list[Json]:
        """The item in which the stream was cut, if any, as far as it came."""
        if self._open is None:
            return []
        item, text = self._open | {"status": "incomplete"}, "".join(self._pieces)
        if item["type"] == "message":
            item["content"] = [{"type": "output_text", "text": text, "annotations": [], "logprobs": []}]
        elif item["type"] == "reasoning":  # its encrypted content is whole only at its end
            item |= {
                "summary": [{"type": "summary_text", "text": text}] * bool(text),
                "encrypted_content": None,
            }
        elif field := _STREAMED_FIELDS.get(item["type"]):
            item[field] = text
        return [item]
