import subprocess
import sys

import gguf
import numpy as np
import pytest

from memorist.models.converter import convert_to_gguf
from tests.support import tiny_smollm3


@pytest.fixture
def checkpoint(tmp_path):
    for name, content in tiny_smollm3.build_files().items():
        (tmp_path / name).write_bytes(content)
    return tmp_path


def test_tensors_and_tokens_are_converted(checkpoint):
    reports = []
    convert_to_gguf(
        checkpoint, checkpoint / "model.gguf", "F16", lambda *report: reports.append(report)
    )
    reader = gguf.GGUFReader(checkpoint / "model.gguf")
    actual = {tensor.name: tensor.data for tensor in reader.tensors}
    source = {name: data.astype(np.float16) for name, data in tiny_smollm3.build_tensors().items()}

    assert len(actual) == len(source) == len(reports)
    assert reports[-1][0] == reports[-1][1]
    assert actual["output_norm.weight"].dtype == np.float32
    assert np.array_equal(actual["token_embd.weight"], source["model.embed_tokens.weight"])
    head_size = tiny_smollm3.HIDDEN_SIZE // tiny_smollm3.HEAD_COUNT
    for name in "qkv":
        expected = source[f"model.layers.0.self_attn.{name}_proj.weight"]
        if name != "v":  # RoPE pairs row i of a head with row i + head_size / 2.
            row_order = [
                head_start + index + half_start
                for head_start in range(0, len(expected), head_size)
                for index in range(head_size // 2)
                for half_start in (0, head_size // 2)
            ]
            expected = expected[row_order]
        assert np.array_equal(actual[f"blk.0.attn_{name}.weight"], expected)
    assert reader.fields["tokenizer.ggml.tokens"].contents() == tiny_smollm3.VOCABULARY
    assert reader.fields["tokenizer.ggml.merges"].contents() == ["a b"]
    assert reader.fields["tokenizer.ggml.token_type"].contents()[-2:] == [
        gguf.TokenType.CONTROL,
        gguf.TokenType.USER_DEFINED,
    ]


@pytest.mark.parametrize(
    ("name", "message"),
    [("config.json", "lacks the key"), ("model-00002-of-00002.safetensors", "not a valid")],
)
def test_an_invalid_checkpoint_writes_no_output(checkpoint, name, message):
    (checkpoint / name).write_text("{}")
    with pytest.raises(ValueError, match=message):
        convert_to_gguf(checkpoint, checkpoint / "model.gguf", "F16", lambda *report: None)
    assert not (checkpoint / "model.gguf").exists()


def test_the_converter_dependencies_are_not_imported_at_start_up():
    code = """import sys, memorist.cli.main, memorist.chat.chat, memorist.models.installer
print({"gguf", "ml_dtypes", "safetensors"} & set(sys.modules))"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
