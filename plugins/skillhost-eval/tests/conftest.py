import json

import pytest

from support.skills import cli, write_files, write_skill


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("XDG_CONFIG_HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(tmp_path / name))


class Library:
    """Three skills without cases, in the working folder."""

    def __init__(self):
        self.write("invoices", "Create and correct invoices for customers. Use for billing and VAT.")
        self.write("shipping", "Track parcels and book a courier. Use for late deliveries.")
        self.write("recipes", "Plan meals and scale recipes for any number of guests.")

    def write(self, name, description, **options):
        write_skill("skills", name, description, **options)

    def give(self, name, content, file="evals.json"):
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        write_files(f"skills/{name}/evals", {file: data})

    def evaluate(self, *options):
        result = cli("eval", "skills", "--json", *options)
        return result.exit_code, json.loads(result.stdout)


@pytest.fixture
def library():
    return Library()
