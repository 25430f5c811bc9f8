"""A Messages request on its way to Anthropic, or to Claude on a cloud, and the answer on its way back."""

import re
from typing import Any
from unicodedata import normalize
from urllib.parse import unquote

from ...conversation import Fragment, Json, Media, Request, Verbatim
from ...errors import Unsupported
from ..codec import ModelAbilities, Target
from ..fields import without
from ..hosted_tools import TOOLS_ARE_OFF, USUAL_CALLS, whole_number
from ..native import NativeCodec, own_turns
from ..provider_ids import is_signed
from .blocks import unsupported
from .caller_request import FIELDS, is_hosted
from .upstream import MessagesUpstream
from .upstream_answer import AnswerReader
from .upstream_request import write_choice, write_media, write_prompt, write_tool
from .upstream_settings import write_settings

_UNCHANGED = frozenset({"tool_use", "search_result", "tool_reference"})
_TUNNEL = re.compile(r"tunnel\W+anthropic\W+com")
_SAMPLING = ("temperature", "top_p", "top_k")


class NativeMessages(NativeCodec, MessagesUpstream):
    """Writes one request, or reads one answer."""

    def __init__(self, target: Target, request: Request) -> None:
        super().__init__(target, request)
        counts_code = any(tool.kind == "code_execution" for tool in request.hosted_tools)
        self._reader = AnswerReader(target.issuer, keeps_opaque=True, counts_code=counts_code)

    def write(self, request: Request) -> Json:
        limit = request.max_tokens or self.target.output_limit
        body = {**request.source, "model": self.target.model, "max_tokens": limit}
        body.pop("anthropic_version", None)
        self.leave_out(body, "anthropic_beta")
        if isinstance(diagnostics := body.get("diagnostics"), dict) and diagnostics.get(
            "previous_message_id"
        ):
            self.leave_out(body, "diagnostics")  # the id is the gateway's, or another team's
        self._write_prompt(body)
        self._write_tools(body)
        self._fit_settings(body, limit)
        if container := body.get("container"):
            body["container"] = self._container(container)
        if not self.offers("mcp_servers") and body.get("mcp_servers"):
            del body["mcp_servers"]
        if any(map(_is_tunnel, body.get("mcp_servers") or ())):
            raise unsupported("mcp_servers.url", "a tunnel belongs to the operator's account")
        if version := self.target.quirks.version_in_body:
            body["anthropic_version"] = version
            del body["model"]
        if request.stream or "stream" in body:
            body["stream"] = request.stream
        return body

    def _write_prompt(self, body: Json) -> None:
        if kept := own_turns(self.request.messages):
            turns, added = kept
            turns += write_prompt(added)["messages"] if added else ()
        else:
            self.name_lost(without(FIELDS, {"caller", "clear_at", "output_config"}), "system", "messages")
            body.pop("system", None)
            body |= write_prompt(self.request.messages)
            turns = body["messages"]
        body["messages"] = [written for turn in turns if (written := self._turn(turn))]

    def _turn(self, turn: Json) -> Json | None:
        content = turn.get("content")
        if turn["role"] == "system" and not _takes_late_system(self.target.abilities):
            turn = {"role": "user", "content": content}
            if not content:
                return None
        if not isinstance(content, list) or (blocks := self._blocks(content)) is content:
            return turn
        # Another route's thinking may have been all that it had.
        return turn | {"content": blocks} if blocks else None

    def _blocks(self, blocks: list[Json]) -> list[Json]:
        """The same list, unless a block has to change."""
        written = blocks
        for index in reversed(range(len(blocks))):
            block = blocks[index]
            if block["type"] not in _UNCHANGED and (changed := self._block(block)) is not block:
                written = list(blocks) if written is blocks else written
                written[index : index + 1] = [changed] if changed else []
        return written

    def _block(self, block: Json) -> Json | None:
        match block["type"]:
            case "text":
                return self.ids.check_all(block, "messages.content") if block.get("citations") else block
            case "tool_result":
                content = block.get("content")
                if not isinstance(content, list) or (inner := self._blocks(content)) is content:
                    return block
                return block | {"content": inner}
            case "thinking":
                if not (own := self.unseal(block.get("signature"), "signature")):
                    if own := self.unseal(block.get("signature"), "redacted"):  # as an edited answer gives it
                        return {"type": "redacted_thinking", "data": own["redacted"]}
                    return None
                return block | {
                    "thinking": own.get("text") or block["thinking"],
                    "signature": own["signature"],
                }
            case "redacted_thinking":
                own = self.unseal(block["data"], "redacted")
                return own and block | {"data": own["redacted"]}
            case "image" | "document":
                return self._with_source(block)
            case "tool_addition" | "compaction" if _defines_hosted_tool(block):
                raise unsupported(f"a {block['type']} block with a hosted tool", "list the tool in `tools`")
            case "web_fetch_tool_result" if _links_document(block):
                raise unsupported("a web_fetch_tool_result with a document by URL", "its size has no bound")
        checked: Json = self.ids.check_all(block, "messages.content")
        return checked

    def _with_source(self, block: Json) -> Json:
        source = block["source"]
        if source["type"] == "content" and isinstance(source["content"], list):
            return block | {"source": source | {"content": self._blocks(source["content"])}}
        if source["type"] != "file":
            return block
        if is_signed(source["file_id"]):
            return block | {"source": self.ids.check_all(source, "messages.content.source")}
        return _inline(block, self.stored_file(source["file_id"]))

    def _write_tools(self, body: Json) -> None:
        request, given, added = self.request, body.get("tools") or (), self.added_tools()
        if added is None:
            self.name_lost(FIELDS, "tools")
            given, added = filter(is_hosted, given), request.tools
        tools = [_bounded(tool) for tool in given if not is_hosted(tool) or self.offers(tool["type"])]
        if tools or added or body.get("tools"):
            body["tools"] = tools + [write_tool(tool) for tool in added]
        if not body.get("tools"):
            self.leave_out(body, "tool_choice")
        elif not self.keeps_choice:
            body.pop("tool_choice", None)
            body |= write_choice(request)

    def _container(self, container: Any) -> Any:
        if not self.request.access.has_tools:
            raise unsupported("container", TOOLS_ARE_OFF)
        if not isinstance(container, dict):
            return self.ids.checked(container, "container")
        skills = container.get("skills") or []
        if not (
            isinstance(skills, list)
            and all(isinstance(s, dict) and s.get("type") == "anthropic" for s in skills)
        ):
            raise unsupported("container.skills", "a custom skill belongs to the operator's account")
        own_id = container.get("id")
        return container if own_id is None else container | {"id": self.ids.checked(own_id, "container.id")}

    def _fit_settings(self, body: Json, limit: int) -> None:
        """A caller knows the model by the operator's name for it, and may ask for what it refuses."""
        request, abilities = self.request, self.target.abilities
        thinking, config = body.get("thinking"), body.get("output_config") or {}
        if thinking and request.thinking and "thinking.block_binding" in request.notes.dropped:
            thinking = body["thinking"] = {
                name: each for name, each in thinking.items() if name != "block_binding"
            }
        is_taken = _is_taken(thinking, config.get("effort"), abilities, limit)
        binds = bool(request.thinking and request.thinking.on_mismatch) and "block_binding" not in (
            thinking or ()
        )
        if binds or ((thinking or config.get("effort")) and not (is_taken and request.thinking)):
            fitted = write_settings(request, abilities, limit)
            config = {name: value for name, value in config.items() if name != "effort"}
            for name, value in (
                ("thinking", fitted.get("thinking")),
                ("output_config", config | fitted.get("output_config", {})),
            ):
                if (value or None) != body.get(name):
                    self.leave_out(body, name)
                    body |= {name: value} if value else {}
            if "thinking" not in body or body["thinking"]["type"] == "disabled":
                self._keep_edits_without_thinking(body)
        if abilities and not body.keys().isdisjoint(_SAMPLING):
            fitted = write_settings(request, abilities, limit)
            refused = [name for name in _SAMPLING if name in body and name not in fitted]
            if not (abilities.sampling and len(request.sampling) == 1 and body.get("temperature") == 1):
                self.leave_out(body, *refused)

    def _keep_edits_without_thinking(self, body: Json) -> None:
        """Anthropic refuses to clear thinking that is not turned on."""
        edits = (body.get("context_management") or {}).get("edits") or []
        if len(kept := [edit for edit in edits if not edit["type"].startswith("clear_thinking")]) < len(
            edits
        ):
            self.leave_out(body, "context_management")
            body |= {"context_management": {"edits": kept}} if kept else {}

    def read_whole(self, body: Json) -> list[Fragment]:
        self.ids.sign_all(body.get("content"))
        fragments = self._reader.read_whole(body)
        for block in body["content"]:
            self._seal_block(block)
        self._sign_container(body)
        return [*fragments, Verbatim(body, is_ending=True, is_whole=True)]

    def read_event(self, data: Json) -> list[Fragment]:
        kind = data["type"]
        if kind == "content_block_delta":
            delta = data["delta"]
            if "citation" in delta:
                self.ids.sign_all(delta)
            fragments = self._reader.read_delta(data["index"], delta)
            if "signature" in delta:
                self._seal_block(delta)
            fragments.append(Verbatim(data))
            return fragments
        if kind in ("ping", "message_stop"):  # the gateway sends its own
            return []
        blocks = data["message"].get("content") if kind == "message_start" else [data.get("content_block")]
        self.ids.sign_all(blocks)
        fragments = self._reader.read_event(data)
        if block := data.get("content_block"):
            self._seal_block(block)
        self._sign_container(data.get("message") or data.get("delta") or {})
        is_work = block is not None and block["type"] not in ("text", "thinking")
        is_ending = kind == "message_delta" or bool(data.get("message", {}).get("stop_reason"))
        return [*fragments, Verbatim(data, is_ending=is_ending, is_output=is_work)]

    def _seal_block(self, block: Json) -> None:
        if block["type"] in ("thinking", "signature_delta") and block.get("signature"):
            block["signature"] = self.seal({"signature": block["signature"]})
        elif block["type"] == "redacted_thinking":
            block["data"] = self.seal({"redacted": block["data"]})

    def _sign_container(self, holder: Json) -> None:
        if container := holder.get("container"):
            container["id"] = self.ids.signed(container["id"])


def _takes_late_system(abilities: ModelAbilities | None) -> bool:
    """Every model that takes a thinking budget is older than that role."""
    return abilities is None or (bool(abilities.efforts) and not abilities.budgets)


def _is_taken(
    thinking: Json | None, effort: str | None, abilities: ModelAbilities | None, limit: int
) -> bool:
    kind = thinking["type"] if thinking else None
    if thinking and kind == "enabled" and not 1024 <= thinking.get("budget_tokens", 0) < limit:
        return False
    if abilities is None:
        return True
    forms = {
        "enabled": abilities.budgets,
        "adaptive": abilities.efforts,
        abilities.thinking_off: True,
        None: True,
    }
    return bool(forms.get(kind)) and (effort is None or effort in abilities.efforts)


def _bounded(tool: Json) -> Json:
    if (
        str(tool.get("type")).startswith(("web_search_", "web_fetch_"))
        and whole_number(tool, "max_uses") is None
    ):
        return tool | {"max_uses": USUAL_CALLS}
    return tool


def _defines_hosted_tool(change: Any) -> bool:
    """One that came this way would have no bound, and no hold. `mcp_servers` has those of an MCP toolset."""
    match change:
        case {"type": "compaction", "tool_changes": list(changes)}:
            return any(map(_defines_hosted_tool, changes))
        case {"tool": {"type": "tool_definition", "definition": dict(tool)}} | {"tool": dict(tool)}:
            return is_hosted(tool) and not str(tool["type"]).endswith(("_reference", "mcp_toolset"))
    return False


def _links_document(result: Json) -> bool:
    """The provider would read it, and nothing would be held for it."""
    match result:
        case {"content": {"content": {"source": {"type": "url"}}}}:
            return True
    return False


def _is_tunnel(server: Json) -> bool:
    return bool(_TUNNEL.search(normalize("NFKC", unquote(str(server.get("url")))).lower()))


def _inline(block: Json, file: Media) -> Json:
    """The block with a stored file's content in place of its id."""
    if file.data is None:
        if file.text is None:
            raise Unsupported("file_id is not supported here: send the file's data", param="file_id")
        source = {"type": "text", "media_type": "text/plain", "data": file.text}
        return {"title": file.filename, **block, "source": source}
    written = write_media(file)
    if written["type"] != block["type"]:
        return written | {name: block[name] for name in ("cache_control",) if name in block}
    return written | block | {"source": written["source"]}
