"""Writes a checkpoint's hyperparameters and tokenizer into a GGUF header."""

from typing import Any

import gguf

_PRE_TOKENIZERS = {"smollm3": "llama-bpe", "llama": "smollm"}  # SmolLM2 is the only "llama".


def add_metadata(
    writer: gguf.GGUFWriter, config: dict[str, Any], tokenizer: dict[str, Any]
) -> None:
    """`config` and `tokenizer` are the contents of config.json and tokenizer.json."""
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])

    texts = {token_id: text for text, token_id in tokenizer["model"]["vocab"].items()}
    types = dict.fromkeys(texts, gguf.TokenType.NORMAL)
    for token in tokenizer["added_tokens"]:
        texts[token["id"]] = token["content"]
        # Control tokens are omitted from the output, so <tool_call> must not be one.
        types[token["id"]] = (
            gguf.TokenType.CONTROL if token["special"] else gguf.TokenType.USER_DEFINED
        )
    token_ids = range(config["vocab_size"])
    tokens = [texts[token_id] for token_id in token_ids]
    writer.add_token_types([types[token_id] for token_id in token_ids])
    if config["model_type"] == "bert":
        _add_encoder_metadata(writer, config, tokens)
    else:
        _add_decoder_metadata(writer, config, tokens, tokenizer["model"]["merges"])


def _add_decoder_metadata(
    writer: gguf.GGUFWriter,
    config: dict[str, Any],
    tokens: list[str],
    merges: list[str | list[str]],
) -> None:
    writer.add_vocab_size(config["vocab_size"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(_PRE_TOKENIZERS[config["model_type"]])
    writer.add_token_list(tokens)
    writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)


def _add_encoder_metadata(
    writer: gguf.GGUFWriter, config: dict[str, Any], tokens: list[str]
) -> None:
    """For a sentence-transformers BERT with mean pooling and normalized output."""
    writer.add_layer_norm_eps(config["layer_norm_eps"])
    writer.add_causal_attention(False)
    writer.add_pooling_type(gguf.PoolingType.MEAN)
    writer.add_bool("bert.normalize_embeddings", True)
    writer.add_tokenizer_model("bert")
    writer.add_token_list([_convert_wordpiece(token) for token in tokens])
    writer.add_token_type_count(config["type_vocab_size"])
    writer.add_bos_token_id(tokens.index("[CLS]"))
    writer.add_eos_token_id(tokens.index("[SEP]"))
    writer.add_sep_token_id(tokens.index("[SEP]"))
    writer.add_unk_token_id(tokens.index("[UNK]"))
    writer.add_pad_token_id(tokens.index("[PAD]"))


def _convert_wordpiece(token: str) -> str:
    """WordPiece marks a continuation with "##"; GGUF marks the start of a word with U+2581."""
    if token.startswith("[") and token.endswith("]"):
        return token
    return token.removeprefix("##") if token.startswith("##") else f"\u2581{token}"
