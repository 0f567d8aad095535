"""Cutting code out of `lenet.functional`, with everything that it needs to stand alone."""

import ast
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

PACKAGE = "lenet.functional"
# An `if` with this comment only saves time or serves a rare case, so a student is spared it.
ASIDE = re.compile(r"^( +)if .*:  # a (?:shortcut|special case)\b.*\n(?:\1 .*\n)+", re.MULTILINE)


class Module:
    def __init__(self, name: str) -> None:
        self.name = name
        file = Path(__file__).parents[2].joinpath(*name.split(".")).with_suffix(".py")
        self.text = ASIDE.sub("", file.read_text("utf-8"))
        self.tree = ast.parse(self.text)
        self.nodes = {name: node for node in self.tree.body for name in _bound_by(node)}

    def lines(self, node: ast.stmt) -> str:
        """With its decorators, and the comment on its last line."""
        first = min(part.lineno for part in [node, *getattr(node, "decorator_list", [])])
        return "\n".join(self.text.splitlines()[first - 1 : node.end_lineno])

    def method(self, function: str, name: str) -> ast.FunctionDef:
        parts = ast.iter_child_nodes(self.nodes[function])
        return next(p for p in parts if isinstance(p, ast.FunctionDef) and p.name == name)


@cache
def module(name: str) -> Module:
    return Module(name)


class Excerpt:
    """The imports and definitions that some code needs, each before its first use."""

    def __init__(self) -> None:
        self.imports: dict[str, set[str]] = {}  # the start of a line → the names that end it
        self.definitions: dict[str, str] = {}

    def copy(self, home: Module, node: ast.stmt) -> str:
        """The node's text, to be placed after the definitions."""
        text = home.lines(node)
        for part in ast.walk(node):
            match part:
                case ast.Attribute(ast.Name(alias), name) if other := _module_called(alias, home):
                    self.need(other, name)
                    text = text.replace(f"{alias}.{name}", name)
                case ast.Name(name, ast.Load()) if not _module_called(name, home):
                    self.need(home, name)
        return text

    def need(self, home: Module, name: str) -> None:
        match node := home.nodes.get(name):
            case None:  # a local variable, or a builtin
                pass
            case ast.ImportFrom(str(origin)) if origin.startswith(PACKAGE):
                self.need(module(origin), name)
            case ast.ImportFrom(origin):
                self.imports.setdefault(f"from {origin} import ", set()).add(name)
            case ast.Import():
                self.imports[home.lines(node)] = set()
            case _ if name not in self.definitions:
                self.definitions[name] = self.copy(home, node)

    def text(self) -> str:
        lines = [start + ", ".join(sorted(names)) for start, names in self.imports.items()]
        lines.sort(key=lambda line: (line.startswith("from"), line))
        constants = [text for name, text in self.definitions.items() if text.startswith(name)]
        others = [text for text in self.definitions.values() if text not in constants]
        paragraphs = [
            [line for line in lines if "torch" not in line],
            [line for line in lines if "torch" in line],
            constants,
        ]
        head = "\n\n".join("\n".join(paragraph) for paragraph in paragraphs if paragraph)
        return "\n\n\n".join([head, *others])


def _module_called(alias: str, home: Module) -> Module | None:
    match home.nodes.get(alias):
        case ast.ImportFrom(origin, [imported]) if origin == PACKAGE:
            return module(f"{PACKAGE}.{imported.name}")
    return None


def _bound_by(node: ast.stmt) -> Iterator[str]:
    match node:
        case ast.FunctionDef(name) | ast.ClassDef(name):
            yield name
        case ast.Assign([ast.Name(name)]) | ast.AnnAssign(ast.Name(name)):
            yield name
        case ast.Import(names) | ast.ImportFrom(_, names):
            yield from (imported.asname or imported.name for imported in names)
