"""Merging the config file, the environment and arguments into settings, the later winning."""

import json
import logging
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from askonce.config import fields, found, profiles
from askonce.config.project import default_store, find_config, find_project
from askonce.config.settings import RULES, Settings, location
from askonce.core.errors import ConfigError

log = logging.getLogger("askonce")

MAX_FILE_BYTES = 1024 * 1024
_PREFIX = "ASKONCE_"
_PATH_KEYS = ("store", "provider_rules", "recordings", "tls_cert", "tls_key")
_MODEL_KEYS = ("embedder", "verifier", "reranker", "multilingual_embedder", "multilingual_verifier")
# Kubernetes, like Docker's links, sets these for each Service named askonce or askonce-something.
_SERVICE_LINK = r"\w+_(?:SERVICE_(?:HOST|PORT)\w*=|PORT_\d+_[A-Z]+\w*=|PORT=(?:tcp|udp|sctp)://)"

# A key, its unchecked value, and where it came from.
_RawSetting = tuple[str, object, str]


def load_settings(arguments: Mapping[str, object]) -> Settings:
    """`arguments` may also hold `project` and `config`, which say where to look for the rest."""
    arguments = dict(arguments)
    named_project = _path("project", arguments.pop("project", None))
    named_config = _path("config", arguments.pop("config", None))
    if named_project and not named_project.is_dir():
        raise ConfigError(f"project: {named_project} is not a folder")
    project = named_project or find_project(Path.cwd())
    file = named_config or find_config(project)
    later = [*_from_environment(), *((key, value, "argument") for key, value in arguments.items())]
    earlier = _from_file(file, named_config is not None, later) if file else []

    values: dict[str, Any] = {}
    origins: dict[str, str] = {}
    tables: dict[str, dict[str, Any]] = {}
    table_origins: dict[str, str] = {}
    for key, value, origin in (*earlier, *later):
        if key not in RULES:
            raise ConfigError(f"{origin}: {fields.unknown_key(key, RULES)}")
        checked, origins[key] = RULES[key].apply(key, value, origin), origin
        values[key] = values.get(key, {}) | checked if key == "upstreams" else checked  # a flag adds to the file's
        for name, table in values.pop("profiles", {}).items():
            tables[name], table_origins[name] = tables.get(name, {}) | table, origin

    shared = {key: values[key] for key in profiles.RULES if key in values}
    values["profiles"] = profiles.build_profiles(tables, shared, table_origins)
    values["store"] = values.get("store") or str(default_store(project))
    settings = Settings(project, **values, mask_is_from_file=origins.get("mask") == str(file))
    if settings.default_profile not in settings.profiles:
        raise ConfigError(
            f"{origins['default_profile']}: default_profile must be one of "
            f"{', '.join(settings.profiles)}, not {settings.default_profile!r}"
        )
    if settings.token in settings.tokens.values():
        raise ConfigError(f"{origins['tokens']}: tokens must all differ from the operator's token")
    return settings


def _path(key: str, argument: object) -> Path | None:
    value = (os.environ.get(_PREFIX + key.upper()) or None) if argument is None else argument
    if value is None:
        return None
    return Path(fields.Rule(location).apply(key, value, "argument")).expanduser().resolve()


def _from_file(file: Path, trusted: bool, later: list[_RawSetting]) -> list[_RawSetting]:
    given = {key: _resolve_path(key, value, file.parent) for key, value in _read(file).items()}
    if not trusted:
        given = found.screen(file, given, {key for key, _, _ in later} - {"upstreams"})  # those would add up
    return [(key, value, str(file)) for key, value in given.items()]


def _resolve_path(key: str, value: object, folder: Path) -> object:
    """A relative path in a file means the same from every working directory."""
    if not isinstance(value, str) or not value or "://" in value or value.startswith("~"):
        return value
    is_path = key in _PATH_KEYS or (key in _MODEL_KEYS and (folder / value).is_dir())
    return str(folder / value) if is_path else value


def _read(file: Path) -> dict[str, object]:
    import tomllib

    try:
        if file.stat().st_size > MAX_FILE_BYTES:
            raise ValueError("it is over the limit of 1 MiB")
        text = file.read_text("utf-8-sig")
        if file.suffix.lower() == ".json":
            content = json.loads(text.rstrip() or "{}", object_pairs_hook=fields.without_duplicates)
        else:
            content = tomllib.loads(text)
    except UnicodeDecodeError:
        raise ConfigError(f"{file} is not UTF-8 text; save it as UTF-8") from None
    except (OSError, ValueError, RecursionError) as error:
        raise ConfigError(f"{file} cannot be read: {error}") from None
    if not isinstance(content, dict):
        raise ConfigError(f"{file} must hold an object of settings")
    return content


def _from_environment() -> Iterator[_RawSetting]:
    for variable, value in os.environ.items():
        key = variable.removeprefix(_PREFIX).lower()
        if not variable.startswith(_PREFIX) or not value or key in ("project", "config"):
            continue
        if re.match(_SERVICE_LINK, f"{variable}={value}"):
            continue
        if key in RULES:
            yield key, RULES[key].parse(value), variable
        else:
            # The environment is shared with other programs and versions, so this is no error.
            log.warning("%s is ignored: %s", variable, fields.unknown_key(key, RULES))
