"""Cutting code out of our source or a teacher's, with everything that it needs to stand alone."""

import ast
import re
import tokenize
from collections.abc import Iterator
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import Any

PACKAGES = ("lenet.functional", "lenet.backprop")  # which hold the answers
# An `if` with this comment only saves time or serves a rare case, so a student is spared it.
ASIDE = re.compile(r"^( +)if .*:  # a (?:shortcut|special case)\b.*\n(?:\1 .*\n)+", re.MULTILINE)
GIVEN = "  # given"  # marks a line of an answer that the blank keeps


class Module:
    def __init__(self, file: Path, text: str) -> None:
        self.file, self.text, self.tree = file, text, ast.parse(text)
        self.nodes = {name: node for node in self.tree.body for name in _bound_by(node)}

    def lines(self, node: ast.stmt) -> str:
        """With its decorators, and the comment on its last line."""
        first = min(part.lineno for part in [node, *getattr(node, "decorator_list", [])])
        return "\n".join(self.text.split("\n")[first - 1 : node.end_lineno])

    def imported(self, name: str) -> "Module | None":
        """The module, if its code is to be copied: one of ours, or one beside this file."""
        if name.startswith(PACKAGES):
            return module(name)
        beside = self.file.with_name(f"{name}.py")
        return module_at(beside) if beside.is_file() else None

    def find(self, name: str) -> tuple["Module", Any]:
        """Where a name is defined, or else the import of it from a library."""
        match node := self.nodes.get(name):
            case ast.ImportFrom(str(origin), names):
                (alias,) = (alias for alias in names if (alias.asname or alias.name) == name)
                if not alias.asname and (other := self.imported(origin)) and name in other.nodes:
                    return other.find(name)
        return self, node

    def module_called(self, name: str) -> "Module | None":
        match self.nodes.get(name):
            case ast.ImportFrom(origin, [alias]) if origin in PACKAGES:
                return module(f"{origin}.{alias.name}")
            case ast.Import([alias]):
                return self.imported(alias.name)
        return None

    def members(self, name: str) -> dict[str, tuple["Module", Any]]:
        """Of a class, with those that it inherits."""
        home, node = self.find(name)
        if not isinstance(node, ast.ClassDef):
            return {}
        bases = [home.members(base.id) for base in node.bases if isinstance(base, ast.Name)]
        own = {name: (home, part) for part in node.body for name in _bound_by(part)}
        return {name: member for each in [*reversed(bases), own] for name, member in each.items()}


@cache
def module(name: str) -> Module:
    path = Path(__file__).parents[2].joinpath(*name.split("."))
    file = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
    return Module(file, ASIDE.sub("", file.read_text("utf-8")))


def module_at(file: Path) -> Module:
    with tokenize.open(file) as source:
        return Module(file, source.read())


class Excerpt:
    """The imports and definitions that some code needs, each before its first use.

    Unless it is `solved`, no Function in it keeps its backward, nor what only that needs.
    """

    def __init__(self, solved: bool) -> None:
        self.solved = solved
        self.imports: dict[str, set[str]] = {}  # the start of a line → the names that end it
        self.definitions: dict[str, str] = {}
        self.begun: set[str] = set()  # a definition may mention its own name

    def define(self, name: str, text: str) -> None:
        self.begun.add(name)
        self.definitions[name] = text

    def need(self, home: Module, name: str) -> None:
        home, node = home.find(name)
        match node:
            case _ if node is None or name in self.begun:  # None for a builtin
                pass
            case ast.ImportFrom(origin, names):
                wanted = (alias for alias in names if (alias.asname or alias.name) == name)
                line = self.imports.setdefault(f"from {origin} import ", set())
                line.update(map(ast.unparse, wanted))
            case ast.Import():
                self.imports[ast.unparse(node)] = set()
            case ast.ClassDef() if "backward" in home.members(name):
                self.function(home, name)
            case _:
                self.begun.update(_bound_by(node))
                self.definitions[name] = self.copy(home, node)

    def copy(self, home: Module, node: ast.stmt) -> str:
        """The node's text, to be placed after the definitions."""
        text = home.lines(node).replace(GIVEN, "")
        for name in _free_names(node):
            if other := home.module_called(name):
                for attribute in re.findall(rf"\b{name}\.(\w+)", ast.unparse(node)):
                    self.need(other, attribute)
                text = re.sub(rf"\b{name}\.(?=\w)", "", text)
            else:
                self.need(home, name)
        return text

    def function(self, home: Module, name: str, returned: str = "") -> None:
        """A `torch.autograd.Function`, with only the members that a student needs."""
        self.begun.add(name)
        self.imports["import torch"] = set()
        members, texts = home.members(name), {}
        wanted = ["example", "forward", "setup_context", "backward"]
        for member in wanted:  # which grows
            if member in members and member not in texts:
                blank = member == "backward" and not self.solved
                where, node = members[member]
                text = self.blank(where, node, returned) if blank else self.copy(where, node)
                texts[member] = _indented(text, node.col_offset)
                wanted += re.findall(rf"\b(?:{name}|cls)\.(\w+)", text)
        body = "\n\n".join(texts[member] for member in members if member in texts)
        self.definitions[name] = f"class {name}(torch.autograd.Function):\n{body}"

    def blank(self, home: Module, node: ast.FunctionDef, returned: str = "") -> str:
        """A Function's backward, or a function of ours and its docstring, less the work."""
        margin, indent = " " * node.col_offset, " " * (node.col_offset + 4)
        for name in _free_names(node.args) + _free_names(node.returns or node.args):
            self.need(home, name)
        if margin:
            lines = [f"{margin}@staticmethod", f"{margin}def backward({ast.unparse(node.args)}):"]
        else:
            lines = home.text.split("\n")[node.lineno - 1 : node.body[0].end_lineno]
        for part in node.body:
            if home.lines(part).endswith(GIVEN):
                lines.append(self.copy(home, part))
            elif re.fullmatch(r"[^=\n]* = \w+\.saved_tensors", ast.unparse(part)):
                lines.append(indent + str(ast.get_source_segment(home.text, part)))
        ending = f", and return {returned}" if returned else ""
        lines.append(f"{indent}# Replace the next line with your code{ending}.")
        return "\n".join([*lines, f"{indent}raise NotImplementedError"])

    def text(self) -> str:
        lines = [start + ", ".join(sorted(names)) for start, names in self.imports.items()]
        lines.sort(key=lambda line: (line.startswith("from"), line))
        others, torchs = ([line for line in lines if ("torch" in line) == k] for k in (0, 1))
        parts = ["\n\n".join("\n".join(group) for group in (others, torchs) if group)]
        for is_code, texts in groupby(self.definitions.values(), _is_code):
            parts.append(("\n\n\n" if is_code else "\n").join(texts))
        return "\n\n\n".join(parts)


def _is_code(text: str) -> bool:
    return text.startswith(("def ", "class ", "@"))


def _indented(text: str, margin: int) -> str:
    """A member of a class at four spaces, since inherited ones may come from files that differ."""
    return re.sub(rf"(?m)^[ \t]{{{margin}}}", "    ", text)


def _free_names(node: ast.AST) -> list[str]:
    """Those that it reads and does not bind itself."""
    parts = list(ast.walk(node))
    names = [part for part in parts if isinstance(part, ast.Name)]
    local = {part.arg for part in parts if isinstance(part, ast.arg)}
    local |= {name.id for name in names if isinstance(name.ctx, ast.Store)}
    return [name.id for name in names if name.id not in local]


def _bound_by(node: ast.stmt) -> Iterator[str]:
    match node:
        case ast.FunctionDef(name) | ast.ClassDef(name) | ast.AnnAssign(ast.Name(name)):
            yield name
        case ast.Assign(targets):
            parts = (part for target in targets for part in getattr(target, "elts", [target]))
            yield from (part.id for part in parts if isinstance(part, ast.Name))
        case ast.Import(names) | ast.ImportFrom(_, names):
            yield from (alias.asname or alias.name.partition(".")[0] for alias in names)
