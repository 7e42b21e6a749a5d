"""One loopback server that speaks for every API, and answers 400 to what the provider would refuse."""

import base64
import contextlib
import json
import os
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support.wire import PROVIDERS, Refused, Request, require

_PATHS = {
    "/chat/completions": "openai-chat",
    "/responses": "openai-responses",
    "/messages": "anthropic",
    ":generateContent": "gemini",
    "/converse": "bedrock",
}
_USERS_OWN = ("args", "response", "parameters_json_schema")
_AWS = {
    "AWS_ACCESS_KEY_ID": "stand-in",
    "AWS_SECRET_ACCESS_KEY": "stand-in",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "AWS_EC2_METADATA_DISABLED": "true",
}


class StandIn(ThreadingHTTPServer):
    """`script` lists the calls of each reply, and the reply after the last is the answer."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.providers = {format: provider() for format, provider in PROVIDERS.items()}
        self.accepted = {format: [] for format in PROVIDERS}
        self.script = []
        self.judge = None
        """A function of the format and the body, which may refuse a request too."""

    def answer(self, format, body):
        provider, request = self.providers[format], _request(format, body)
        require(body.get("toolConfig", body).get("tools") != [], "tools must not be an empty array")
        provider.check(request)
        if self.judge:
            self.judge(format, body)
        calls = next(iter(self.script[len(self.accepted[format]) :]), [])
        self.accepted[format].append(request)
        offered = provider.tool_names(request.tools)
        calls = [_as_offered(offered, *call) for call in calls]
        return _response(format, provider.reply(request, "Working." if calls else "Refunded.", calls), bool(calls))


@contextlib.contextmanager
def serving(monkeypatch):
    """A running stand-in, which each provider's client finds by the environment."""
    for name in list(os.environ):
        if name.startswith(("OPENAI_", "ANTHROPIC_", "GOOGLE_", "GEMINI_", "AWS_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    with StandIn() as server:
        for name in ("OPENAI_BASE_URL", "ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL", "AWS_ENDPOINT_URL"):
            monkeypatch.setenv(name, server.url)
        for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY"):
            monkeypatch.setenv(name, "stand-in")
        for name, value in _AWS.items():
            monkeypatch.setenv(name, value)
        thread = threading.Thread(target=server.serve_forever, args=[0.01])
        thread.start()
        try:
            yield server
        finally:
            server.shutdown()
            thread.join()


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


def _with_bytes(block):
    return {"bytes": base64.b64decode(block["bytes"], validate=True)} if block.keys() == {"bytes"} else block


def _request(format, body):
    if format == "bedrock":
        require(all(block["text"] for block in body.get("system", ())), "a system text is blank")
        messages = json.loads(json.dumps(body["messages"]), object_hook=_with_bytes)
        return Request(body.get("system"), body.get("toolConfig", {}).get("tools", []), messages)
    if format == "gemini":
        body = _snake_case(body)
    system = body.get("system") or body.get("instructions") or body.get("system_instruction")
    return Request(system, body.get("tools", []), body.get("messages") or body.get("input") or body.get("contents"))


def _response(format, reply, has_calls):
    if format == "openai-chat":
        choice = {"index": 0, "message": reply[0], "finish_reason": "tool_calls" if has_calls else "stop"}
        return {"id": "chat", "object": "chat.completion", "created": 0, "model": "stand-in", "choices": [choice]}
    if format == "openai-responses":
        return {"id": "resp", "object": "response", "status": "completed", "output": reply}
    if format == "anthropic":
        return {"id": "msg", "type": "message", "stop_reason": "tool_use" if has_calls else "end_turn", **reply[0]}
    if format == "bedrock":
        return {"output": {"message": reply[0]}, "stopReason": "tool_use" if has_calls else "end_turn"}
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
            answer["message"] = str(refusal)  # where boto3 looks
        data = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *arguments):
        pass
