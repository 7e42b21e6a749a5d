"""The service's 200 tenants, and what each asks of it. Every answer is checked.

180 are good. The other 20 are their neighbours, five of each kind:

    hanging     its backend never answers, neither to the sync tool nor to the async one
    slow        a source of its own takes a second to list, and it is refreshed while the tenant uses it
    huge        its backend answers with 6 MB, as text and as rows, and the model reads on
    oversized   it puts 80,000 stacked accents in each text that a model or a client can send
"""

import itertools
import json
import os
import re
from concurrent.futures import ThreadPoolExecutor

from support.conversation import load
from support.skills import write_skill

KINDS = ("hanging", "slow", "huge", "oversized")
GOOD = [f"good-{number}" for number in range(180)]
NEIGHBOURS = [f"{kind}-{number}" for number in range(5) for kind in KINDS]
ALL = [*GOOD, *NEIGHBOURS]

ACCENTS = "a" + "\u0301\u0316" * 40_000
"""Of two classes in turn, which normalisation has to sort."""

_TOOLS = '''
from skillhost import ToolContext, tool

@tool
def find_order(order: str, context: ToolContext):
    """Look an order up."""
    return context.deps.fetch()

@tool
async def list_orders(customer: str, context: ToolContext):
    """List a customer's orders."""
    return await context.deps.afetch()
'''
_FIND = ("find_order", {"order": "A-1001"})
_LIST = ("list_orders", {"customer": "Zoë"})
_OVERSIZED_STEPS = [
    {"user": ACCENTS, "calls": [load("orders")]},
    {"calls": [("search_skills", {"query": ACCENTS})]},
    {"calls": [load(ACCENTS)]},
    {"calls": [(ACCENTS, {})]},
    {"calls": [("load_skill", {"name": "house", "resource": ACCENTS})]},
    {"calls": [("load_skill", {"name": "house", "arguments": ACCENTS})]},
    {"calls": [("load_skill", {"name": "house", ACCENTS: "x"})]},
    {"calls": [load("orders"), ("find_order", {"order": ACCENTS})]},
    {"calls": [load("orders"), ("find_order", {ACCENTS: "x"})]},
    {"command": [ACCENTS, ""], "calls": []},
    {"command": ["house", ACCENTS], "user": "Go on.", "calls": [load("orders")]},
]


def kind_of(tenant):
    kind, _, _ = tenant.partition("-")
    return kind


def secret_of(tenant):
    return f"secret{ALL.index(tenant):03}"


def write_shared_skill(folder, edition=0):
    description = "Finds a customer's parcel or invoice in the shop's backend."
    body = f"The rules of orders, edition {edition}."
    write_skill(folder / "shared", "orders", description, body, files={"tools/orders.py": _TOOLS})


class Tenant:
    """One tenant's client. `steps()` never ends, and each of its items makes a request when it is called."""

    def __init__(self, server, name):
        self._server = server
        self.name = name
        self._secret = secret_of(name)
        self._conversation = None

    def steps(self):
        conversation = getattr(self, f"_{kind_of(self.name)}")
        while True:
            self._conversation = os.urandom(8).hex()
            yield from conversation()

    def _good(self):
        request = f"Where is the parcel and invoice of our customer {self._conversation}?"
        yield lambda: self._expect({"user": request, "calls": [("search_skills", {"query": request})]}, "Best first")
        yield lambda: self._expect({"calls": [load("orders"), load("house")]}, "rules of orders", self._secret)
        yield lambda: self._expect({"calls": [_FIND, _LIST]}, f"Order of {self._secret}", self._secret)
        words = ("load_skill", {"name": "house", "resource": "words.md"})
        yield lambda: self._expect({"calls": [words], "last": True}, f"The words of {self._secret}")

    def _hanging(self):
        step = {"calls": [load("orders"), *[_FIND, _LIST] * 4], "last": True}
        yield lambda: self._expect(step, "rules of orders", *["outcome is unknown|has not run", "is unknown"] * 4)

    def _slow(self):
        def use_during_refresh():
            with ThreadPoolExecutor(1) as pool:
                refresh = pool.submit(self._post, "refresh", {})
                self._expect({"user": "Any news?", "calls": [load("news")], "last": True}, "It is")
                assert "news" in refresh.result()

        yield use_during_refresh

    def _huge(self):
        def fetch_and_read_on(call):
            _, result = self._expect({"calls": [load("orders"), call]}, "orders", "characters are left out here")
            assert len(result) <= 100_000
            rest = ("load_skill", {"name": "results", "resource": re.search(r"result:\w+", result)[0]})
            self._expect({"calls": [rest], "last": True}, r"\[Page 1 of 1\d\d")

        yield lambda: fetch_and_read_on(_FIND)
        yield lambda: fetch_and_read_on(_LIST)

    def _oversized(self):
        def send(step):
            results = self._post("step", {"conversation": self._conversation, "last": True, **step})["results"]
            assert results and all(len(result) < 5_000 for result in results), "it was echoed"

        requests = [lambda step=step: send(step) for step in _OVERSIZED_STEPS]
        requests.append(lambda: self._post("search", {"query": ACCENTS}))
        start = ALL.index(self.name) // len(KINDS) * 5 % len(requests)  # so that a short run sends them all
        yield from itertools.chain(requests[start:], requests[:start])

    def _expect(self, step, *patterns):
        results = self._post("step", {"conversation": self._conversation, **step})["results"]
        for pattern, result in zip(patterns, results, strict=True):
            assert re.search(pattern, result), (self.name, pattern, result[:500])
        return results

    def _post(self, job, body):
        text = self._server.post(f"/{self.name}/{job}", body)
        assert set(re.findall(r"secret\d{3}", text)) <= {self._secret}, f"{self.name} has read another's secret"
        return json.loads(text)
