"""One loopback server that speaks for all four APIs, and answers 400 to what the provider would refuse."""

import json
import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support.wire import PROVIDERS, Refused, Request

_PATHS = {
    "/chat/completions": "openai-chat",
    "/responses": "openai-responses",
    "/messages": "anthropic",
    ":generateContent": "gemini",
}
_USERS_OWN = ("args", "response", "parameters_json_schema")


class StandIn(ThreadingHTTPServer):
    """`script` lists the calls of each reply, and the reply after the last is the answer."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.providers = {format: provider() for format, provider in PROVIDERS.items()}
        self.accepted = {format: [] for format in PROVIDERS}
        self.script = []

    def answer(self, format, body):
        provider, request = self.providers[format], _request(format, body)
        provider.check(request)
        calls = next(iter(self.script[len(self.accepted[format]) :]), [])
        self.accepted[format].append(request)
        offered = provider.tool_names(request.tools)
        calls = [_as_offered(offered, *call) for call in calls]
        return _response(format, provider.reply(request, "Working." if calls else "Refunded.", calls), bool(calls))


def _as_offered(offered, name, arguments):
    """A skill's tool is written `skill/tool`."""
    skill, _, tool = name.rpartition("/")
    if skill and "call_skill_tool" in offered:
        return "call_skill_tool", {"skill": skill, "tool": tool, "arguments": arguments}
    if tool not in offered:
        raise Refused(f"the script needs {tool}, which is not on offer")
    return tool, arguments


def _snake_case(node):
    if not isinstance(node, dict):
        return list(map(_snake_case, node)) if isinstance(node, list) else node
    renamed = {re.sub("[A-Z]", r"_\g<0>", key).lower(): value for key, value in node.items()}
    return {key: value if key in _USERS_OWN else _snake_case(value) for key, value in renamed.items()}


def _request(format, body):
    if format == "gemini":
        body = _snake_case(body)
    system = body.get("system") or body.get("instructions") or body.get("system_instruction")
    return Request(system, body.get("tools", []), body.get("messages") or body.get("input") or body.get("contents"))


def _response(format, reply, has_calls):
    if format == "openai-chat":
        choice = {"index": 0, "message": reply[0], "finish_reason": "tool_calls" if has_calls else "stop"}
        return {"id": "chat", "object": "chat.completion", "choices": [choice]}
    if format == "openai-responses":
        return {"id": "resp", "object": "response", "status": "completed", "output": reply}
    if format == "anthropic":
        return {"id": "msg", "type": "message", "stop_reason": "tool_use" if has_calls else "end_turn", **reply[0]}
    content = {"role": "model", "parts": [part for chunk in reply for part in chunk["parts"]]}
    return {"candidates": [{"content": content, "finishReason": "STOP"}]}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        format = next(format for ending, format in _PATHS.items() if self.path.endswith(ending))
        try:
            status, answer = 200, self.server.answer(format, body)
        except Refused as refusal:
            status, answer = 400, {"error": {"type": "invalid_request_error", "code": 400, "message": str(refusal)}}
        data = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *arguments):
        pass
