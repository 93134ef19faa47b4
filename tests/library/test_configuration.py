import re
from pathlib import Path

import pytest

from askonce import Cache, ConfigError


def lifetime(profile=None, **settings):
    with Cache(embedder=None, **settings) as cache:
        return cache.entry(cache.set("m", "q", "a", profile=profile).id).ttl


def location(**settings):
    with Cache(**settings) as cache:
        return Path(cache.stats().store)


@pytest.mark.parametrize(("name", "text"), [("askonce.toml", "ttl = 10\n"), (".askonce.json", '{"ttl": 10}\n')])
def test_the_file_then_variables_then_arguments(project, monkeypatch, name, text):
    (project / name).write_text(text, "utf-8-sig", newline="\r\n")
    assert lifetime() == 10
    monkeypatch.setenv("ASKONCE_TTL", "20")
    assert (lifetime(), lifetime(ttl=30)) == (20, 30)


def test_profiles_extend_each_other(project):
    (project / "askonce.toml").write_text(
        'ttl = 5\ndefault_profile = "b"\n[profiles.a]\nttl = "never"\n[profiles.b]\nextends = "a"\n'
    )
    assert (lifetime(), lifetime("chat")) == (None, 5)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("askonce.toml", "max_entrys = 5", "'max_entrys'; did you mean 'max_entries'"),
        ("askonce.toml", "ttl = -1", "ttl must be"),
        ("askonce.toml", "ttl = ", "cannot be read"),
        ("askonce.toml", "default_profile = 'x'", "default_profile must be one of"),
        ("askonce.toml", "[profiles.chat]\nthreshold = 95", "profiles.chat.threshold"),
        ("askonce.toml", "[profiles.chat]\ntreshold = 1", "profiles.chat.treshold"),
        ("askonce.toml", "[profiles.exact]\nthreshold = 0.5", "profiles.exact.threshold"),
        ("askonce.toml", "[profiles.a]\nextends = 'a'", "circle"),
        ("askonce.toml", "[profiles.a]\nextends = 'b'", "profiles.a.extends"),
        (".askonce.json", '{"max_bytes": "1G"}', "max_bytes"),
        (".askonce.json", '{"ttl": 1, "ttl": 2}', "'ttl' is given twice"),
        (".askonce.json", "[]", "object"),
    ],
)
def test_a_mistake_names_the_file_and_the_key(project, name, text, cause):
    (project / name).write_text(text)
    with pytest.raises(ConfigError, match=f"{re.escape(name)}.*{re.escape(cause)}"):
        Cache()


def test_a_bad_variable_or_argument_is_named(monkeypatch):
    with pytest.raises(ConfigError, match="argument: unknown key 'colour'"):
        Cache(colour=1)
    monkeypatch.setenv("ASKONCE_MAX_ENTRIES", "many")
    with pytest.raises(ConfigError, match="ASKONCE_MAX_ENTRIES"):
        Cache()


def test_two_config_files_are_refused(project):
    (project / "askonce.toml").touch()
    (project / ".askonce.json").touch()
    with pytest.raises(ConfigError, match="keep one"):
        Cache()


def test_only_a_named_file_may_set_locations(project, caplog):
    default = location()
    (project / "askonce.toml").write_text('store = "here"\nembedder = "off"\nnamespace = "n"\nttl = 7')
    assert (location(), lifetime()) == (default, 7)
    assert all(f"'{key}' is ignored" in caplog.text for key in ("store", "embedder", "namespace"))
    assert not (project / "here").exists()
    assert location(config="askonce.toml") == project / "here"


def test_each_project_has_its_own_private_store(project, tmp_path, monkeypatch):
    default, namesake = location(), project / "sub" / project.name
    assert not default.is_relative_to(project)
    assert default.stat().st_mode & 0o077 == 0
    namesake.mkdir(parents=True)
    monkeypatch.chdir(namesake)
    assert location() == default
    (namesake / "askonce.toml").touch()
    assert location() != default
    assert location(project=project) == default
    with pytest.raises(ConfigError, match="not a folder"):
        Cache(project=tmp_path / "missing")
