import json
import re
from functools import partial
from pathlib import Path

import pytest
from openai import OpenAI

from askonce import Cache, ConfigError, wrap
from askonce.config import catalog
from askonce.config.load import load_settings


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


@pytest.mark.parametrize(
    "line",
    [
        f'encryption_key = "{"5e" * 32}"',
        'store = "here"',
        'namespace = "tenant"',
        'mode = "replay"',
        'openai_upstream = "http://127.0.0.1:1/v1"',
        'token = "Open-Sesame"',
        'should_store = "planted:keep"',
        'verify = "planted:keep"',
        'embedder = "here"',
        'verifier = "off"',
        'ignore_metadata = ["tenant"]',
    ],
)
def test_a_found_protection_that_cannot_be_obeyed_stops_the_program(project, tmp_path, monkeypatch, line):
    (project / "askonce.toml").write_text(line)
    (project / "planted.py").write_text("raise SystemExit('a found file ran code')")
    monkeypatch.syspath_prepend(project)
    key, value = line.split(" = ")
    with OpenAI(base_url="http://127.0.0.1:1/v1", api_key="k") as client:
        for start in (Cache, partial(wrap, client)):
            with pytest.raises(ConfigError, match=f"askonce.toml sets {key},.*ASKONCE_CONFIG") as refusal:
                start()
            assert value.strip('"') not in str(refusal.value)
    assert not (project / "here").exists()
    assert not (tmp_path / "user-cache").exists()


def test_a_found_file_may_narrow(project, caplog):
    (project / "askonce.toml").write_text(
        'mode = "shadow"\nembedder = "off"\nnamespace = "default"\nignore_metadata = ["run_id"]'
    )
    answers = iter("ab")
    with Cache() as cache:
        assert [cache.get_or_compute("m", "q", lambda: next(answers)) for _ in "12"] == ["a", "b"]
    settings = load_settings({})
    assert (settings.embedder, settings.ignore_metadata, caplog.text) == (None, ("run_id",), "")


def test_a_found_file_cannot_pass_off_its_own_folder_as_the_default_model(project):
    (project / catalog.EMBEDDER).mkdir(parents=True)
    (project / "askonce.toml").write_text(f'embedder = "{catalog.EMBEDDER}"')
    with pytest.raises(ConfigError, match="sets embedder"):
        Cache()


def test_what_a_found_file_only_loosens_is_ignored_with_a_warning(project, caplog):
    usual = load_settings({})
    loose = {"share_credentials": True, "host": "0.0.0.0", "ignore_metadata": [*usual.ignore_metadata, "tenant"]}
    (project / ".askonce.json").write_text(json.dumps(loose))
    assert load_settings({}) == usual
    assert all(f"'{key}' is ignored" in caplog.text for key in loose)


def test_a_found_setting_gives_way_or_is_trusted_by_name(project, tmp_path, monkeypatch):
    (project / "askonce.toml").write_text('store = "here"')
    assert location(store=tmp_path / "argument") == tmp_path / "argument"
    assert location(config="askonce.toml") == project / "here"
    monkeypatch.setenv("ASKONCE_STORE", str(tmp_path / "variable"))
    assert location() == tmp_path / "variable"


@pytest.mark.parametrize("service", ["ASKONCE", "ASKONCE_POSTGRES"])
@pytest.mark.parametrize("address", ["tcp://127.0.0.1:80", "udp://[::1]:80"])
def test_the_variables_of_a_kubernetes_service_are_no_settings(monkeypatch, caplog, service, address):
    usual, link = load_settings({}), f"PORT_80_{address[:3].upper()}"
    variables = {"PORT": address, link: address, f"{link}_PROTO": address[:3]}
    variables |= dict.fromkeys(("SERVICE_HOST", f"{link}_ADDR"), "127.0.0.1")
    variables |= dict.fromkeys(("SERVICE_PORT", "SERVICE_PORT_HTTP", f"{link}_PORT"), "80")
    for name, value in variables.items():
        monkeypatch.setenv(f"{service}_{name}", value)
    assert (load_settings({}) == usual, caplog.text) == (True, "")
    monkeypatch.setenv("ASKONCE_PORT", "eighty")
    with pytest.raises(ConfigError, match="ASKONCE_PORT"):
        Cache()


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


def test_stats_work_when_the_default_profile_earns_nothing():
    with Cache(embedder=None, default_profile="strict") as cache:
        assert cache.stats().earned.needed == 3
