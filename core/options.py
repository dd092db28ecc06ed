"""The options of a chat, which are also the graph's runtime context."""

from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from memorist.core.errors import InvalidInput
from memorist.core.limits import MAX_SCHEMA_NESTING, exceeds_depth

RecallMode = Literal["hybrid", "summary", "messages", "off"]


class Options(BaseModel):
    """Chat options, stored as JSON with each conversation so that any process can run upkeep."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    full_session_memory: bool = Field(
        default=True, description="Send the window. False sends only the current message."
    )
    summary_memory: bool = Field(default=True, description="Keep and use summaries.")
    user_analysis_memory: bool = Field(
        default=True, description="Keep and use facts and the profile."
    )
    user_profile_schema: dict[str, Any] | None = Field(
        default=None, description="The profile's JSON schema. In Python, a Pydantic model."
    )
    dynamic_user_profile: bool = Field(
        default=False, description="The model names 2-5 traits itself. Wins over a schema."
    )
    user_memory_mode: Literal["update", "replace"] = Field(
        default="update", description="Merge into the profile, or replace it."
    )
    num_last_messages: int | None = Field(
        default=None, ge=0, description="Send at most this many request-reply pairs."
    )
    feed_tool_call_results: bool = Field(
        default=False, description="Keep earlier turns' tool traffic in the window."
    )
    recall: RecallMode = Field(
        default="hybrid",
        description="hybrid: the full ranking. summary: the best summary. "
        "messages: the nearest three exchanges. off: nothing.",
    )
    incognito: bool = Field(default=False, description="Recall, but store nothing.")
    upkeep: Literal["background", "inline"] = Field(
        default="background", description="Summarize in the background, or within the run."
    )

    @field_validator("user_profile_schema", mode="before")
    @classmethod
    def _convert_to_json_schema(cls, schema: Any) -> Any:
        is_model = isinstance(schema, type) and issubclass(schema, BaseModel)
        schema = schema.model_json_schema() if is_model else schema
        if exceeds_depth(schema, MAX_SCHEMA_NESTING):
            raise ValueError(f"it is nested more than {MAX_SCHEMA_NESTING} levels deep; flatten it")
        return schema

    @classmethod
    def from_arguments(cls, **options: Any) -> Self:
        """Validate `options`, and raise InvalidInput for the first invalid one."""
        try:
            return cls(**options)
        except ValidationError as error:
            first_error = error.errors()[0]
            raise InvalidInput(
                f"The option {first_error['loc'][0]} is not valid: {first_error['msg']}."
            ) from None
