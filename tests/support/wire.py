"""Each provider's side of the wire: what its model writes, and what its API refuses. It uses nothing of skillhost.

All of it works on plain JSON. A request is a `Request`, and a call is a pair of name and arguments. Each provider is as
strict as the strictest server that speaks its API: Mistral's templates, a model that takes only text, Gemini 2.5.
"""

import base64
import hashlib
import itertools
import json
import re
import struct
from typing import NamedTuple


class Request(NamedTuple):
    system: str
    tools: list
    messages: list


class Refused(AssertionError):
    """The provider would answer 400."""


def require(condition, message):
    if not condition:
        raise Refused(message)


def digest(*values):
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=bytes.hex).encode()).hexdigest()[:16]


def is_base64(text):
    return bool(re.fullmatch(r"[\w+/-]+={0,2}", text))


def check_schema(node):
    """Of JSON Schema 2020-12, what providers are known to refuse."""
    if isinstance(node, dict):
        require(not isinstance(node.get("items"), list), "items must be one schema")
        require(node.get("type") != "array" or "items" in node, "an array needs items")
    for child in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        check_schema(child)


def check_image(data, longest_side):
    if data.startswith(b"\x89PNG"):
        require(data[12:16] == b"IHDR", "could not process the image")
        require(max(struct.unpack(">II", data[16:24])) <= longest_side, "the image's dimensions exceed the limit")


class Provider:
    system_in_history = False
    takes_media = False
    """Whether the model can see. Where every model of a provider can, it is not asked."""
    wants_alternation = True
    """A test turns it off where the host itself breaks the order, as the provider's own API allows."""

    def __init__(self):
        self._numbers = itertools.count(1)

    def new_id(self, prefix):
        """Mistral's templates take only nine letters and digits."""
        return f"{prefix[:2]}{next(self._numbers):07}"

    def opening(self, system):
        return [{"role": "system", "content": system}] if self.system_in_history else []

    def user(self, text):
        return {"role": "user", "content": text}

    def compaction(self):
        """The provider's own compaction, as it is appended to the history."""
        return []

    def visible(self, messages):
        return messages

    def without_thinking(self, messages):
        return messages

    def check(self, request):
        names = self.tool_names(request.tools)
        require(len(set(names)) == len(names), f"tool names must be unique: {names}")
        require(all(re.fullmatch(r"[A-Za-z_][\w-]{0,63}", name, re.ASCII) for name in names), f"bad name in {names}")
        require(request.messages, "there must be a message")
        check_schema(request.tools)
        self.check_history(request)
        if self.wants_alternation:
            self.check_turns(request.messages)

    def check_turns(self, messages):
        """Calls and results aside, the user and the model take turns, and the user begins."""
        visible = self.visible(messages)
        turns = "".join(self.turns(visible))
        # After its own compaction, a provider lets either side go on.
        pattern = (
            r"(uc*a)*(uc*)?" if visible is messages or not self.is_compaction(visible[0]) else r"c*a?(uc*a)*(uc*)?"
        )
        require(re.fullmatch(pattern, turns), f"conversation roles must alternate: {turns}")

    def is_compaction(self, message):
        return False

    def turns(self, messages):
        """A letter for each turn: u for the user's, c for a reply with calls, and a for an answer."""
        raise NotImplementedError


class OpenAIChat(Provider):
    system_in_history = True

    def tool_names(self, tools):
        return [tool["function"]["name"] for tool in tools]

    def reply(self, request, text, calls=()):
        made = [
            {"id": self.new_id("call"), "type": "function", "function": {"name": name, "arguments": json.dumps(given)}}
            for name, given in calls
        ]
        return [{"role": "assistant", "content": text} | ({"tool_calls": made} if made else {})]

    def turns(self, messages):
        for message in messages:
            if message["role"] in ("user", "assistant"):
                yield "c" if message.get("tool_calls") else message["role"][0]

    def check_history(self, request):
        unanswered, seen = [], []
        roles = [message["role"] for message in request.messages]
        require("system" not in roles[1:] or not self.wants_alternation, "a system message must be at the beginning")
        for message in request.messages:
            require(message["role"] in ("system", "developer", "user", "assistant", "tool"), "unknown role")
            if message["role"] == "tool":
                require(message["tool_call_id"] in unanswered, "a tool message must answer a call just before it")
                require(isinstance(message["content"], str), "a tool message takes only text")
                unanswered.remove(message["tool_call_id"])
                continue
            require(not unanswered, f"tool calls lack their tool messages: {unanswered}")
            require(message.get("tool_calls") != [], "tool_calls must not be empty")
            require(message.get("content") is not None or message.get("tool_calls"), "content is required")
            for part in message["content"] if isinstance(message.get("content"), list) else ():
                require(part["type"] in ("text", "image_url", "file") and part[part["type"]], "bad content part")
                require(part["type"] == "text" or self.takes_media, "this model takes only text")
            unanswered = [call["id"] for call in message.get("tool_calls") or ()]
            seen += unanswered
        require(not unanswered, f"tool calls lack their tool messages: {unanswered}")
        require(len(set(seen)) == len(seen), "a call stands twice")


class OpenAIResponses(Provider):
    system_in_history = True

    def __init__(self):
        super().__init__()
        self._reasoning_of, self._item_after = {}, {}

    def tool_names(self, tools):
        require(all(tool["type"] == "function" and "strict" in tool for tool in tools), "bad tool")
        return [tool["name"] for tool in tools]

    def reply(self, request, text, calls=()):
        content = [{"type": "output_text", "text": text, "annotations": []}]
        said = {"type": "message", "role": "assistant", "status": "completed", "content": content}
        items = [said | {"id": self.new_id("msg")}] if text else []
        for name, given in calls:
            call = {"type": "function_call", "name": name, "arguments": json.dumps(given)}
            items.append(call | {"id": self.new_id("fc"), "call_id": self.new_id("call")})
        id = self.new_id("rs")
        self._item_after[id] = items[0]["id"]
        self._reasoning_of |= {item["id"]: id for item in items}
        thought = {"summary": [], "content": [{"type": "reasoning_text", "text": "Thinking."}]}
        return [{"type": "reasoning", "id": id, "encrypted_content": digest(id), **thought}, *items]

    def compaction(self):
        return [{"type": "compaction", "id": self.new_id("cmp"), "encrypted_content": "opaque"}]

    def visible(self, messages):
        return messages[max((i for i, item in enumerate(messages) if item.get("type") == "compaction"), default=0) :]

    def is_compaction(self, message):
        return message.get("type") == "compaction"

    def turns(self, messages):
        def speaker(item):
            is_models = item.get("role") == "assistant" or item.get("type") in ("function_call", "reasoning")
            return "model" if is_models else item.get("role")

        for who, run in itertools.groupby(messages, speaker):
            if who == "model":
                yield "c" if any(item.get("type") == "function_call" for item in run) else "a"
            elif who == "user":
                yield "u" * len(list(run))

    def check_history(self, request):
        ids, unanswered = set(), set()
        for item, following in itertools.pairwise([*request.messages, {}]):
            kind = item.get("type", "message")
            require("parsed_arguments" not in item, "Unknown parameter: parsed_arguments")
            require("type" in item or item["role"] != "assistant", "cannot determine the type of an item")
            if "id" in item:
                require(item["id"] and item["id"] not in ids, f"duplicate or empty id {item['id']}")
                ids.add(item["id"])
            if reasoning := self._reasoning_of.get(item.get("id")):
                require(reasoning in ids, f"{item['id']} was provided without its required reasoning item")
            if kind == "reasoning":
                require(item["encrypted_content"] == digest(item["id"]), "the encrypted content cannot be verified")
                require(following.get("id") == self._item_after[item["id"]], "reasoning lacks its following item")
            elif kind == "function_call":
                require(item["call_id"] not in unanswered, "a call stands twice")
                unanswered.add(item["call_id"])
            elif kind == "function_call_output":
                require(item["call_id"] in unanswered, f"no tool call found for the output {item['call_id']}")
                unanswered.remove(item["call_id"])
                for part in item["output"] if isinstance(item["output"], list) else ():
                    require(part["type"] in ("input_text", "input_image", "input_file"), "bad output part")
                    require(part["type"] == "input_text" or self.takes_media, "this model takes only text")
        require(not unanswered, f"no tool output found for {unanswered}")


class Anthropic(Provider):
    """A thinking block is signed over the system prompt, the tools, the messages and the thinking before it."""

    def tool_names(self, tools):
        require(all(tool["input_schema"]["type"] == "object" for tool in tools), "input_schema must be an object")
        return [tool["name"] for tool in tools]

    def reply(self, request, text, calls=()):
        previous = [block["signature"] for _, block in self._thinking(request.messages)]
        signature = f"{self._prefix(request, len(request.messages))}.{digest(previous[-1:])}.{self.new_id('sig')}"
        blocks = [{"type": "thinking", "thinking": "", "signature": signature}]
        blocks += [{"type": "text", "text": text}] if text else []
        blocks += [{"type": "tool_use", "id": self.new_id("toolu"), "name": n, "input": given} for n, given in calls]
        return [{"role": "assistant", "content": blocks}]

    def compaction(self):
        return [{"role": "assistant", "content": [{"type": "compaction", "content": self.new_id("summary")}]}]

    def visible(self, messages):
        return messages[max((i for i, m in enumerate(messages) if self._blocks(m, "compaction")), default=0) :]

    def without_thinking(self, messages):
        return [m | {"content": [b for b in self._blocks(m) if b["type"] != "thinking"]} for m in messages]

    def is_compaction(self, message):
        return bool(self._blocks(message, "compaction"))

    def turns(self, messages):
        for message in messages:
            if message["role"] == "assistant" and not self.is_compaction(message):
                yield "c" if self._blocks(message, "tool_use") else "a"
            elif message["role"] == "user" and self._blocks(message) != self._blocks(message, "tool_result"):
                yield "u"

    def check_history(self, request):
        messages = request.messages
        images = []
        roles = [message["role"] for message in messages]
        require(roles[0] == "user" or self._blocks(messages[0], "compaction"), "the first message must be the user's")
        unanswered, seen = [], []
        for index, message in enumerate(messages):
            blocks = self._blocks(message)
            require(blocks and all(b["text"].strip() for b in self._blocks(message, "text")), "empty content")
            if roles[index] == "system":
                require(roles[index - 1] == "user", "a system message must follow the user's")
                require(roles[index + 1 : index + 2] in ([], ["assistant"]), "a system message must precede a reply")
            if any(block.get("signature") for block in self._blocks(message, "compaction")):
                require(index == 0, "a signed compaction block must come first")
            results = self._blocks(message, "tool_result")
            require(sorted(b["tool_use_id"] for b in results) == sorted(unanswered), f"messages.{index}: unpaired")
            require(blocks[: len(results)] == results, "tool results must come first")
            for part in (p for b in results if isinstance(b["content"], list) for p in b["content"]):
                require(part["text"] if part["type"] == "text" else is_base64(part["source"]["data"]), "bad block")
                images += [base64.b64decode(part["source"]["data"])] if part["type"] == "image" else []
            require(not any("parsed_output" in block for block in blocks), "Extra inputs are not permitted")
            unanswered = [block["id"] for block in self._blocks(message, "tool_use")]
            seen += unanswered
        require(not unanswered, "tool_use ids were found without tool_result blocks")
        require(len(set(seen)) == len(seen), "tool_use ids must be unique")
        for image in images:
            check_image(image, 2000 if len(images) > 20 else 8000)
        previous = None
        for index, block in self._thinking(messages):
            prefix, before, _ = block["signature"].split(".")
            require(prefix == self._prefix(request, index), f"messages.{index}: thinking is bound to another prefix")
            require(previous is None or before == digest([previous]), "thinking was dropped from the middle")
            previous = block["signature"]

    def _prefix(self, request, end):
        return digest(request.system, request.tools, self.without_thinking(request.messages[:end]))

    def _thinking(self, messages):
        return [(index, block) for index, message in enumerate(messages) for block in self._blocks(message, "thinking")]

    def _blocks(self, message, kind=None):
        content = message["content"]
        blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
        return [block for block in blocks if kind in (None, block["type"])]


class Gemini(Provider):
    """In the SDK's snake_case. A reply with text and calls comes in chunks, as a streamed one does."""

    def __init__(self):
        super().__init__()
        self._signatures = {"skip_thought_signature_validator"}

    def tool_names(self, tools):
        return [declaration["name"] for tool in tools for declaration in tool["function_declarations"]]

    def user(self, text):
        return {"role": "user", "parts": [{"text": text}]}

    def reply(self, request, text, calls=()):
        parts = [{"function_call": {"name": name, "args": given}} for name, given in calls]
        if parts:
            parts[0]["thought_signature"] = base64.urlsafe_b64encode(self.new_id("sig").encode()).decode()
            self._signatures.add(parts[0]["thought_signature"])
        chunks = [[{"text": text}], *([part] for part in parts)] if text else [parts]
        return [{"role": "model", "parts": chunk} for chunk in chunks]

    def turns(self, messages):
        for role, run in itertools.groupby(messages, lambda message: message["role"]):
            turn = [message["parts"] for message in run]
            if role == "model":
                yield "c" if any("function_call" in part for parts in turn for part in parts) else "a"
            else:
                yield from ("u" for parts in turn if not any("function_response" in part for part in parts))

    def check_history(self, request):
        require(all(m["role"] in ("user", "model") and m["parts"] for m in request.messages), "bad role, or no parts")
        require(request.messages[0]["role"] == "user", "the first turn must be the user's")
        unanswered = []
        for role, run in itertools.groupby(request.messages, lambda message: message["role"]):
            turn = [message["parts"] for message in run]
            if role == "model":
                calls = [part for parts in turn for part in parts if "function_call" in part]
                require(not calls or calls[0].get("thought_signature") in self._signatures, "no thought_signature")
                unanswered = [part["function_call"]["name"] for part in calls]
                continue
            for parts in turn:
                responses = [part["function_response"] for part in parts if "function_response" in part]
                require([r["name"] for r in responses] == unanswered, "responses must equal the calls before them")
                require(all(isinstance(r["response"], dict) for r in responses), "response must be an object")
                require(len(responses) in (0, len(parts)), "the number of response parts must equal that of the calls")
                require(not any("parts" in r for r in responses), "multimodal function responses are not supported")
                for blob in (part["inline_data"] for part in parts if "inline_data" in part):
                    require(blob["mime_type"] != "image/gif" and is_base64(blob["data"]), "bad media")
                unanswered = []
        require(not unanswered, "function calls lack their responses")


class Bedrock(Provider):
    """The Converse API, with bytes as boto3 has them. Reasoning is signed over the tools and the messages before it."""

    def tool_names(self, tools):
        require(all(tool["toolSpec"]["inputSchema"]["json"]["type"] == "object" for tool in tools), "bad schema")
        return [tool["toolSpec"]["name"] for tool in tools]

    def user(self, text):
        return {"role": "user", "content": [{"text": text}]}

    def reply(self, request, text, calls=()):
        reasoning = {"text": "Thinking.", "signature": self._prefix(request, len(request.messages))}
        blocks = [{"reasoningContent": {"reasoningText": reasoning}}]
        blocks += [{"text": text}] if text else []
        blocks += [{"toolUse": {"toolUseId": self.new_id("use"), "name": n, "input": given}} for n, given in calls]
        return [{"role": "assistant", "content": blocks}]

    def without_thinking(self, messages):
        return [m | {"content": [b for b in m["content"] if "reasoningContent" not in b]} for m in messages]

    def turns(self, messages):
        for message in messages:
            if not self._blocks(message, "toolResult"):
                yield "c" if self._blocks(message, "toolUse") else message["role"][0]

    def check_history(self, request):
        unanswered = []
        media = []
        for index, message in enumerate(request.messages):
            require(message["role"] in ("user", "assistant"), "unknown role")
            require(isinstance(message["content"], list) and message["content"], "the content field is empty")
            require(all(len(block) == 1 for block in message["content"]), "a block has exactly one key")
            results = self._blocks(message, "toolResult")
            require(len(results) in (0, len(message["content"])), "text and tool results cannot be in the same turn")
            require(sorted(r["toolUseId"] for r in results) == sorted(unanswered), f"messages.{index}: unpaired")
            for holder in (message, *results):
                require(all(text.strip() for text in self._blocks(holder, "text")), "a text field is blank")
                media += self._blocks(holder, "image") + self._blocks(holder, "document")
            for reasoning in self._blocks(message, "reasoningContent"):
                is_valid = reasoning["reasoningText"]["signature"] == self._prefix(request, index)
                require(is_valid, f"messages.{index}: reasoning is bound to another prefix")
            unanswered = [use["toolUseId"] for use in self._blocks(message, "toolUse")]
        require(not unanswered, "toolUse blocks lack their results")
        require(self.takes_media or not media, "this model takes only text")
        names = [document["name"] for document in media if "name" in document]
        require(len(set(names)) == len(names) <= 5 and len(media) - len(names) <= 20, "too many, or named alike")
        require(all(re.fullmatch(r"[A-Za-z0-9 ()\[\]-]+", name) for name in names), "bad document name")
        for item in media:
            check_image(item["source"]["bytes"], 8000)

    def _prefix(self, request, end):
        return digest(request.tools, self.without_thinking(request.messages[:end]))

    def _blocks(self, message, kind):
        return [block[kind] for block in message["content"] if kind in block]


PROVIDERS = {
    "openai-chat": OpenAIChat,
    "openai-responses": OpenAIResponses,
    "anthropic": Anthropic,
    "gemini": Gemini,
    "bedrock": Bedrock,
}
