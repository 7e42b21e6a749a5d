"""A library that is edited while it is in use, and the tenants who use it."""

import itertools
import os
import shutil

from skillhost import Resolver, Skill
from support.skills import skill_text, write_files, write_skill

SHARED = ("billing", "shipping", "reports")
TENANTS = ("ann", "bob", "cat")

_TOOLS = '''
import asyncio
from skillhost import ToolContext, tool
from helper import SIGNATURE

BALLAST = bytearray(50_000)  # so that a module which stays behind shows in the memory

@tool
def {name}_sync(context: ToolContext):
    """Sign for the caller."""
    return f"{{SIGNATURE}} for {{context.deps}}"

@tool
async def {name}_async(context: ToolContext):
    """Sign for the caller, after some waiting."""
    await asyncio.to_thread(int)
    return f"{{SIGNATURE}} for {{context.deps}}"
'''
_SCRIPT = """
import pathlib, sys
print(pathlib.Path(__file__).with_name("signature.txt").read_text(), "for", sys.argv[1])
"""


def files_of(name, signature):
    return {
        "tools/signing.py": _TOOLS.format(name=name),
        "tools/helper.py": f"SIGNATURE = {signature!r}",
        "scripts/sign.py": _SCRIPT,
        "scripts/signature.txt": signature,
        "references/notes.md": f"Notes by {signature}",
    }


class World:
    def __init__(self, root):
        self._skills, self._drafts, self._editions = root / "skills", root / "drafts", itertools.count(1)
        for name in SHARED:
            write_skill(self._skills, name, body=f"The rules of {name}, edition 0.", files=files_of(name, f"{name}-0"))
        for number in range(30):
            write_skill(self._skills, f"filler-{number}")
        self.resolver = Resolver(self._skills, scopes=(), trust=lambda skill: True)
        self.views = {tenant: self.new_view(tenant) for tenant in TENANTS}
        self.seasonal = "filler-0"

    def new_view(self, tenant):
        """Each tenant's own skill has the same name, files and tools, and differs only in its secret."""
        secret = f"house-secret-{tenant}"
        text = skill_text("house", f"Our ways, codeword {tenant}word.", f"The rules of house, {secret}.")
        return self.resolver.view(add=[Skill.from_text(text, files=files_of("house", secret))])

    def edit(self, random):
        edition, name = next(self._editions), random.choice(SHARED)
        match random.randrange(4):
            case 0:
                self._save(name, {"SKILL.md": skill_text(name, body=f"The rules of {name}, edition {edition}.")})
            case 1:
                self._save(name, files_of(name, f"{name}-{edition}"))
            case 2:  # under a name that never comes back, so that whatever is kept by name grows
                old, new = self.seasonal, f"season{edition}"
                write_skill(self._drafts, new, files=files_of(new, new)).rename(self._skills / new)
                self.seasonal = new
                shutil.rmtree(self._skills / old)
            case 3:
                tenant = random.choice(TENANTS)
                self.views[tenant] = self.new_view(tenant)

    def _save(self, name, files):
        write_files(self._drafts, files)
        for path in files:
            os.replace(self._drafts / path, self._skills / name / path)
