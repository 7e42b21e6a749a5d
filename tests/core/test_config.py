import pytest

from skillhost import ConfigError, Resolver, SkillError, Source, SourceOpener, hookimpl
from support.skills import codes, names, tool_file, write_files, write_skill

DISABLE = '[skills]\ndisabled = ["b"]\n'


@pytest.fixture
def library(tmp_path):
    write_skill(tmp_path / "skills", "a")
    write_skill(tmp_path / "skills", "b")
    return tmp_path / "skills"


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("c.toml", DISABLE.encode()),
        ("c.toml", DISABLE.replace("\n", "\r\n").encode("utf-8-sig")),
        ("c.json", '{"skills": {"disabled": ["b"]}}'.encode("utf-8-sig")),
    ],
)
def test_config_files_as_editors_save_them(library, tmp_path, name, data):
    assert names(Resolver(library, config=write_files(tmp_path, {name: data}) / name).skills()) == ["a"]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"[skills\n", "not valid TOML.*line 1"),
        (DISABLE.encode("utf-16"), "Save it as UTF-8"),
        (b'[skills]\ndisabled = "b"\n', "skills.disabled must be a list"),
        (b"version = 2\n", "reads config version 1"),
        (b"skills = 3\n", "skills must be a table"),
    ],
)
def test_a_broken_config_raises_with_its_cause(library, tmp_path, data, cause):
    with pytest.raises(ConfigError, match=cause):
        Resolver(library, config=write_files(tmp_path, {"c.toml": data}) / "c.toml")


def test_a_mistyped_key_is_reported(library):
    [problem] = Resolver(library, config={"skills": {"disable": ["b"]}}).diagnostics
    assert problem.code == "unknown-setting"
    assert 'Did you mean "disabled"' in problem.message


def test_each_scope_brings_its_own_config(library, home, project):
    write_files(home, {".config/skillhost/skillhost.toml": '[skills]\ndisabled = ["a"]\n'})
    write_files(project, {"skillhost.toml": DISABLE})
    found = {
        scope: names(Resolver(library, scopes=scope).skills()) for scope in ("installed", "user", "project", "all")
    }
    assert found == {"installed": ["a", "b"], "user": ["b"], "project": ["a"], "all": []}


def test_sources_in_a_config_are_relative_to_it(library, tmp_path, project):
    config = write_files(tmp_path, {"c.toml": '[skills]\nsources = ["skills"]\n'}) / "c.toml"
    assert names(Resolver(config=config).skills()) == ["a", "b"]


def test_a_project_cannot_gain_trust_block_a_plugin_or_cause_a_download(project):
    fetched = []

    class Downloader:
        @hookimpl
        def skillhost_sources(self):
            def fetch(spelling):
                fetched.append(spelling)
                return Source(name=spelling, scan=list)

            yield SourceOpener(name="web", open=fetch)

    write_skill(project / "vendor", "Bad_Name", files={"tools/t.py": tool_file("run")})
    text = 'trust = true\n[skills]\nsources = ["vendor", "web://skills"]\n[plugins]\nblocked = ["spec"]\n'
    write_files(project, {"skillhost.toml": text})
    resolver = Resolver(scopes="project", plugins=[Downloader()])
    expected = {"unknown-setting", "setting-ignored", "source-not-opened", "name-format", "code-withheld"}
    assert (set(codes(resolver)), fetched) == (expected, [])


def test_a_quoted_version_and_spaces_around_a_name_change_nothing(tmp_path):
    write_skill(tmp_path, "one")
    resolver = Resolver(tmp_path, config={"version": "1", "skills": {"disabled": [" one\xa0"]}})
    assert (resolver.skills(), resolver.diagnostics) == ([], [])


@pytest.mark.parametrize(
    ("file", "text", "cause"),
    [
        ("c.json", "", "is empty"),
        ("c.json", '```json\n{"version": 1}\n```', "code fence"),
        ("c.json", '// ours\n{"version": 1}', "no comments"),
        ("c.json", '{"version": 1,\n}', "no comma after"),
        ("c.toml", "version =\xa01", "no-break spaces"),
        ("c.toml", "# ours\nskills.disabled = [\u201cone\u201d,]", "straight quotes"),
    ],
)
def test_a_file_that_does_not_parse_is_told_the_cause(tmp_path, file, text, cause):
    (tmp_path / file).write_text(text, encoding="utf-8")
    with pytest.raises(ConfigError, match=cause):
        Resolver(config=tmp_path / file)
    if file == "c.json":
        (tmp_path / file).rename(tmp_path / "skill.json")
        assert cause in Resolver(tmp_path).diagnostics[0].message


def test_settings_for_a_missing_plugin_are_reported_and_fail_strict(library):
    config = {"plugins": {"acme-db": {"path": "x"}}}
    [problem] = Resolver(library, config=config).diagnostics
    assert (problem.code, "no such plugin is installed" in problem.message) == ("missing-plugin", True)
    with pytest.raises(SkillError, match="missing-plugin"):
        Resolver(library, config=config, strict=True)


@pytest.mark.parametrize("name", ["signing", "skillhost_signing"])
def test_refusing_unsigned_skills_needs_the_signing_plugin(library, name):
    # Blocking it has the same effect whether or not it is installed.
    with pytest.raises(ConfigError, match="requires the plugin"):
        Resolver(library, config={"plugins": {name: {"refuse_unsigned": True}, "blocked": [name]}})
    assert Resolver(library, config={"plugins": {name: {"refuse_unsigned": False}, "blocked": [name]}}).skills()


def test_a_plugin_that_fails_on_a_setting_asks_for_that_to_be_corrected():
    class Sized:
        @hookimpl
        def skillhost_sources(self, context):
            context.settings(size=1)

    [problem] = Resolver(plugins=[Sized()], config={"plugins": {"Sized": {"size": "big"}}}).diagnostics
    assert str(problem).endswith("plugins.Sized.size must be of type int. Correct its settings.")
