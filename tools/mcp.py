"""An MCP server's tools, for an `Agent`. langchain-mcp-adapters 0.3 does not import with mcp 2."""

import json
from collections import Counter
from typing import Any

from langchain_core.tools import BaseTool, ToolException
from mcp import Client
from mcp.types import TextContent
from pydantic import InstanceOf

from memorist.tools.names import to_tool_name


async def mcp_tools(client: Client) -> list[BaseTool]:
    """Return the server's tools, which work while `client` is open."""
    page = await client.list_tools()
    tools = list(page.tools)
    while page.next_cursor:
        page = await client.list_tools(cursor=page.next_cursor)
        tools += page.tools
    name_counts = Counter(to_tool_name(tool.name) for tool in tools)
    return [
        _McpTool(
            name=to_tool_name(tool.name, is_ambiguous=name_counts[to_tool_name(tool.name)] > 1),
            description=tool.description or tool.name,
            args_schema={"properties": {}} | tool.input_schema,
            client=client,
            remote_name=tool.name,
        )
        for tool in tools
    ]


class _McpTool(BaseTool):
    """Not a `StructuredTool`, which takes the arguments `config` and `run_manager` for itself."""

    client: InstanceOf[Client]
    remote_name: str

    def _run(self, /, **arguments: Any) -> str:
        raise NotImplementedError("An MCP tool is asynchronous. Use ainvoke.")

    async def _arun(self, /, **arguments: Any) -> str:
        result = await self.client.call_tool(self.remote_name, arguments)
        text = "\n".join(
            part.text if isinstance(part, TextContent) else f"[{part.type} left out]"
            for part in result.content
        )
        if result.is_error:
            raise ToolException(text)
        if not text and result.structured_content is not None:
            return json.dumps(result.structured_content, ensure_ascii=False)
        return text
