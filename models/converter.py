"""Converts a SmolLM3, SmolLM2 or MiniLM checkpoint from safetensors to GGUF.

Ollama 0.24 can't convert SmolLM3, and the newest releases convert safetensors only for MLX.
Import this module only when converting: its dependencies would slow down start-up.
"""

import json
import math
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401  (registers bfloat16 with numpy)
import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from memorist.core.types import ProgressCallback
from memorist.models.gguf_metadata import add_metadata

_HEAD_COUNT_KEYS = {"q_proj": "num_attention_heads", "k_proj": "num_key_value_heads"}
_ARCHITECTURES = {
    "smollm3": gguf.MODEL_ARCH.SMOLLM3,
    "llama": gguf.MODEL_ARCH.LLAMA,
    "bert": gguf.MODEL_ARCH.BERT,
}
_UNUSED_TENSOR_PREFIXES = ("pooler.", "embeddings.position_ids")
_FLOAT32_MATRIX_PREFIXES = ("embeddings.position_embeddings", "embeddings.token_type_embeddings")


@dataclass(frozen=True, slots=True)
class _TensorInfo:
    shard: Path
    name: str
    shape: tuple[int, ...]
    output_type: gguf.GGMLQuantizationType

    @property
    def byte_count(self) -> int:
        return math.prod(gguf.quant_shape_to_byte_shape(self.shape, self.output_type))


def convert_to_gguf(
    checkpoint_directory: Path, output_file: Path, matrix_type: str, report: ProgressCallback
) -> None:
    """Write matrices as `matrix_type`, "F16" or "Q8_0", holding one tensor in memory at a time.

    `output_file` exists only once it is complete. An invalid checkpoint raises ValueError.
    """
    config = json.loads((checkpoint_directory / "config.json").read_bytes())
    tokenizer = json.loads((checkpoint_directory / "tokenizer.json").read_bytes())
    tensors = _list_tensors(checkpoint_directory, gguf.GGMLQuantizationType[matrix_type])
    partial_file = output_file.with_suffix(".partial")
    try:
        writer = gguf.GGUFWriter(partial_file, config["model_type"])
        add_metadata(writer, config, tokenizer)
    except KeyError as error:
        raise ValueError(f"config.json or tokenizer.json lacks the key {error}") from error
    writer.add_file_type(gguf.LlamaFileType[f"MOSTLY_{matrix_type}"])
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    _add_tensor_index(writer, tensors, config)
    with closing(writer):
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        written_bytes, total_bytes = 0, sum(tensor.byte_count for tensor in tensors)
        for tensor in tensors:
            writer.write_tensor_data(_read_tensor(tensor, config))
            written_bytes += tensor.byte_count
            report(written_bytes, total_bytes)
    partial_file.replace(output_file)


def _list_tensors(
    checkpoint_directory: Path, matrix_type: gguf.GGMLQuantizationType
) -> list[_TensorInfo]:
    tensors = []
    for shard in sorted(checkpoint_directory.glob("*.safetensors")):
        try:
            with safe_open(shard, "numpy") as reader:
                names = reader.keys()
                for name in names:
                    shape = tuple(reader.get_slice(name).get_shape())
                    # llama.cpp requires float32 for tensors that it applies element-wise.
                    is_float32 = len(shape) == 1 or name.startswith(_FLOAT32_MATRIX_PREFIXES)
                    output_type = gguf.GGMLQuantizationType.F32 if is_float32 else matrix_type
                    tensors.append(_TensorInfo(shard, name, shape, output_type))
        except SafetensorError as error:
            raise ValueError(f"{shard} is not a valid safetensors file: {error}") from error
    return [tensor for tensor in tensors if not tensor.name.startswith(_UNUSED_TENSOR_PREFIXES)]


def _read_tensor(tensor: _TensorInfo, config: dict[str, Any]) -> NDArray[Any]:
    # Reopening the shard for each tensor unmaps the pages of the previous one.
    with safe_open(tensor.shard, "numpy") as reader:
        values: NDArray[Any] = reader.get_tensor(tensor.name)
    if head_count_key := _HEAD_COUNT_KEYS.get(tensor.name.split(".")[-2]):
        # llama.cpp's RoPE rotates adjacent rows; the checkpoint stores each head as two halves.
        halves = values.reshape(config[head_count_key], 2, -1, values.shape[1])
        values = halves.swapaxes(1, 2).reshape(tensor.shape)
    return gguf.quantize(values, tensor.output_type)


def _add_tensor_index(
    writer: gguf.GGUFWriter, tensors: list[_TensorInfo], config: dict[str, Any]
) -> None:
    name_map = gguf.get_tensor_name_map(
        _ARCHITECTURES[config["model_type"]], config["num_hidden_layers"]
    )
    for tensor in tensors:
        gguf_name = name_map.get_name(tensor.name, try_suffixes=(".weight", ".bias"))
        if gguf_name is None:
            raise ValueError(
                f"The tensor {tensor.name} is not part of a {config['model_type']} model"
            )
        writer.add_tensor_info(
            gguf_name, tensor.shape, np.dtype(np.float32), tensor.byte_count, tensor.output_type
        )
