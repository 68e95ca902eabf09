"""Rewrites reference.md from the package's docstrings. Run it as `python docs/reference.py`."""

import ast
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs/reference.md"
INTRODUCTION = """\
# API reference

This page is made from the docstrings. [The Python API](python-api.md) shows these functions at
work. In shapes, N counts states and A counts actions."""

# Each entry is a module, a name in it, and the methods to show.
SECTIONS = {
    "Learning": [
        "agent VRCPI learn iterate env_steps save load close",
        "cli.agent make_agent",
        "experiment.run train",
        "experiment.loop Summary",
        "stats Stats mean_return record",
        "envs.vector Episode",
        "errors UsageError",
    ],
    "Using a policy": [
        "policy load_policy",
        "policy Policy predict probabilities actions describe save",
        "evaluation evaluate",
        "evaluation Evaluation score",
        "evaluation Returns mean ci95",
        "tools.export export",
        "tools.distil distil",
        "tools.certificate certify",
        "tools.certificate Certificate",
    ],
    "Writing an oracle": [
        "oracles.base Oracle fit probabilities stack merge adopt describe",
        "oracles.base greedy",
        "data.dataset Dataset sample batches weight",
        "data.dataset Batch",
        "data.states Inputs select",
        "data.states StateFormat features origins",
    ],
}


def markdown():
    from vrcpi_torch import __all__ as exported

    blocks = [INTRODUCTION]
    for title, entries in SECTIONS.items():
        blocks.append(f"## {title}")
        for module, name, *methods in map(str.split, entries):
            source = (ROOT / "vrcpi_torch" / f"{module.replace('.', '/')}.py").read_text("utf-8")
            home = "vrcpi_torch" if name in exported else f"vrcpi_torch.{module}"
            blocks += entry(member(ast.parse(source), name), home, methods, source.splitlines())
    return "\n\n".join(blocks) + "\n"


def entry(node, home, methods, lines):
    if isinstance(node, ast.FunctionDef):
        code = [signature(node.name, node)]
    elif node.name == "VRCPI":  # the only class here that users build themselves
        code = [signature(node.name, member(node, "__init__"))]
    else:
        fields = (each for each in node.body if isinstance(each, ast.AnnAssign))
        is_record = node.decorator_list or "NamedTuple" in map(ast.unparse, node.bases)
        code = [field_line(each, lines) for each in fields if is_record]
    yield f"### {node.name}"
    yield fenced(f"from {home} import {node.name}", *[""] * bool(code), *code)
    yield docstring(node)
    for method in (member(node, name) for name in methods):
        is_property = "property" in map(ast.unparse, method.decorator_list)
        yield f"#### {node.name}.{method.name}"
        yield from [] if is_property else [fenced(signature(method.name, method))]
        yield docstring(method)


def field_line(field, lines):
    """Its name and type, with the comment that follows it."""
    _, mark, comment = lines[field.end_lineno - 1].partition("  # ")
    return f"{field.target.id}: {ast.unparse(field.annotation)}{mark}{comment}"


def member(parent, name):
    [found] = (node for node in parent.body if getattr(node, "name", None) == name)
    return found


def signature(name, function):
    """Without annotations, which name the package's own aliases."""
    for argument in ast.walk(function.args):
        argument.annotation = None
    text = ast.unparse(function.args).removeprefix("self").removeprefix("cls").removeprefix(", ")
    if len(name) + len(text) > 80:
        text = "\n    " + text.replace(", ", ",\n    ") + ",\n"
    return f"{name}({text})".replace("'", '"')  # as ruff writes it


def docstring(node):
    text = ast.get_docstring(node)
    assert text, f"{node.name} is in the reference, and needs a docstring."
    return text


def fenced(*lines):
    """As `py`, since the tests run every block that is marked `python`."""
    return "\n".join(["```py", *lines, "```"])


if __name__ == "__main__":
    PAGE.write_text(markdown(), encoding="utf-8")
