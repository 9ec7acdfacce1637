"""The part of a RAG system's source that its retrieval can depend on.

A prompt often shares a file with the retriever. The code that only `generate` reaches is left out
of the retriever's digest, and if that is uncertain the whole file counts.
"""

import ast
import hashlib
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from oloproof_runner.values import jsontext

_GENERATION_METHODS = ("generate", "count_tokens")
_GENERATION_OPTIONS = ("top_k", "token_budget", "citations_path")
# With any of these, code can reach a name that does not appear in it.
_REFLECTION = frozenset(
    {"getattr", "globals", "locals", "vars", "exec", "eval", "inspect", "__dict__", "__globals__"}
)
_UNREADABLE = (OSError, SyntaxError, ValueError, RecursionError)
_Function = ast.FunctionDef | ast.AsyncFunctionDef


@dataclass(frozen=True, slots=True)
class RetrieverCode:
    digest: str
    left_out: frozenset[str] = frozenset()
    """The names whose code the digest does not cover."""


def names_in(path: Path) -> set[str]:
    """Return every name that a module uses. An unreadable module counts as able to use any."""
    try:
        return _names([ast.parse(path.read_bytes())])
    except _UNREADABLE:
        return set(_REFLECTION)


def may_reach(used: set[str], names: Iterable[str]) -> bool:
    return not (used.isdisjoint(names) and used.isdisjoint(_REFLECTION))


def retriever_code(root: Path, files: dict[str, str], origin: str, name: str) -> RetrieverCode:
    """Return the digest of the code that the retrieval of the class `name` can depend on.

    `files` has the digest of each file that was read on import. `origin` is the class's module.
    """
    with suppress(*_UNREADABLE):
        source = Path(root, origin).read_bytes()
        if hashlib.sha256(source).hexdigest() == files[origin]:
            others = (Path(root, path) for path in files if path != origin and path.endswith(".py"))
            tree, elsewhere = ast.parse(source), {n for path in others for n in names_in(path)}
            if left_out := _cut_generation(tree, name, elsewhere):
                return RetrieverCode(jsontext.short_key(ast.dump(tree)), frozenset(left_out))
    return RetrieverCode(files[origin])


def _cut_generation(tree: ast.Module, name: str, elsewhere: set[str]) -> set[str]:
    """Remove the code that only generation reaches, and return its names: none if uncertain."""
    classes = [node for node in tree.body if isinstance(node, ast.ClassDef) and node.name == name]
    # Code that we cannot see may call `generate`: a base class, or anything that is passed `self`.
    if len(classes) != 1 or classes[0].bases or classes[0].keywords:
        return set()
    [cls] = classes
    methods = [n for n in cls.body if isinstance(n, _Function) and n.name in _GENERATION_METHODS]
    bodies = {method.name: method.body for method in methods}
    for method in methods:
        method.body = []
    if _passes_self(cls):
        return set()
    for call in cls.decorator_list:
        if not (isinstance(call, ast.Call) and "rag_system" in _names([call.func])):
            return set()
        call.keywords = [k for k in call.keywords if k.arg not in _GENERATION_OPTIONS]

    pure = {node: defined for node in tree.body if (defined := _pure_definition(node))}
    generation = _reached(_names(node for body in bodies.values() for node in body), pure)
    rest = [node for node in tree.body if pure.get(node) not in generation]
    used = _reached(_names(rest) | elsewhere, pure)
    if may_reach(used, bodies):
        return set()
    cut = (generation - used) & set(pure.values())
    tree.body = [node for node in tree.body if pure.get(node) not in cut]
    return {*cut, *bodies}


def _passes_self(cls: ast.ClassDef) -> bool:
    owners = {node.value for node in ast.walk(cls) if isinstance(node, ast.Attribute)}
    selves = (node for node in ast.walk(cls) if isinstance(node, ast.Name) and node.id == "self")
    return not owners.issuperset(selves)


def _pure_definition(node: ast.stmt) -> str | None:
    """Return the name that a statement binds, if running the statement does nothing else."""
    match node:
        case ast.FunctionDef(decorator_list=[]) | ast.AsyncFunctionDef(decorator_list=[]):
            return None if _calls(node.args) else node.name
        case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
            return None if _calls(node) else name
    return None


def _calls(node: ast.AST) -> bool:
    return any(isinstance(part, ast.Call | ast.NamedExpr) for part in ast.walk(node))


def _reached(names: set[str], definitions: dict[ast.stmt, str]) -> set[str]:
    while more := _names(node for node, name in definitions.items() if name in names) - names:
        names = names | more
    return names


def _names(nodes: Iterable[ast.AST]) -> set[str]:
    found: set[str] = set()
    for node in (part for whole in nodes for part in ast.walk(whole)):
        match node:
            case ast.Name(id=name) | ast.Attribute(attr=name) | ast.alias(name=name):
                found.add(name)
            case ast.Constant(value=str(text)) if text.isidentifier():
                found.add(text)
    return found
