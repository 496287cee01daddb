"""Turns SmolLM2's safetensors into a quantised GGUF file, without PyTorch."""

import json
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

WEIGHTS = "model.safetensors"
FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", WEIGHTS)


def convert(files: Mapping[str, Path], target: Path, progress: Callable[[float], None]) -> None:
    """Write ``target`` from ``files``, which has a path for each of ``FILES``."""
    config, tokenizer, tokenizer_config = (json.loads(files[name].read_bytes()) for name in FILES[:3])
    writer = gguf.GGUFWriter(target, "llama")
    _add_shape(writer, config)
    _add_tokenizer(writer, config, tokenizer, tokenizer_config["chat_template"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    rotary = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for name, values, done in _tensors(files[WEIGHTS]):
        if heads := rotary.get(name.split(".")[-2]):
            # llama.cpp rotates neighbouring rows, and transformers the two halves of a head.
            values = values.reshape(heads, 2, -1, values.shape[1]).swapaxes(1, 2).reshape(values.shape)
        kinds = gguf.GGMLQuantizationType
        kind = kinds.F32 if values.ndim == 1 else kinds.Q8_0 if "embed_tokens" in name else kinds.Q4_0
        gguf_name = names.get_name(name, try_suffixes=(".weight",))
        if gguf_name is None:
            raise ValueError(f"the tensor {name} is unknown")
        writer.add_tensor(gguf_name, gguf.quantize(values, kind), raw_dtype=kind)
        progress(done)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _tensors(path: Path) -> Iterator[tuple[str, NDArray[np.float32], float]]:
    """Each tensor's name and values, and the share of the file that has been read."""
    with path.open("rb") as file:
        header = json.loads(file.read(min(int.from_bytes(file.read(8), "little"), 2**24)))
        header.pop("__metadata__", None)
        start, size = file.tell(), path.stat().st_size
        for name, tensor in sorted(header.items(), key=lambda item: item[1]["data_offsets"]):
            if tensor["dtype"] != "BF16":
                raise ValueError(f"the tensor {name} is {tensor['dtype']}, and not BF16")
            first, last = tensor["data_offsets"]
            file.seek(start + first)
            # A BF16 number is the upper half of a float32.
            bits = np.frombuffer(file.read(last - first), "<u2").astype(np.uint32)
            bits <<= 16
            yield name, bits.view(np.float32).reshape(tensor["shape"]), file.tell() / size


def _add_shape(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q4_0)
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])


def _add_tokenizer(
    writer: gguf.GGUFWriter, config: dict[str, Any], tokenizer: dict[str, Any], template: str
) -> None:
    vocabulary, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
    tokens = sorted(vocabulary, key=vocabulary.get)
    special = {token["content"] for token in tokenizer["added_tokens"] if token["special"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if t in special else gguf.TokenType.NORMAL for t in tokens]
    )
    writer.add_token_merges([merge if isinstance(merge, str) else " ".join(merge) for merge in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(template)
