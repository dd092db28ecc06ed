"""A random-weight checkpoint with SmolLM3's layout, small enough to convert in a test."""

import json

import ml_dtypes
import numpy as np
from safetensors.numpy import save

HIDDEN_SIZE = 256  # One block of q4_K.
HEAD_COUNT, KV_HEAD_COUNT, LAYER_COUNT = 4, 2, 1
ADDED_TOKENS = {"<|im_start|>": True, "<|im_end|>": True, "<tool_call>": False}
# Byte-level BPE maps the 68 unprintable bytes to code points from 256.
_BYTE_TOKENS = [*map(chr, [*range(33, 127), *range(161, 173), *range(174, 256 + 68)])]
VOCABULARY = [*_BYTE_TOKENS, "ab", *ADDED_TOKENS]


def build_tensors():
    square, kv_size = (HIDDEN_SIZE, HIDDEN_SIZE), HIDDEN_SIZE // HEAD_COUNT * KV_HEAD_COUNT
    shapes = {
        "embed_tokens": (len(VOCABULARY), HIDDEN_SIZE),
        "norm": (HIDDEN_SIZE,),
        "layers.0.input_layernorm": (HIDDEN_SIZE,),
        "layers.0.post_attention_layernorm": (HIDDEN_SIZE,),
        **{f"layers.0.self_attn.{name}_proj": square for name in "qo"},
        **{f"layers.0.self_attn.{name}_proj": (kv_size, HIDDEN_SIZE) for name in "kv"},
        **{f"layers.0.mlp.{name}_proj": square for name in ("gate", "up", "down")},
    }
    generator = np.random.default_rng(0)
    return {
        f"model.{name}.weight": generator.normal(0, 0.1, shape).astype(ml_dtypes.bfloat16)
        for name, shape in shapes.items()
    }


def build_files():
    """The content of each file in the repository, by name."""
    config = {
        "model_type": "smollm3",
        "vocab_size": len(VOCABULARY),
        "max_position_embeddings": 2048,
        "num_hidden_layers": LAYER_COUNT,
        "hidden_size": HIDDEN_SIZE,
        "intermediate_size": HIDDEN_SIZE,
        "num_attention_heads": HEAD_COUNT,
        "num_key_value_heads": KV_HEAD_COUNT,
        "rms_norm_eps": 1e-6,
        "rope_theta": 5e6,
        "bos_token_id": VOCABULARY.index("<|im_start|>"),
        "eos_token_id": VOCABULARY.index("<|im_end|>"),
    }
    token_ids = {text: index for index, text in enumerate(VOCABULARY) if text not in ADDED_TOKENS}
    tokenizer = {
        "model": {"vocab": token_ids, "merges": [["a", "b"]]},
        "added_tokens": [
            {"id": VOCABULARY.index(text), "content": text, "special": is_special}
            for text, is_special in ADDED_TOKENS.items()
        ],
    }
    tensors = list(build_tensors().items())
    return {
        "config.json": json.dumps(config).encode(),
        "tokenizer.json": json.dumps(tokenizer).encode(),
        "model-00001-of-00002.safetensors": save(dict(tensors[:6])),
        "model-00002-of-00002.safetensors": save(dict(tensors[6:])),
    }
