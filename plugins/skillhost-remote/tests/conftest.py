import os

import pytest

from .servers import Bucket, Repository, Site, relay, seaweedfs

# With these, no AWS client looks for real credentials, on disk or from an instance's metadata.
DUMMY_AWS = {
    "AWS_ACCESS_KEY_ID": "dummy",
    "AWS_SECRET_ACCESS_KEY": "dummy",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
}


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """No test sees the real user's config, cache, credentials or proxy."""
    home = tmp_path_factory.mktemp("home")
    for name in list(os.environ):
        if name.startswith(("AWS_", "GIT_", "FSSPEC_", "SKILLHOST_", "NETRC")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    places = {"HOME": home, "USERPROFILE": home, "XDG_CONFIG_HOME": home / ".config", "XDG_CACHE_HOME": home / ".cache"}
    for name, value in {**places, **DUMMY_AWS, "GIT_CONFIG_NOSYSTEM": "1"}.items():
        monkeypatch.setenv(name, str(value))
    return home


@pytest.fixture
def cache(home):
    return home / ".cache" / "skillhost"


@pytest.fixture(autouse=True)
def project(tmp_path_factory, monkeypatch):
    project = tmp_path_factory.mktemp("project")
    (project / ".git").mkdir()
    monkeypatch.chdir(project)
    return project


@pytest.fixture
def repository(tmp_path):
    return Repository(tmp_path / "acme" / "skills.git")


@pytest.fixture
def forges(repository, tmp_path, monkeypatch):
    """Git finds the forges' acme/skills on disk, and may use no protocol that could reach the real ones."""
    monkeypatch.setenv("GIT_ALLOW_PROTOCOL", "file")
    for url in ("https://github.com/", "https://gitlab.com/", "git@github.com:", "ssh://git@github.com/"):
        repository.git("config", "--global", "--add", f"url.{tmp_path.as_uri()}/.insteadOf", url)
    azure = "https://dev.azure.com/acme/team/_git/skills"
    repository.git("config", "--global", f"url.{repository.folder.as_uri()}.insteadOf", azure)


@pytest.fixture
def new_site():
    sites = []

    def start(tls=None):
        sites.append(Site(tls))
        return sites[-1]

    yield start
    for site in sites:
        site.stop()


@pytest.fixture
def site(new_site):
    return new_site()


@pytest.fixture(scope="session")
def s3_port():
    with seaweedfs() as port:
        yield port


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: "bucket" in item.fixturenames)


@pytest.fixture(scope="session", autouse=True)
def s3_head_start(request):
    """A new SeaweedFS takes no writes for its first 15 seconds, so it starts first and its tests run last."""
    if any("bucket" in item.fixturenames for item in request.session.items):
        request.getfixturevalue("s3_port")


@pytest.fixture
def bucket(s3_port, new_site, monkeypatch):
    """Sources reach it through a gateway that records their requests."""
    import s3fs

    gateway = new_site()
    gateway.otherwise = relay(s3_port)
    monkeypatch.setenv("AWS_ENDPOINT_URL", gateway.url)
    return Bucket(s3fs.S3FileSystem(endpoint_url=f"http://127.0.0.1:{s3_port}", use_listings_cache=False), gateway)
