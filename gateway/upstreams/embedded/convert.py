"""A Llama-architecture checkpoint in safetensors, rewritten as Q8_0 GGUF."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

from ...errors import SetupError
from .weights import TOOLS_TEMPLATE

Weights = NDArray[np.float32]

_STORED_AS = {"BF16": "<u2", "F16": "<f2", "F32": "<f4"}
# llama.cpp knows a way of splitting text only by name.
_SPLITTERS = {("Digits", "ByteLevel"): "smollm", ("ByteLevel",): "gpt-2"}
_USUAL = {"add_prefix_space": False, "use_regex": True, "individual_digits": True}


class Checkpoint:
    """What a model's folder says about it. Refuses whatever the conversion would get wrong."""

    def __init__(self, folder: Path) -> None:
        self.config = _read_json(folder / "config.json")
        if (architecture := self.config.get("model_type")) != "llama":
            raise SetupError(f"only the llama architecture can be converted, not {architecture!r}")
        self.rope = self.config.get("rope_parameters") or self.config.get("rope_scaling") or {}
        if (scaling := self.rope.get("rope_type", self.rope.get("type", "default"))) != "default":
            raise SetupError(f"RoPE scaling {scaling!r} cannot be converted")
        if self.config.get("hidden_act", "silu") != "silu" or self.config.get("quantization_config"):
            raise SetupError("quantised weights and activations other than SiLU cannot be converted")

        self.tokenizer = _read_json(folder / "tokenizer.json")
        splitter = self.tokenizer["pre_tokenizer"] or {}
        steps = splitter.get("pretokenizers", [splitter])
        kinds = tuple(step.get("type") for step in steps)
        altered = any(step.get(key, usual) != usual for step in steps for key, usual in _USUAL.items())
        if kinds not in _SPLITTERS or altered or self.tokenizer["normalizer"]:
            raise SetupError("only SmolLM's and GPT-2's kinds of tokenizer can be converted")
        self.splitter = _SPLITTERS[kinds]
        self.heads: int = self.config["num_attention_heads"]
        self.key_heads: int = self.config.get("num_key_value_heads") or self.heads


def convert(folder: Path, target: Path) -> None:
    checkpoint = Checkpoint(folder)
    # Tensors wait in a temporary file, so memory holds one at a time.
    writer = gguf.GGUFWriter(target, "llama", use_temp_file=True)
    try:
        _add_shape(writer, checkpoint)
        _add_vocabulary(writer, checkpoint, folder)
        _add_tensors(writer, checkpoint, folder)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
    finally:
        writer.close()


def _read_json(path: Path) -> Any:
    if not path.is_file():
        raise SetupError(f"there is no {path.name}")
    return json.loads(path.read_bytes())


def _add_shape(writer: gguf.GGUFWriter, checkpoint: Checkpoint) -> None:
    config = checkpoint.config
    head_size = config.get("head_dim") or config["hidden_size"] // checkpoint.heads
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(checkpoint.heads)
    writer.add_head_count_kv(checkpoint.key_heads)
    writer.add_key_length(head_size)
    writer.add_value_length(head_size)
    writer.add_rope_dimension_count(head_size)
    writer.add_rope_freq_base(checkpoint.rope.get("rope_theta") or config.get("rope_theta", 10000))
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])


def _add_vocabulary(writer: gguf.GGUFWriter, checkpoint: Checkpoint, folder: Path) -> None:
    size = checkpoint.config["vocab_size"]
    tokens = [f"[PAD{index}]" for index in range(size)]
    kinds = [gguf.TokenType.UNUSED] * size
    for text, index in checkpoint.tokenizer["model"]["vocab"].items():
        tokens[index], kinds[index] = text, gguf.TokenType.NORMAL
    for added in checkpoint.tokenizer["added_tokens"]:
        tokens[added["id"]] = added["content"]
        kinds[added["id"]] = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(checkpoint.splitter)
    writer.add_token_list(tokens)
    writer.add_token_types(kinds)

    special = gguf.SpecialVocab(folder, load_merges=True, n_vocab=size)
    stock = str(special.chat_template)
    if "named SmolLM," in stock and "tools" not in stock:  # llama.cpp would drop tools without a word
        special.chat_template = TOOLS_TEMPLATE.read_text(encoding="utf-8")
    special.add_to_gguf(writer, quiet=True)


def _add_tensors(writer: gguf.GGUFWriter, checkpoint: Checkpoint, folder: Path) -> None:
    shards = sorted(folder.glob("model*.safetensors"))
    if not shards:
        raise SetupError("there is no model.safetensors")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, checkpoint.config["num_hidden_layers"])
    q8 = gguf.GGMLQuantizationType.Q8_0
    for shard in shards:
        for name, weights in _read_tensors(shard):
            renamed = names.get_name(name, try_suffixes=(".weight", ".bias"))
            if renamed is None:
                raise SetupError(f"tensor {name!r} is no part of the llama architecture")
            if ".attn_q." in renamed:
                weights = _interleave(weights, checkpoint.heads)
            elif ".attn_k." in renamed:
                weights = _interleave(weights, checkpoint.key_heads)
            if weights.ndim == 2 and weights.shape[1] % gguf.GGML_QUANT_SIZES[q8][0] == 0:
                writer.add_tensor(renamed, gguf.quantize(weights, q8), raw_dtype=q8)
            else:
                writer.add_tensor(renamed, weights)


def _read_tensors(shard: Path) -> Iterator[tuple[str, Weights]]:
    """The safetensors library cannot give bfloat16 to NumPy, and the format is one JSON header."""
    content = np.memmap(shard, mode="r")
    start = 8 + int.from_bytes(content[:8].tobytes(), "little")
    if start > len(content):
        raise ValueError(f"{shard.name} is not a safetensors file")
    for name, entry in json.loads(content[8:start].tobytes()).items():
        if name == "__metadata__" or name.endswith(".inv_freq"):  # llama.cpp computes the frequencies
            continue
        if entry["dtype"] not in _STORED_AS:
            raise SetupError(f"{entry['dtype']} weights cannot be converted")
        first, last = entry["data_offsets"]
        if start + last > len(content):
            raise ValueError(f"{shard.name} is cut short")
        values = np.frombuffer(content[start + first : start + last].data, _STORED_AS[entry["dtype"]])
        if entry["dtype"] == "BF16":  # the upper half of a float32
            values = (values.astype(np.uint32) << 16).view(np.float32)
        yield name, values.astype(np.float32, copy=False).reshape(entry["shape"])


def _interleave(weights: Weights, heads: int) -> Weights:
    """Transformers rotates a head's first half against its second; llama.cpp rotates neighbours."""
    return weights.reshape(heads, 2, -1, *weights.shape[1:]).swapaxes(1, 2).reshape(weights.shape)
