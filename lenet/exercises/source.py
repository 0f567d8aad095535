"""Cutting code out of our source or a teacher's, with everything that it needs to stand alone."""

import ast
import re
import textwrap
from collections.abc import Collection, Iterator
from copy import copy
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import Any

from lenet.errors import LenetError
from lenet.user_code import call

ROOT = Path(__file__).parents[2]
PACKAGES = ("lenet.functional", "lenet.backprop")  # which hold the answers
# An `if` that calls on `shortcuts`, or says that it is a shortcut or a special case, only saves
# time or serves a rare input. So a student is spared it, and its body.
ASIDE = re.compile(r"(?m)^( +)if .*(shortcuts\.|# a shortcut|# a special case).*\n(\1 .*\n)+")
GIVEN = "  # given"  # marks a line of an answer that the blank keeps
METHODS = frozenset({"example", "forward", "setup_context", "backward"})


class Module:
    """One of ours, or a teacher's, whose comments and docstrings may give the answer away."""

    def __init__(self, file: Path) -> None:
        self.file, self.is_ours = file, file.is_relative_to(ROOT / "lenet")
        self.text = ASIDE.sub("", file.read_text("utf-8")) if self.is_ours else _code_in(file)
        self.tree = ast.parse(self.text)
        self.nodes = {name: node for node in self.tree.body for name in _bound_by(node)}

    def lines(self, node: ast.stmt) -> str:
        """With its decorators, and the comment on its last line."""
        first = min(part.lineno for part in [node, *getattr(node, "decorator_list", [])])
        return "\n".join(self.text.split("\n")[first - 1 : node.end_lineno])

    def imported(self, name: str) -> "Module | None":
        """The module, if its code is to be copied: one of ours, or one of the teacher's."""
        if name.startswith(PACKAGES):
            return module(name) if _file_of(name, ROOT).is_file() else None
        if self.is_ours:
            return None
        roots = [self.file.parent]  # and the folders above it, as far as its package goes
        while (roots[-1] / "__init__.py").exists():
            roots.append(roots[-1].parent)
        files = (_file_of(name, root) for root in roots)
        return next((Module(file) for file in files if file.is_file()), None)

    def find(self, name: str) -> tuple["Module", Any]:
        """Where a name is defined, or else the import of it from a library."""
        match node := self.nodes.get(name):
            case ast.ImportFrom(str(origin)) if not _alias(node, name).asname:
                if (other := self.imported(origin)) and name in other.nodes:
                    return other.find(name)
        return self, node

    def module_called(self, name: str) -> "Module | None":
        match node := self.nodes.get(name):
            case ast.ImportFrom(origin):
                return self.imported(f"{origin or ''}.{_alias(node, name).name}")
            case ast.Import():
                return self.imported(_alias(node, name).name)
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
    return Module(_file_of(name, ROOT))


class Excerpt:
    """The imports and definitions that some code needs, each before its first use.

    Unless it is `solved`, no Function in it keeps its backward, nor what only that needs. Of a
    Function or a teacher's class, it keeps only the `members` with these names.
    """

    def __init__(self, solved: bool, members: Collection[str] = METHODS) -> None:
        self.solved, self.members = solved, members
        self.mentioned = set(members)  # and every other name that the code puts after a dot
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
            case ast.ImportFrom(origin):
                line = self.imports.setdefault(f"from {origin} import ", set())
                line.add(ast.unparse(_alias(node, name)))
            case ast.Import():
                self.imports[ast.unparse(node)] = set()
            case ast.ClassDef() if "backward" in home.members(name):
                self.function(home, name)
            case _:
                self.begun.update(_bound_by(node))
                self.definitions[name] = self.copy(home, node)

    def keeps(self, member: ast.stmt) -> bool:
        is_field = isinstance(member, ast.AnnAssign) and member.value is None
        return is_field or any(
            name in self.members or name[:2] == "__" for name in _bound_by(member)
        )

    def copy(self, home: Module, node: ast.stmt) -> str:
        """The node's text, to be placed after the definitions."""
        text = home.lines(node).replace(GIVEN, "")
        if isinstance(node, ast.ClassDef) and not home.is_ours:
            node = copy(node)
            node.body = [*filter(self.keeps, node.body)] or [ast.Pass()]
            text = textwrap.indent(ast.unparse(node), " " * node.col_offset)
        self.mentioned.update(re.findall(r"\.(\w+)", text))
        for name in _free_names(node):
            if other := home.module_called(name):
                for attribute in re.findall(rf"\b{name}\.(\w+)", ast.unparse(node)):
                    self.need(other, attribute)
                text = re.sub(rf"\b{name}\.(?=\w)", "", text)
            else:
                self.need(home, name)
        return text

    def function(self, home: Module, name: str, gradients: Collection[str] = ()) -> None:
        """A `torch.autograd.Function`. `gradients` are those that its blank asks for, if known."""
        members = home.members(name)
        defined = {key for key, (_, node) in members.items() if isinstance(node, ast.FunctionDef)}
        if not {"forward", "backward"} <= defined:
            raise LenetError(
                f"{home.file} has no class {name} with a def forward and a def backward; "
                "write one at its top level"
            )
        inputs = members["forward"][1].args.args
        if "setup_context" not in members:
            inputs = inputs[1:]  # the first is ctx
        returned = [f"d{x.arg}" if f"d{x.arg}" in gradients else "None" for x in inputs]
        ending = ", ".join(returned) if gradients else "a gradient or None for each input"
        self.begun.add(name)
        self.imports["import torch"] = set()
        texts = [
            self.blank(where, node, f", and return {ending}")
            if member == "backward" and not self.solved
            else self.copy(where, node)
            for member, (where, node) in members.items()
            if self.keeps(node)
        ]
        self.definitions[name] = f"class {name}(torch.autograd.Function):\n" + "\n\n".join(texts)

    def blank(self, home: Module, node: Any, ending: str = "") -> str:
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
        lines.append(f"{indent}# Replace the next line with your code{ending}.")
        return "\n".join([*lines, f"{indent}raise NotImplementedError"])

    def text(self) -> str:
        lines = [start + ", ".join(sorted(names)) for start, names in self.imports.items()]
        lines.sort(key=lambda line: (line.startswith("from"), line))
        torchs = [line for line in lines if "torch" in line]
        others = [line for line in lines if line not in torchs]
        parts = ["\n\n".join("\n".join(group) for group in (others, torchs) if group)]
        code = ("def ", "class ", "@")
        for is_code, texts in groupby(self.definitions.values(), lambda t: t.startswith(code)):
            parts.append(("\n\n\n" if is_code else "\n").join(texts))
        return "\n\n\n".join(parts)


def _file_of(module: str, root: Path) -> Path:
    path = root.joinpath(*module.split("."))
    return path / "__init__.py" if path.is_dir() else path.with_suffix(".py")


def _code_in(file: Path) -> str:
    """With no comment, and no string that stands as a statement."""
    tree = call(file.name, str(file), ast.parse, file.read_bytes(), file.name)
    for node in ast.walk(tree):
        if isinstance(body := getattr(node, "body", None), list):
            prose = [part for part in body if isinstance(part, ast.Expr)]
            prose = [part for part in prose if isinstance(part.value, ast.Constant)]
            body[:] = [part for part in body if part not in prose] or [ast.Pass()]
    return ast.unparse(tree)


def _alias(node: Any, name: str) -> Any:
    """The part of an import that binds this name."""
    return dict(zip(_bound_by(node), node.names, strict=True))[name]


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
