"""The list of skillhost's own diagnostic codes. docs/diagnostics.md is generated from it."""

from typing import Literal, NamedTuple

Severity = Literal["error", "warning", "info"]


class Code(NamedTuple):
    """What one diagnostic code means, and what to do about it."""

    severity: Severity
    cause: str
    remedy: str
    strict: bool = False
    """Whether strict mode raises for it."""


CODES: dict[str, Code] = {
    # Reading a skill
    "unreadable": Code(
        "error",
        "A file or folder cannot be read, is not a regular file where one is needed, or links out of the skill.",
        "Make it a regular, readable file inside the skill's folder.",
        strict=True,
    ),
    "bad-archive": Code(
        "error",
        "An uploaded archive is damaged, unsafe or too large, or does not hold exactly one skill.",
        "Zip the skill's folder again, with nothing else beside it.",
    ),
    "not-utf8": Code("error", "The file is in another encoding.", "Save the file as UTF-8.", strict=True),
    "too-large": Code(
        "error",
        "A size, depth or count is past its limit.",
        "Make it smaller, or move material into separate files or skills.",
        strict=True,
    ),
    "no-frontmatter": Code(
        "error",
        "The file does not begin with a --- line.",
        "Begin the file with a --- line, name and description, and another ---.",
        strict=True,
    ),
    "unclosed-frontmatter": Code(
        "error", "No line closes the frontmatter.", "End the frontmatter with a line holding only ---.", strict=True
    ),
    "no-description": Code(
        "error",
        "The description is missing or empty.",
        "Add a description that says what the skill does and when to use it.",
        strict=True,
    ),
    "bad-manifest": Code(
        "error",
        "skill.json is not JSON, or lacks what it needs.",
        "Give skill.json a JSON object with name and main.",
        strict=True,
    ),
    "yaml-recovered": Code(
        "warning",
        "A value is not valid YAML, and was read as typed.",
        "Quote the value, or run skillhost check --fix.",
        strict=True,
    ),
    "stray-text": Code(
        "warning",
        "Text in the frontmatter belongs to no key.",
        "Move it below the closing ---, or indent it under a key.",
        strict=True,
    ),
    "duplicate-key": Code("warning", "A key appears twice.", "Keep one of them.", strict=True),
    "key-variant": Code(
        "warning",
        "A known key is written in another letter case, or with other separators.",
        "Rename the key, or run skillhost check --fix.",
        strict=True,
    ),
    "hash-in-description": Code(
        "warning",
        "YAML takes part of the description for a comment.",
        "Quote the description, or run skillhost check --fix.",
    ),
    "not-boolean": Code("warning", "An invocation switch is neither true nor false.", "Write true or false."),
    "no-name": Code(
        "warning", "The name is missing; the folder's is used.", "Add a name equal to the folder's.", strict=True
    ),
    "unsafe-name": Code(
        "warning",
        "The name could pass for a path, tag or terminal command; the folder's is used.",
        "Use lowercase letters, digits and hyphens.",
        strict=True,
    ),
    # The specification
    "name-format": Code(
        "warning",
        "The name is too long, or not in kebab-case.",
        "Use up to 64 lowercase letters, digits and single inner hyphens.",
        strict=True,
    ),
    "name-mismatch": Code(
        "warning", "The name differs from the folder's.", "Rename the skill or its folder.", strict=True
    ),
    "description-length": Code(
        "warning",
        "The description is over 1,024 characters.",
        "Shorten it, and move the detail into the body.",
        strict=True,
    ),
    "text-too-long": Code(
        "warning",
        "The text is over 100,000 tokens, which fills a model's context. It is never cut.",
        "Move most of it into files that the text names.",
    ),
    "field-format": Code(
        "warning",
        "compatibility or metadata has the wrong form.",
        "Write the field as the specification describes it.",
        strict=True,
    ),
    "unknown-key": Code(
        "warning",
        "A key is outside the specification. Reported only in strict mode.",
        "Move it under metadata.",
        strict=True,
    ),
    "yaml-style": Code(
        "warning",
        "Flow style, an anchor or a tag. Reported only by check --strict.",
        "Write it in plain block style, one key or list item to a line.",
        strict=True,
    ),
    "file-name-case": Code(
        "warning",
        "SKILL.md is spelt in another letter case.",
        "Rename the file to SKILL.md; other hosts miss it on Linux.",
    ),
    # Discovery
    "shadowed": Code(
        "warning", "Another skill has the same name and wins.", "Rename or remove one of the two if both are wanted."
    ),
    "dangling-link": Code("warning", "A link's target does not exist.", "Fix or remove the link."),
    "link-not-followed": Code(
        "warning",
        "A link leads to a folder above its own source.",
        "Point the link at a skill, or at a folder of skills.",
    ),
    "depth-limit": Code(
        "warning", "The search stopped at its limit.", "Move the skills up, or name the deeper folder as a source."
    ),
    "misplaced-skill": Code(
        "warning",
        "A SKILL.md lies directly in a user's or project's skills folder.",
        "Move it into a folder of its own.",
    ),
    "nested-skill": Code(
        "info", "A SKILL.md lies inside another skill.", "Move it beside its parent, or name its folder as a source."
    ),
    "marketplace": Code(
        "info",
        "A marketplace's plugin lives elsewhere, or no plugin lists a skill.",
        "Name the plugin or the folder as a source to load it.",
    ),
    "bad-plugin": Code(
        "warning",
        "An Agent Plugins manifest is invalid, so its skills load as those of a plain folder.",
        "Fix plugin.json.",
    ),
    "outside-collection": Code(
        "warning",
        "A skill names a file above the folder that was given as its source.",
        "Name the plugin's or the repository's root as the source.",
    ),
    "missing-requirement": Code(
        "warning",
        "A skill requires another that is absent, hidden or for the user alone.",
        "Add the required skill, or take it out of the list.",
    ),
    "renderer-failed": Code(
        "error", "A renderer raised an error, so the skill was not loaded.", "Tell the host's operator."
    ),
    "no-effect": Code(
        "info",
        "A skill has a key, variable or command that another host acts on and skillhost does not.",
        "See the table of vendors' keys in the manual.",
    ),
    "source-failed": Code(
        "error", "A source cannot be opened or listed.", "Check the source, then refresh.", strict=True
    ),
    "source-not-opened": Code(
        "warning",
        "A project's config names a source that needs a download or a command.",
        "Name it with -s, in Resolver(...) or in your user config.",
    ),
    "body-not-searched": Code(
        "info",
        "A source lists skills by their frontmatter, and no body is downloaded for the search index.",
        "Have the source set search_text on its entries.",
    ),
    # skillhost check
    "vague-description": Code(
        "warning",
        "The description names no subject, so a model cannot tell when to load the skill.",
        "Say what the skill does and when to use it, in the words of a user's request.",
    ),
    "similar-description": Code(
        "warning",
        "Two skills have nearly the same description, so a model cannot choose between them.",
        "Say in each what sets it apart, or merge the skills.",
    ),
    "missing-skill": Code(
        "warning",
        "A skill links to, or requires, a skill that is not in its library.",
        "Add that skill, or correct or remove the reference.",
    ),
    "catalog-cut": Code(
        "info",
        "The skills do not fit the catalog's default budget.",
        "Put what matters first in each description. skillhost catalog --costs shows every cut.",
    ),
    "no-skills": Code(
        "error",
        "A checked path, wheel or pack has no skill.",
        "Check the path. For a wheel, have the build include the skills' files as data.",
    ),
    "missing-file": Code(
        "error",
        "A wheel lacks a file that a skill links to.",
        "Have the build include the file as data, or fix the link.",
    ),
    "fix-failed": Code("error", "A repair could not be saved.", "Make the file and its folder writable."),
    "bad-wheel": Code("error", "A wheel cannot be unpacked or understood.", "Build the wheel again."),
    # Code
    "code-withheld": Code(
        "warning",
        "A skill's code is not trusted, so only its text loads.",
        "Review it with skillhost trust NAME, or pass trust=.",
    ),
    "tool-failed": Code(
        "warning",
        "A tool cannot be imported or given a schema.",
        "Fix the file; skillhost check --import-tools shows the result.",
    ),
    "tool-not-offered": Code(
        "warning",
        "A Python file defines a tool in a place from which tools are not collected.",
        "Keep each tool in a global of a file directly in tools/, or in a list there.",
    ),
    "bad-trust-store": Code(
        "warning",
        "The file of trusted digests cannot be read.",
        "Fix or delete the file, then trust the skills again.",
    ),
    # Plugins and config
    "plugin-failed": Code(
        "error",
        "A plugin raised an error, or misuses a hook.",
        "If the plugin is yours, fix it. Otherwise upgrade it, uninstall it, or list it in plugins.blocked.",
        strict=True,
    ),
    "plugin-clash": Code(
        "error",
        "Two plugins contribute under one name.",
        "Uninstall one of the two, or list it in plugins.blocked.",
        strict=True,
    ),
    "hook-order-ignored": Code(
        "warning",
        "A hook is marked `tryfirst` or `trylast`, which has no effect in skillhost.",
        "Use priority= on the records that the hook yields.",
    ),
    "bad-distribution": Code(
        "warning", "An installed distribution's registration is broken.", "Reinstall the distribution.", strict=True
    ),
    "validator-crashed": Code(
        "error",
        "A validator raised an error, which keeps the skill out.",
        "Report it to the plugin's authors, or list it in plugins.blocked.",
        strict=True,
    ),
    "missing-plugin": Code(
        "warning",
        "The config has settings for a plugin that is not installed.",
        "Install the plugin, or remove its settings.",
        strict=True,
    ),
    "unknown-setting": Code("warning", "The config has a key that nothing reads.", "Correct or remove the key."),
    "unmatched-name": Code(
        "warning",
        "An entry of `skills.disabled`, `include` or `exclude` names no skill.",
        "Correct or remove the entry.",
    ),
    "last-good-version": Code(
        "warning",
        "A skill's SKILL.md has become unreadable, so its earlier version stays on offer.",
        "Fix the file, or delete it to remove the skill.",
    ),
    "setting-ignored": Code(
        "warning",
        "A project's config sets what only the user or the host may.",
        "Move it to your user config or the host's.",
    ),
}
