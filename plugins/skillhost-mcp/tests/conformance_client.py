"""The client that the conformance scenarios start: an agent's steps over an `mcp+http://` source."""

import os
import sys

from skillhost import Resolver

with Resolver(f"mcp+{sys.argv[1]}", scopes=()) as resolver:
    session = resolver.session()
    assert "pdf-processing" in session.instructions()
    assert resolver.diagnostics == []
    if "verify" in os.environ["MCP_CONFORMANCE_SCENARIO"]:
        # Both are tried whatever happens, so that it is the source that holds the second back.
        loaded = session.call("load_skill", {"name": "pdf-processing"})
        read = session.call("load_skill", {"name": "pdf-processing", "resource": "references/FORMS.md"})
        assert loaded.is_error and read.is_error
