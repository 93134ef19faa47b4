"""Writes the pages of docs/reference from the code. `make docs` runs it."""

import inspect
import re
from pathlib import Path

import click

from askonce.cli import main, options
from askonce.config.fields import rules_of
from askonce.config.profiles import Profile, build_profiles
from askonce.config.settings import Settings

FOLDER = Path(__file__).parent / "reference"
NOTICE = "<!-- `make docs` writes this page from the code. Change the code, not the page. -->"

# A heading, or a setting with the sentence that stands above or beside it.
_DECLARATION = re.compile(r"^    # == (.+)|^(?:    # (?!==)(.+)\n)?    (\w+): .*?(?:  # (.+))?$", re.MULTILINE)
_SHARED = {*(f"--{name}" for name in options.SETTINGS), "--all-namespaces", "--json"}

_SETTINGS = """\
Settings come from `askonce.toml` or `.askonce.json` in the project's root, then from variables, then from flags or the
arguments of `Cache` and `wrap`. The later wins. Durations are seconds.

A setting's variable is its key in capitals, as in `ASKONCE_MAX_ENTRIES`. There a table or a list is JSON, and names may
also be separated by commas. Outside Python, a function is named as `module:function`.

† marks a setting that needs a trusted file: one that you name with `config=`, `--config` or `ASKONCE_CONFIG`. A file
that was merely found may be a stranger's, so askonce ignores a risky value in it with a warning, or stops."""

_PROFILES = """\
`[profiles.NAME]` changes a profile or adds one. An option that is also a setting starts from the setting,
if you give it."""

_EXIT_STATUS = [
    ("0", "Fine, also when `list`, `related` or `invalidate` by tag, model or user finds nothing"),
    ("1", "A miss, no match, no threshold, findings, problems left after `check`, or a declined question"),
    ("2", "A wrong call or input, an unusable store or address, or a model that is needed and missing"),
    ("130, 141", "Ctrl-C; the reader of the output went away"),
]


def table(headers, rows):
    lines = [" | ".join(cell.replace("|", "\\|") for cell in row) for row in (headers, *rows)]
    return "\n".join([f"| {lines[0]} |", "|" + "---|" * len(headers), *(f"| {line} |" for line in lines[1:])])


def page(title, parts):
    return "\n\n".join([f"# {title}", NOTICE, *parts]) + "\n"


def spelled(value):
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        return str(value)
    return ", ".join(f"`{each}`" for each in ([value] if isinstance(value, str) else value)) if value else "none"


def declared(settings_class):
    """The rows of its settings, under each heading."""
    rules, sections, heading = rules_of(settings_class), {}, ""
    for title, above, key, beside in _DECLARATION.findall(inspect.getsource(settings_class)):
        heading = title or heading
        if key in rules:
            name = f"`{key}`" + " †" * rules[key].trusted_only
            sections.setdefault(heading, []).append((name, spelled(rules[key].default), above or beside))
    return sections


def settings_page():
    headers, parts = ("Key", "Default", "Meaning"), [_SETTINGS]
    for heading, rows in declared(Settings).items():
        parts += [f"## {heading}", table(headers, rows)]
    extends = ("`extends`", "`default`", "The profile that a new one starts from.")
    parts += ["## Profile options", _PROFILES, table(headers, [extends, *declared(Profile)[""]])]
    built_in = [(f"`{name}`", differences(profile)) for name, profile in build_profiles({}, {}, {}).items()]
    return page("Settings", [*parts, "## Built-in profiles", table(("Profile", "Differs from the defaults"), built_in)])


def differences(profile):
    changed = [key for key, rule in rules_of(Profile).items() if getattr(profile, key) != rule.default]
    notes = [f"`{key}`: {spelled(getattr(profile, key))}" for key in changed]
    return "; ".join(notes + ["groups earn hits sooner, and a pair alone still needs 0.92"] * profile.is_closed) or "no"


def commands(context):
    for name, command in context.command.commands.items():
        inner = click.Context(command, context, name, help_option_names=[])
        yield from commands(inner) if isinstance(command, click.Group) else [inner]


def commands_page():
    parts, shared, contents = [], {}, []
    for context in commands(click.Context(main, info_name="askonce")):
        command, title, own, common = context.command, context.command_path.removeprefix("askonce "), [], []
        for option in command.params:
            if isinstance(option, click.Option) and (record := option.get_help_record(context)):
                row = (f"`{record[0]}`", " ".join(record[1].split()))
                if option.opts[0] in _SHARED:
                    shared[option.opts[0]] = row
                    common.append(f"`{option.opts[0]}`")
                else:
                    own.append(row)
        contents.append((f"[`{title}`](#{title.replace(' ', '-')})", command.get_short_help_str(200)))
        usage = " ".join([context.command_path, *command.collect_usage_pieces(context)])
        parts += [f"## {title}", f"```\n{usage}\n```"]
        for paragraph in inspect.cleandoc(command.help).split("\n\n"):
            parts.append(f"```{paragraph[1:]}\n```" if paragraph.startswith("\b") else paragraph)
        parts += [table(("Option", "Meaning"), own)] if own else []
        parts += [f"It takes {', '.join(common)}."] if common else []
    introduction = "Options follow the subcommand. `--help` lists them, and `askonce --version` prints the version."
    overview = [introduction, table(("Command", "Does"), contents)]
    overview += ["## Shared options", table(("Option", "Meaning"), shared.values())]
    return page("Commands", [*overview, "## Exit status", table(("Status", "Meaning"), _EXIT_STATUS), *parts])


def pages():
    return {FOLDER / "commands.md": commands_page(), FOLDER / "settings.md": settings_page()}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, "utf-8", newline="\n")
