"""`skillhost serve`."""

import contextlib
import gc
import importlib
import sys
from typing import TYPE_CHECKING, Any

import click

from skillhost.cli import note, pass_resolver

if TYPE_CHECKING:
    from skillhost import Resolver

_HTTP_OPTIONS = ("host", "port", "token", "allowed_hosts", "allowed_origins")


class _Serve(click.Command):
    """A command that sends anything printed to stderr, since the stdio protocol needs stdout."""

    def invoke(self, ctx: click.Context) -> Any:
        # This begins before the plugins load, as one of them may print.
        with contextlib.redirect_stdout(sys.stderr):
            return super().invoke(ctx)


@click.command(cls=_Serve)
@click.option(
    "--http", is_flag=True, help="Serve streamable HTTP at /mcp, not stdio. Any other HTTP option implies this."
)
@click.option(
    "--host",
    default="127.0.0.1",
    metavar="ADDRESS",
    show_default=True,
    help="The address to listen on. Any but a loopback address needs --token.",
)
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8000,
    metavar="PORT",
    show_default=True,
    help="The port to listen on. 0 picks a free one.",
)
@click.option(
    "--token", metavar="TOKEN", envvar="SKILLHOST_MCP_TOKEN", show_envvar=True, help="Require this bearer token."
)
@click.option("--allow-host", "allowed_hosts", multiple=True, metavar="NAME", help="Accept this Host header too.")
@click.option("--allow-origin", "allowed_origins", multiple=True, metavar="URL", help="Accept this Origin too.")
@click.option("--scripts", is_flag=True, help="Let clients run the scripts of trusted skills.")
@click.option("--runner", metavar="NAME", help="Run scripts with this runner, such as sandbox. It implies --scripts.")
@click.option(
    "--workspace",
    type=click.Path(file_okay=False),
    metavar="FOLDER",
    help="Run every client's scripts in this folder. On stdio the default is the working folder.",
)
@click.option(
    "--catalog-chars", type=click.IntRange(0), metavar="N", help="The most characters that the catalog may take."
)
@pass_resolver
def serve(
    resolver: "Resolver",
    http: bool,
    host: str,
    port: int,
    token: str | None,
    allowed_hosts: tuple[str, ...],
    allowed_origins: tuple[str, ...],
    runner: str | None,
    **options: Any,
) -> None:
    """Serve the skills over MCP."""
    from skillhost_mcp.log_lines import log_to_stderr
    from skillhost_mcp.loopback import is_loopback

    given = map(click.get_current_context().get_parameter_source, _HTTP_OPTIONS)
    http = http or click.core.ParameterSource.COMMANDLINE in given
    if http and not token and (allowed_hosts or not is_loopback(host)):
        raise click.UsageError("Serving other machines needs a bearer token. Set SKILLHOST_MCP_TOKEN.")
    options["scripts"] = runner or options["scripts"]
    log_to_stderr()
    for problem in resolver.diagnostics:
        if problem.severity == "error" or problem.code == "code-withheld":
            note(str(problem))
    if not resolver.skills():
        note("There is no skill to serve yet. Name a folder with -s.")
    _import_sdk()
    if not http:
        from skillhost_mcp.server.stdio import serve_stdio

        if sys.stdin.isatty():
            note("Waiting for an MCP client on stdin. Have the client start this command, or pass --http.")
        if options["scripts"] and not options["workspace"]:
            options["workspace"] = "."  # there is one client, and it started us in the folder with its files
        serve_stdio(resolver, **options)
        return

    from skillhost_mcp.server.http import create_app, listen, serve_http

    allowed_hosts = allowed_hosts or ((host,) if is_loopback(host) else ("*",))
    app = create_app(resolver, token=token, allowed_hosts=allowed_hosts, allowed_origins=allowed_origins, **options)
    with listen(host, port) as listener:
        note(f"Serving at http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}/mcp")
        serve_http(app, listener)


def _import_sdk() -> None:
    """Import it with the garbage collector paused, which saves a quarter of the time: its classes are never garbage."""
    gc.disable()
    try:
        importlib.import_module("skillhost_mcp.server.assembly")
    finally:
        gc.freeze()
        gc.enable()
