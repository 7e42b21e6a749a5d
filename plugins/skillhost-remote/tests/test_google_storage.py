"""The two ways in which gcsfs differs from the other drivers, on a local driver that has them too."""

import gzip

import fsspec
from fsspec.implementations.local import LocalFileSystem

from skillhost import Resolver
from support.skills import names, write_files

from .servers import skill


class HttpError(Exception):
    code = 503


class LikeGoogle(LocalFileSystem):
    protocol = "likegoogle"

    def __init__(self, **options):
        super().__init__(**options)
        self.failures = [HttpError("Service Unavailable")]

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(str(path).removeprefix("likegoogle://"))

    def find(self, path, **options):
        return {name: info | {"contentEncoding": "gzip"} for name, info in super().find(path, **options).items()}

    def cat_file(self, path):
        if self.failures:
            raise self.failures.pop()
        return gzip.decompress(super().cat_file(path))


def test_an_object_that_is_sent_expanded_after_a_passing_failure(tmp_path):
    fsspec.register_implementation("likegoogle", LikeGoogle, clobber=True)
    write_files(tmp_path, {"alpha/SKILL.md": gzip.compress(skill("alpha")["SKILL.md"])})
    assert names(Resolver(f"likegoogle://{tmp_path}", scopes=()).skills()) == ["alpha"]
