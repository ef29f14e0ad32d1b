"""Somebody else's MCP server, with one tool that prints many lines."""

import json
import sys

TOOL = {"name": "emit", "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": True}}


def registration():
    return {"command": sys.executable, "args": ["-I", "-S", __file__]}


def _answer(method, params):
    if method == "initialize":
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "other", "version": "1"}}
        return {"result": {"protocolVersion": params["protocolVersion"], **about}}
    if method == "tools/list":
        return {"result": {"tools": [TOOL]}}
    if method == "tools/call":
        text = "\n".join(f"step {number} ok" for number in range(params["arguments"]["lines"]))
        typed = {"structuredContent": {"result": text}} if params["arguments"].get("typed") else {}
        return {"result": {"content": [{"type": "text", "text": text}], **typed}}
    return {"error": {"code": -32601, "message": "no such method"}}


if __name__ == "__main__":
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            reply = _answer(request["method"], request.get("params"))
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
