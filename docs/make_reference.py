"""Write docs/reference.md from the commands' help and the source of the public names. `make docs` runs it."""

import ast
import inspect
import textwrap
from collections.abc import Iterator
from pathlib import Path

from typer.core import TyperArgument, TyperCommand, TyperOption
from typer.main import get_command

import hf_bert_repro
from hf_bert_repro.cli.options import COMMAND_SECTIONS, app

PAGE = Path(__file__).with_name("reference.md")
PACKAGE = Path(hf_bert_repro.__file__).parent
INTRODUCTION = """# Reference

`make docs` generates this page from the code. Each command is also a function of the same name in `hf_bert_repro`,
where `--set` is the mapping `overrides` and [a table in memory](formats.md#data-in-memory) can stand for a file.
Recipe keys are under [training](launching.md#settings), [fine-tuning](finetuning.md#settings) and
[pre-training](pretraining.md#model-settings).

If a flag that takes one value is given two, the last counts, with a warning. Two values of `--model`, `--data`,
`--train`, `--validation`, `--input` or `--predictions` are refused, except for the models of `evaluate` and `sweep`."""


def render() -> str:
    """Return the page's text."""
    commands, definitions = get_command(app).commands, dict(_public_definitions())
    links = {title: (f"[`{name}`](#{name})" for name in names) for title, names in COMMAND_SECTIONS.items()}
    contents = "\n".join(f"- {title}: {', '.join(names)}" for title, names in links.items())
    blocks = [INTRODUCTION, f"{contents}\n- [Classes and other names](#classes-and-other-names)"]
    for title, names in COMMAND_SECTIONS.items():
        blocks.append(f"## {title}")
        for name in names:
            blocks += [f"### `{name}`", *_command(commands[name]), *_function(definitions.pop(name))]
    blocks.append("## Classes and other names")
    models = [name for name in definitions if name.startswith(("BertFor", "BertConfig", "BertModel", "BertPre"))]
    for name, node in definitions.items():
        if name not in models:
            blocks += [f"### `{name}`", *(_class(node) if isinstance(node, ast.ClassDef) else _function(node))]
    blocks += [
        "### The model's classes",
        "These take the arguments of the classes of the same names in `transformers`:",
    ]
    blocks.append(textwrap.fill(", ".join(f"`{name}`" for name in models) + ".", 120))
    return "\n\n".join(block for block in blocks if block) + "\n"


def _public_definitions() -> Iterator[tuple[str, ast.FunctionDef | ast.ClassDef]]:
    """Yield each public name with its definition. Parsing keeps the source's annotations, and imports no torch."""
    for line in _statements(PACKAGE / "__init__.pyi"):
        if isinstance(line, ast.ImportFrom):
            module = PACKAGE.joinpath(*line.module.split("."))
            statements = _statements(module / "__init__.py" if module.is_dir() else module.with_suffix(".py"))
            named = {node.name: node for node in statements if isinstance(node, ast.FunctionDef | ast.ClassDef)}
            yield from ((alias.name, named[alias.name]) for alias in line.names)


def _statements(path: Path) -> list[ast.stmt]:
    return ast.parse(path.read_text(encoding="utf-8")).body


def _command(command: TyperCommand) -> list[str]:
    about, _, examples = inspect.cleandoc(command.help).partition("\b\n")
    examples = textwrap.dedent(examples.partition("\n")[2])
    rows = [_flag(parameter) for parameter in command.params if not parameter.hidden]
    return [about.strip(), f"```sh\n{examples}\n```", "\n".join(["| Argument | Meaning |", "|---|---|", *rows])]


def _flag(parameter: TyperArgument | TyperOption) -> str:
    if isinstance(parameter, TyperArgument):
        usage = parameter.metavar or parameter.name.upper()
    else:
        usage = " ".join([", ".join([*parameter.opts, *parameter.secondary_opts]), parameter.metavar or ""]).strip()
    meaning = parameter.help
    if parameter.required:
        meaning += " Required."
    elif parameter.default not in (None, False):
        meaning += f" Default: `{parameter.default}`."
    return "| {} | {} |".format(*(cell.replace("|", r"\|") for cell in (f"`{usage}`", meaning)))


def _function(node: ast.FunctionDef, name: str | None = None) -> list[str]:
    node.args.args = [argument for argument in node.args.args if argument.arg not in ("self", "cls")]
    arguments = ast.unparse(node.args).replace(" ", "\0").replace(",\0", ", ")  # so that lines break only at commas
    result = f"\0->\0{ast.unparse(node.returns)}" if node.returns and node.name != "__init__" else ""
    signature = f"{name or node.name}({arguments}){result}"
    lines = textwrap.fill(signature, 116, subsequent_indent="    ", break_long_words=False, break_on_hyphens=False)
    return ["```text\n{}\n```".format(lines.replace("\0", " ")), ast.get_docstring(node) or ""]


def _class(node: ast.ClassDef) -> list[str]:
    blocks = [ast.get_docstring(node) or ""]
    fields = [f"`{ast.unparse(field)}`" for field in node.body if isinstance(field, ast.AnnAssign)]
    if public := [field for field in fields if not field.startswith("`_")]:
        blocks.append(f"Fields: {', '.join(public)}.")
    for method in (each for each in node.body if isinstance(each, ast.FunctionDef)):
        if method.name == "__init__":
            blocks += _function(method, node.name)
        elif method.name == "__call__" or not method.name.startswith("_"):
            if any(ast.unparse(decorator).endswith("property") for decorator in method.decorator_list):
                blocks.append(f"`{node.name}.{method.name}`: {ast.get_docstring(method) or 'a property.'}")
            else:
                blocks += _function(method, f"{node.name}.{method.name}")
    return blocks


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
