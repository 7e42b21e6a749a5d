import json
from typing import Any

from skillhost import Diagnostic, Resolver, Skill, SkillError, estimate_tokens, tool


@tool
def check_draft(text: str) -> dict[str, Any]:
    """List a draft skill's departures from the specification, and estimate what it costs in tokens.

    Args:
        text: The whole SKILL.md, frontmatter included.
    """
    try:
        skill = Skill.from_text(text)
    except SkillError as error:
        return {"problems": [_sentence(problem) for problem in error.diagnostics]}
    try:
        with Resolver(skill, scopes=(), strict=True) as resolver:
            problems = resolver.diagnostics
    except SkillError as error:
        problems = list(error.diagnostics)
    return {
        "problems": [_sentence(problem) for problem in problems],
        "tokens_in_every_conversation": estimate_tokens(f"{skill.name} {skill.description}"),
        "tokens_when_loaded": estimate_tokens(skill.body),
        "body_lines": len(skill.body.splitlines()),
    }


@tool
def rank_descriptions(descriptions: dict[str, str], requests: list[str]) -> dict[str, list[str]]:
    """For each request, give the skills that a keyword search finds, best first.

    Args:
        descriptions: Each competing skill's description, by the skill's name.
        requests: What users might ask, in their own words.
    """
    skills = [
        Skill.from_text(f"---\nname: {_yaml(name)}\ndescription: {_yaml(description)}\n---\n")
        for name, description in descriptions.items()
    ]
    with Resolver(*skills, scopes=()) as resolver:
        return {request: [skill.name for skill in resolver.search(request, limit=3)] for request in requests}


def _yaml(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _sentence(problem: Diagnostic) -> str:
    return f"{f'Line {problem.line}: ' if problem.line else ''}{problem.message} {problem.remedy}".strip()
