"""The Hugging Face models that Memorist can import into Ollama, and their import options."""

from dataclasses import dataclass, field
from typing import Any

from memorist.models.ollama import normalize_model_name

SMOLLM3 = "HuggingFaceTB/SmolLM3-3B"
SMOLLM2 = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"

# SmolLM3's chat_template.jinja in /no_think mode, as a Go template. It differs in three ways:
# no "Today Date" line, which would invalidate the prompt cache and ignore the user's time zone;
# the system message ends in <|im_end|> without tools too; and earlier tool calls are rendered,
# since Ollama derives its tool-call parser from that branch.
_SMOLLM3_TEMPLATE = """\
<|im_start|>system
## Metadata

Knowledge Cutoff Date: June 2025
Reasoning Mode: /no_think

## Custom Instructions

{{ if .System }}{{ .System }}
{{- else }}You are a helpful AI assistant named SmolLM, trained by Hugging Face.{{ end }}

{{ if .Tools }}### Tools

You may call one or more functions to assist with the user query.
You are provided with function signatures within <tools></tools> XML tags:

<tools>
{{ range .Tools }}{{ json .Function }}
{{ end }}</tools>

For each function call, return a json object with function name and arguments within \
<tool_call></tool_call> XML tags:
<tool_call>
{"name": <function-name>, "arguments": <args-json-object>}
</tool_call>

{{ end }}<|im_end|>
{{ range .Messages }}
{{- if or (eq .Role "user") (eq .Role "tool") }}<|im_start|>user
{{ .Content }}<|im_end|>
{{ else if eq .Role "assistant" }}<|im_start|>assistant
<think>

</think>
{{ .Content }}{{ if .ToolCalls }}{{ range .ToolCalls }}<tool_call>
{"name": "{{ .Function.Name }}", "arguments": {{ .Function.Arguments }}}
</tool_call>{{ end }}{{ end }}<|im_end|>
{{ end }}
{{- end }}<|im_start|>assistant
<think>

</think>
"""

_CHATML_TEMPLATE = """\
{{- range .Messages }}<|im_start|>{{ .Role }}
{{ .Content }}<|im_end|>
{{ end }}<|im_start|>assistant
"""

_STOP_TOKENS = ["<|im_start|>", "<|im_end|>"]
_COMMON_FILES = ("config.json", "tokenizer.json")
_SINGLE_SHARD_FILES = (*_COMMON_FILES, "model.safetensors")


@dataclass(frozen=True, slots=True)
class Recipe:
    """How to import a Hugging Face repository, whose name the model keeps in Ollama."""

    repository: str
    files: tuple[str, ...]
    matrix_type: str
    """The type in which `converter` writes the weights."""
    parameters: dict[str, Any] = field(default_factory=dict)
    """Ollama's default options for the model. Sampling values are the model card's."""
    template: str | None = None
    server_quantization: str | None = None
    """A smaller type than `converter` can write, used instead if Ollama can quantize."""
    prefers_constrained_tools: bool = False
    """The model chooses tools better through constrained output than by native tool calling."""
    can_select_tools: bool = True
    """False for a model that calls any tool that it is shown, whatever the message says."""


RECIPES = (
    Recipe(
        SMOLLM3,
        (*_COMMON_FILES, "model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"),
        "Q8_0",
        # The model card sets no repetition penalty, and Ollama's default is 1.1.
        {"temperature": 0.6, "top_p": 0.95, "repeat_penalty": 1.0, "stop": _STOP_TOKENS},
        _SMOLLM3_TEMPLATE,
        server_quantization="q4_K_M",
        prefers_constrained_tools=True,
    ),
    *(
        Recipe(
            repository,
            _SINGLE_SHARD_FILES,
            "Q8_0",
            {"temperature": 0.2, "top_p": 0.9, "stop": _STOP_TOKENS},
            _CHATML_TEMPLATE,
            can_select_tools=repository == SMOLLM2,
        )
        for repository in (SMOLLM2, "HuggingFaceTB/SmolLM2-135M-Instruct")
    ),
    Recipe(MINILM, _SINGLE_SHARD_FILES, "F16"),
)


def find_recipe(model_name: str) -> Recipe | None:
    name = normalize_model_name(model_name)
    return next((each for each in RECIPES if normalize_model_name(each.repository) == name), None)
