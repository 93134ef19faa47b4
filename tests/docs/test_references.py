"""The references name all that the code has, and nothing that it lacks."""

import pkgutil
import re
import shlex

import click
import pytest

import askonce
from askonce.cli import main
from askonce.config import profiles
from askonce.config.load import load_settings
from askonce.config.settings import RULES
from docs import generate
from tests.docs.manual import PAGES, ROOT, examples, prose, quoted, read, rows, section

COMPATIBILITY = ROOT / "docs/compatibility.md"


def leaves(group, path=()):
    for name, command in group.commands.items():
        if isinstance(command, click.Group):
            yield from leaves(command, (*path, name))
        else:
            yield " ".join((*path, name)), command


COMMANDS = dict(leaves(main))


def flags_in(text):
    return set(re.findall(r"(?<![\w-])--[a-z][a-z-]*", text))


def flags_of(command):
    return flags_in(" ".join(name for each in command.params for name in (*each.opts, *each.secondary_opts)))


def test_the_generated_pages_are_current():
    assert [page.name for page, text in generate.pages().items() if read(page) != text] == [], "run `make docs`"


@pytest.mark.parametrize("name", COMMANDS)
def test_a_commands_section_explains_every_flag_that_is_not_hidden(name):
    text = section(generate.FOLDER / "commands.md", name)
    hidden = {each.opts[0] for each in COMMANDS[name].params if getattr(each, "hidden", False)}
    assert flags_in(text) >= flags_of(COMMANDS[name]) - hidden
    assert all(meaning for _, meaning in rows(text))


def test_every_setting_and_profile_option_has_a_sentence():
    listed = [row for row in rows(read(generate.FOLDER / "settings.md")) if len(row) == 3]
    assert [quoted(row[0])[0] for row in listed] == [*RULES, "extends", *profiles.RULES]
    assert [key for key, _, meaning in listed if not meaning.endswith(".")] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_command_lines_use_real_commands_and_flags(page):
    for line in [*"".join(examples(page, "sh")).splitlines(), *quoted(prose(page))]:
        if call := re.fullmatch(r"(?:\w+=\S+ )*askonce ([a-z].*)", line):
            words = shlex.split(call[1], comments=True)
            name = " ".join(words[: 2 if words[0] in ("cache", "models") else 1])
            if name != "cache …":
                assert name in COMMANDS, line
                assert flags_in(" ".join(words)) <= flags_of(COMMANDS[name]), line


def test_the_built_in_profiles_are_listed_with_their_thresholds():
    table = rows(section(ROOT / "docs/reference/checks.md", "Profiles"))
    listed = {name: None if row[1] == "none" else float(row[1]) for row in table for name in quoted(row[0])}
    assert listed == {name: load_settings({}).profile(name).threshold for name in profiles.BUILT_IN}


def test_every_variable_in_the_manual_is_a_setting():
    named = {name.lower() for page in PAGES for name in re.findall(r"ASKONCE_([A-Z_]+)", read(page))}
    assert named - RULES.keys() == {"project", "config"}


def test_the_public_imports_are_exactly_the_exports_and_what_the_manual_imports():
    listed = {part: set(quoted(kept)) for part, kept in rows(section(COMPATIBILITY, "The public surface"))}
    assert listed["Imports from `askonce`"] == set(askonce.__all__)
    assert all(map(pkgutil.resolve_name, listed["Deeper imports"]))
    programs = "\n".join(example for page in PAGES for example in examples(page, "python"))
    imported = {".".join(found) for found in re.findall(r"^from (askonce\.\S+) import (\w+)", programs, re.M)}
    assert imported <= listed["Deeper imports"]
