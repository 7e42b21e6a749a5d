"""A host's loop around a session, with a scripted model and the provider's checks on every request."""

import json

from support.wire import PROVIDERS, Request


def load(name):
    return "load_skill", {"name": name}


def drop_all(older):
    return []


class Conversation:
    def __init__(self, resolver, format, **options):
        self.resolver, self.format, self.options = resolver, format, options
        self.provider = PROVIDERS[format]()
        self.provider.takes_media = bool(options.get("media"))
        self.session = resolver.session(format=format, **options)
        self.system = self.session.instructions()
        self.messages = self.provider.opening(self.system)

    def say(self, text):
        self.messages = [*self.messages, self.provider.user(text)]

    def interrupt(self, text):
        """The user speaks out of turn, which only the providers' own APIs allow."""
        self.provider.wants_alternation = False
        self.say(text)

    def request(self):
        """Prepare the history, and return a request that the provider accepts."""
        self.messages = self.session.prepare(self.messages)
        request = Request(self.session.instructions(), self.session.tools(), self.messages)
        self.provider.check(request)
        return request

    def reply(self, *calls, text=None):
        """The model's next reply, whose calls are left unanswered."""
        reply = self.provider.reply(self.request(), text or (None if calls else "Done."), calls)
        self.messages = [*self.messages, *reply]
        return reply if self.format in ("openai-responses", "gemini") else reply[0]

    def respond(self, reply):
        """The host's own tools return their argument `text`."""
        results = self.session.respond(reply, fallback=lambda name, arguments: arguments.get("text", ""))
        self.messages = [*self.messages, *results]
        return json.dumps(self.session.dump(results))

    def round(self, *calls, text=None):
        return self.respond(self.reply(*calls, text=text))

    def turn(self, text, *calls):
        """A request, one round of calls if there are any, and the model's answer."""
        self.say(text)
        if calls:
            self.round(*calls)
        self.round()

    def compact(self, compactor=drop_all):
        self.messages = self.session.compact(self.messages, compactor)

    def resume(self, resolver=None):
        self.resolver = resolver or self.resolver
        self.session = self.resolver.session(state=json.dumps(self.session.state()), **self.options)

    def count(self, text):
        """How often the model would see this text."""
        visible = [message for message in self.provider.visible(self.messages) if message.get("content") != self.system]
        return json.dumps([self.system, self.session.dump(visible)]).count(json.dumps(text)[1:-1])

    def offered(self):
        return self.provider.tool_names(self.session.tools())
