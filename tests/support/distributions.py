"""Distributions laid out as an installer leaves them, without the time that one takes."""

import importlib
import os
import shutil
import sys

import pytest

from support.skills import write_files


class Site:
    """A folder on `sys.path`."""

    def __init__(self, folder, monkeypatch):
        self.folder = folder
        self._files = {}
        self._clock = 0
        folder.mkdir()
        monkeypatch.syspath_prepend(folder)

    def install(self, name, files, entry_points="", version="1.0"):
        self.uninstall(name)
        info = f"{name.replace('-', '_')}-{version}.dist-info"
        metadata = {
            f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
            f"{info}/entry_points.txt": entry_points,
            f"{info}/RECORD": "".join(f"{path},,\n" for path in files),
        }
        write_files(self.folder, metadata | files)
        self._files[name] = {path.partition("/")[0] for path in metadata | files}
        self._touch()
        return self.folder / info

    def plugin(self, name, code):
        """The distribution is `NAME-dist`."""
        module = f"{name}_plugin"
        return self.install(f"{name}-dist", {f"{module}.py": code}, f"[skillhost]\n{name} = {module}\n")

    def uninstall(self, name):
        for top in self._files.pop(name, ()):
            path = self.folder / top
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        self._touch()

    def forget_imports(self):
        for name, module in list(sys.modules.items()):
            if str(vars(module).get("__file__")).startswith(str(self.folder)):
                del sys.modules[name]

    def _touch(self):
        # These steps are so quick that they could share one tick of the disk's clock.
        self._clock += 1
        os.utime(self.folder, (self._clock, self._clock))
        importlib.invalidate_caches()


@pytest.fixture
def site(tmp_path, monkeypatch):
    site = Site(tmp_path / "site", monkeypatch)
    yield site
    site.forget_imports()
