"""`nox` runs what needs only Python and pip. `.ci/run` installs the programs for the rest and runs `nox -t ci`."""

import tempfile
from pathlib import Path

import nox

nox.options.default_venv_backend = "uv|virtualenv"
nox.options.sessions = ["lint", "types", "tests"]

PYPROJECT = nox.project.load_toml("pyproject.toml")
PYTHONS = nox.project.python_versions(PYPROJECT)
PLUGINS = sorted(path.name for path in Path("plugins").iterdir())
EXTRAS = PYPROJECT["project"]["optional-dependencies"]
FRAMEWORKS = [extra for extra in EXTRAS if extra != "test"]
RELEASED_FRAMEWORKS = ["pydantic-ai", "langchain", "openai-agents", "google-adk", "strands"]
"""Those for which tests/released has stored conversations."""
MYPY = ("mypy", "types-psutil", "types-PyYAML")


def module(name: str) -> str:
    return name.replace("-", "_")


def editable(*plugins: str) -> list[str]:
    return [argument for plugin in plugins for argument in ("-e", f"plugins/{plugin}")]


def adapter_test_requirements(name: str) -> list[str]:
    file = Path(f"tests/adapters/requirements-{name}.txt")
    return ["-r", str(file)] if file.exists() else []


def run_suite(session: nox.Session, suite: str) -> None:
    session.install("-e", ".[test]", "-r", f"tests/{suite}/requirements.txt")
    session.run("pytest", f"tests/{suite}", *session.posargs)


@nox.session(tags=["ci"])
def lint(session: nox.Session) -> None:
    """Style, the direction of imports, and the generated parts of the docs (mend those with `-- -r`)."""
    session.install("ruff", "import-linter", "cogapp", "griffe", "-e", ".", *editable(*PLUGINS))
    session.run("ruff", "check", ".")
    session.run("ruff", "format", "--check", ".")
    session.run("lint-imports")
    pages = [*Path("docs").glob("*.md"), *Path("docs/reference").glob("*.md"), *Path("plugins").glob("*/README.md")]
    session.run("cog", "-P", "--verbosity=1", *(session.posargs or ["--check"]), *map(str, pages))


@nox.session(tags=["ci"])
def docs(session: nox.Session) -> None:
    """Build the manual as a site in build/site. Any warning, such as a broken link, fails the build."""
    session.install("-r", "docs/site/requirements.txt")
    strictly = ["--fail-on-warning", "--nitpicky", "--fresh-env"]
    folders = ["--conf-dir=docs/site", "--doctree-dir=build/doctrees", ".", "build/site"]
    session.run("sphinx-build", "--quiet", *strictly, *folders)


@nox.session(tags=["ci"])
def types(session: nox.Session) -> None:
    """mypy on the core and the plugins. Each adapter is checked in its framework's session."""
    session.install(*MYPY, "-e", ".[test]", *editable(*PLUGINS))
    adapters = rf"adapters/({'|'.join(map(module, FRAMEWORKS))})"
    session.run("mypy", "--exclude", adapters, "skillhost", *(f"plugins/{name}/{module(name)}" for name in PLUGINS))


@nox.session
def tests(session: nox.Session) -> None:
    """The core's tests."""
    session.install("-e", ".[test]")
    session.run("pytest", "--numprocesses=auto", "--maxprocesses=4", *session.posargs)


@nox.session(reuse_venv=True)
def fast(session: nox.Session) -> None:
    """The core's tests without the slow ones, to run after each edit."""
    session.install("-e", ".[test]")
    session.run("pytest", "--numprocesses=auto", "--maxprocesses=4", "-m", "not slow", *session.posargs)


@nox.session(python=PYTHONS[1:], tags=["ci"])
def newer(session: nox.Session) -> None:
    """The core's tests on each later Python."""
    session.install("-e", ".[test]")
    session.run("pytest", *session.posargs)


@nox.session(venv_backend="uv", python=PYTHONS[0], tags=["ci"])
def oldest(session: nox.Session) -> None:
    """The core's tests on the lowest versions of our dependencies that we declare."""
    session.install("--resolution=lowest-direct", "-e", ".[test]")
    session.run("pytest", *session.posargs)


@nox.session(tags=["ci"])
@nox.parametrize("name", [nox.param(name, id=name) for name in PLUGINS])
def plugin(session: nox.Session, name: str) -> None:
    """One plugin's tests. skillhost-mcp needs Node 22 and nginx on PATH, and skillhost-remote needs SeaweedFS."""
    session.install("-e", ".[test]", *editable(f"{name}[test]"))
    session.run("pytest", f"plugins/{name}/tests", *session.posargs)


@nox.session(tags=["ci"])
@nox.parametrize("name", [nox.param(name, id=name) for name in FRAMEWORKS])
def adapter(session: nox.Session, name: str) -> None:
    """The adapters' contract on one real framework, and the conversations that a release stored in it."""
    session.install(*MYPY, "-e", f".[test,{name}]", *adapter_test_requirements(name))
    session.run("pytest", f"tests/adapters/test_{module(name)}.py", *session.posargs)
    if name in RELEASED_FRAMEWORKS:
        session.run("pytest", "tests/adapters/test_released_state.py", "-k", module(name))
    session.run("mypy", *map(str, Path("skillhost/adapters").glob(f"{module(name)}*")))


@nox.session(tags=["ci"])
@nox.parametrize("name", [nox.param(name, id=name) for name in FRAMEWORKS])
def adapter_oldest(session: nox.Session, name: str) -> None:
    """The adapters' contract on the lowest version of one framework that its extra allows."""
    lowest = [requirement.replace(">=", "==") for requirement in EXTRAS[name]]
    session.install("-e", ".[test]", *lowest, *adapter_test_requirements(name))
    session.run("pytest", f"tests/adapters/test_{module(name)}.py", *session.posargs)


@nox.session(tags=["ci"])
def own_adapter(session: nox.Session) -> None:
    """The adapter that the manual builds for smolagents."""
    session.install("-e", ".[test]", *adapter_test_requirements("own-adapter"))
    session.run("pytest", "tests/adapters/test_own_adapter.py", *session.posargs)


@nox.session(tags=["ci"])
def providers(session: nox.Session) -> None:
    """The providers' own clients against stand-ins on loopback."""
    run_suite(session, "providers")


@nox.session(tags=["ci"])
def llama_server(session: nox.Session) -> None:
    """The documented loops under real chat templates. It needs llama-server on PATH."""
    run_suite(session, "llama_server")


@nox.session(tags=["ci"])
def foreign(session: nox.Session) -> None:
    """Tools written for Timbal and LangChain, and scripts with inline dependencies."""
    run_suite(session, "foreign")


@nox.session(tags=["ci"])
def install(session: nox.Session) -> None:
    """Built wheels in empty environments."""
    run_suite(session, "install")


@nox.session(tags=["ci"])
def jobs(session: nox.Session) -> None:
    """Users' jobs, from built wheels, as the docs describe them. It needs Node 22 on PATH."""
    run_suite(session, "jobs")


@nox.session(tags=["ci"])
def soak(session: nox.Session) -> None:
    """Sessions come and go while skills are edited, and real servers have bad neighbours, forks and signals."""
    run_suite(session, "soak")


@nox.session(tags=["ci"])
def corpus(session: nox.Session) -> None:
    """Public skills, from the folder that SKILLHOST_DATA names."""
    session.install(*editable("skillhost-remote"), "-e", ".")
    run_suite(session, "corpus")


@nox.session(tags=["ci"])
def documents(session: nox.Session) -> None:
    """Public skills, from the folder that SKILLHOST_DATA names, make files in the sandbox."""
    run_suite(session, "documents")


@nox.session
def fuzz(session: nox.Session) -> None:
    """A coverage-guided run on the frontmatter parser."""
    session.install("-e", ".", "-r", "tests/fuzz/requirements.txt")
    crashes = f"-artifact_prefix={tempfile.gettempdir()}/"
    session.run("python", "tests/fuzz/fuzz_frontmatter.py", crashes, *(session.posargs or ["-max_total_time=60"]))


# Each has its own environment, since the peers' requirements conflict.
BENCHMARKS = {
    "scale": [".", "strands-agents", "agent-framework-core", "deepagents", "pydantic-ai-skills"],
    "search_quality": ["."],
    "call": ["."],
    "prepare": [".", "-r", "tests/providers/requirements.txt"],
    "commands": [".", "./plugins/skillhost-lint", "./plugins/skillhost-eval"],
    "mcp": [".", "./plugins/skillhost-mcp", "fastmcp"],
    "scripts": [".", "./plugins/skillhost-sandbox"],
    "service": [".[test]", "-r", "tests/soak/requirements.txt"],
    "remote": [".", "./plugins/skillhost-remote", "./plugins/skillhost-signing"],
}


def install_for_benchmark(session: nox.Session, *requirements: str) -> None:
    # Compiled, as pip leaves it, so that start-up times are a user's; and never a cached build of ours.
    session.env.update(UV_COMPILE_BYTECODE="1", UV_NO_CACHE="1")
    session.install(*requirements)


@nox.session
@nox.parametrize("name", [nox.param(name, id=name) for name in BENCHMARKS])
def bench(session: nox.Session, name: str) -> None:
    """The figures of docs/performance.md."""
    install_for_benchmark(session, *BENCHMARKS[name])
    session.run("python", f"tests/benchmarks/bench_{name}.py")


@nox.session
@nox.parametrize("name", [nox.param(name, id=name) for name in FRAMEWORKS])
def bench_adapter(session: nox.Session, name: str) -> None:
    """One adapter's figures in docs/performance.md."""
    install_for_benchmark(session, f".[test,{name}]", *adapter_test_requirements(name))
    session.run("python", "tests/benchmarks/bench_adapters.py", module(name))
