"""A Llama or BERT checkpoint in safetensors, rewritten as Q8_0 GGUF."""

from pathlib import Path

import gguf

from ...errors import SetupError
from .bert import Bert
from .checkpoint import read_json, read_tensors
from .llama import Llama

_NEVER_QUANTISED = ("position_embd.weight", "token_types.weight")


def examine(folder: Path) -> Llama | Bert:
    """What a model's folder says about it. Refuses whatever the conversion would get wrong."""
    kind = read_json(folder / "config.json").get("model_type")
    if kind not in ("llama", "bert"):
        raise SetupError(f"only the llama and bert architectures can be converted, not {kind!r}")
    return Llama(folder) if kind == "llama" else Bert(folder)


def convert(folder: Path, target: Path) -> None:
    model = examine(folder)
    config = model.config
    # Tensors wait in a temporary file, so memory holds one at a time.
    writer = gguf.GGUFWriter(target, config["model_type"], use_temp_file=True)
    try:
        writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
        writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
        writer.add_context_length(config["max_position_embeddings"])
        writer.add_block_count(config["num_hidden_layers"])
        writer.add_embedding_length(config["hidden_size"])
        writer.add_feed_forward_length(config["intermediate_size"])
        writer.add_head_count(config["num_attention_heads"])
        model.describe(writer)
        _add_tensors(writer, model, folder)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
    finally:
        writer.close()


def _add_tensors(writer: gguf.GGUFWriter, model: Llama | Bert, folder: Path) -> None:
    shards = sorted(folder.glob("model*.safetensors"))
    if not shards:
        raise SetupError("there is no model.safetensors")
    names = gguf.get_tensor_name_map(model.architecture, model.config["num_hidden_layers"])
    q8 = gguf.GGMLQuantizationType.Q8_0
    for shard in shards:
        for name, stored in read_tensors(shard, model.unused):
            renamed = names.get_name(name, try_suffixes=(".weight", ".bias"))
            if renamed is None:
                raise SetupError(f"tensor {name!r} is no part of the {writer.arch} architecture")
            weights = model.arrange(renamed, stored)
            in_blocks = weights.ndim == 2 and weights.shape[1] % gguf.GGML_QUANT_SIZES[q8][0] == 0
            if in_blocks and renamed not in _NEVER_QUANTISED:
                writer.add_tensor(renamed, gguf.quantize(weights, q8), raw_dtype=q8)
            else:
                writer.add_tensor(renamed, weights)
