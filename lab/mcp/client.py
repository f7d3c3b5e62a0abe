"""Calls an MCP server through the official Python SDK, and prints what it answered as JSON.

Usage: client.py MODE CALLS COMMAND... MODE is `auto` or `legacy`, and CALLS is a JSON list of [tool, arguments].
"""

import asyncio
import json
import os
import sys
from typing import Any

from mcp import Client, StdioServerParameters


async def main(mode: str, calls: str, command: str, *arguments: str) -> None:
    unreadable: list[str] = []

    async def note(message: Any) -> None:
        if isinstance(message, Exception):
            unreadable.append(str(message))

    server = StdioServerParameters(command=command, args=list(arguments), env=dict(os.environ))
    async with Client(server, mode=mode, message_handler=note, read_timeout_seconds=120) as client:
        listed = await client.list_tools()
        results = await asyncio.gather(*(client.call_tool(name, given) for name, given in json.loads(calls)))
    tools, answers = ([it.model_dump(mode="json", by_alias=True) for it in part] for part in (listed.tools, results))
    print(json.dumps({"tools": tools, "results": answers, "unreadable": unreadable}))


asyncio.run(main(*sys.argv[1:]))
