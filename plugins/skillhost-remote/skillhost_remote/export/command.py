"""The command. `skillhost --help` imports this module, so its work is in `exporter`."""

from pathlib import Path

import click

from skillhost.cli import make_resolver, source_options

_FOLDER = click.Path(file_okay=False, path_type=Path)


@click.command()
@click.argument("paths", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path), metavar="PATH...")
@click.option("--zip", "zips", type=_FOLDER, metavar="DIR", help="Write NAME.zip files, for the hosted Skills APIs.")
@click.option("--site", type=_FOLDER, metavar="DIR", help="Write a .well-known site, for any static web server.")
@click.option("--folders", type=_FOLDER, metavar="DIR", help="Write self-contained folders, for example to sign them.")
@source_options
def export(paths: tuple[Path, ...], zips: Path | None, site: Path | None, folders: Path | None, **_: object) -> None:
    """Package skills for publishing, with their shared files and licence.

    Each PATH is a skill, a plugin or a folder of skills. The command reports whatever it leaves out or changes.
    """
    from skillhost_remote.export import exporter, outputs

    kinds = ((outputs.Zips, zips), (outputs.Site, site), (outputs.Folders, folders))
    chosen: list[outputs.Output] = [kind(folder) for kind, folder in kinds if folder]
    if not chosen:
        raise click.UsageError("Say where to write, with --zip DIR, --site DIR or --folders DIR.")
    roots = [path.absolute() if path.is_dir() else path.absolute().parent for path in paths]
    resolver = make_resolver(click.get_current_context(), *map(str, roots))
    exporter.export(resolver, roots, chosen)
