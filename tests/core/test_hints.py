import sys

import pytest

from skillhost import Resolver
from support.skills import write_skill

SOURCE = '''
from typing import TYPE_CHECKING

from skillhost import tool
{imports}

if TYPE_CHECKING:
    from shop import Invoice, Shop

    from skillhost import ToolContext


@tool
def bill(context: {hint}, amount: int) -> Invoice:
    """Bills."""
    return f"{{context.deps}} bills {{amount + 1}}"
'''


@pytest.mark.skipif(sys.version_info < (3, 14), reason="before 3.14, an unquoted hint is evaluated at once")
@pytest.mark.parametrize("imports", ["", "from skillhost import ToolContext"])
@pytest.mark.parametrize("hint", ["ToolContext", "ToolContext[Shop]", "ToolContext[Shop] | None"])
def test_an_unquoted_hint_may_name_what_only_type_checkers_import(tmp_path, imports, hint):
    write_skill(tmp_path, "billing", files={"tools/t.py": SOURCE.format(imports=imports, hint=hint)})
    session = Resolver(tmp_path, scopes=()).session(preload=["billing"], deps="Ann")
    assert session.call("bill", {"amount": "2"}).text == "Ann bills 3"
