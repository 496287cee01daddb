"""Finds what is wrong with a generated program, without running any of it."""

import ast
import builtins
import importlib
import importlib.util
import inspect
import symtable
import sys
from collections.abc import Iterator
from typing import Any

from augury_core.auggie.auggie import Auggie

_OURS = ("auggie_sdk", "augury_core")
_GIVEN = {*dir(builtins), "__file__", "__annotations__", "__conditional_annotations__"}
_ACTS_ON_IMPORT = {"antigravity", "this", "idlelib", "turtledemo"}


def problems(program: str) -> list[str]:
    """A sentence for each fault: syntax, unknown names and modules, and calls that the API would refuse."""
    if error := compile_error(program):
        return [f"It does not compile: {error}."]
    tree, scope = ast.parse(program), symtable.symtable(program, "<program>", "exec")
    imported: dict[str, Any] = {}
    found = [*_imports(tree, imported), *_undefined(scope), *_misuses(tree, imported)]
    return list(dict.fromkeys(found))


def compile_error(program: str) -> Exception | None:
    try:
        compile(program, "<program>", "exec", dont_inherit=True)
        ast.parse(program)  # As objects, a tree may be too deep where the compiler's own is not.
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        return error
    return None


def _imports(tree: ast.Module, imported: dict[str, Any]) -> Iterator[str]:
    """Fills ``imported``. Only Augury and the standard library are loaded; other packages are looked for."""
    for node in ast.walk(tree):
        if not isinstance(node, ast.Import | ast.ImportFrom):
            continue
        for alias in node.names:
            path = "." * node.level + (node.module or "") if isinstance(node, ast.ImportFrom) else alias.name
            package = path.partition(".")[0]
            trusted = package in _OURS or package in sys.stdlib_module_names
            if alias.name == "*" or not package or "__main__" in path:
                yield "Import each name by itself, from an installed module."
            elif not trusted or package in _ACTS_ON_IMPORT:
                if package not in sys.modules and importlib.util.find_spec(package) is None:
                    yield f"The module {package} is not installed."
            elif (module := _module(path)) is None:
                yield f"There is no module {path}."
            elif isinstance(node, ast.Import):
                imported[alias.asname or package] = module if alias.asname else sys.modules[package]
            elif hasattr(module, alias.name) or (
                alias.name != "__main__" and _module(f"{path}.{alias.name}")
            ):
                imported[alias.asname or alias.name] = getattr(module, alias.name, None)
            else:
                yield f"{path} has no {alias.name}."


def _module(path: str) -> Any:
    try:
        return importlib.import_module(path)
    except ImportError:
        return None


def _undefined(top: symtable.SymbolTable) -> Iterator[str]:
    scopes = [top]
    for scope in scopes:
        scopes += scope.get_children()
    symbols = [s for scope in scopes for s in scope.get_symbols() if scope is top or s.is_global()]
    bound = {s.get_name() for s in symbols if s.is_assigned() or s.is_imported()}
    for name in sorted({s.get_name() for s in symbols if s.is_referenced()} - bound - _GIVEN):
        yield f"The name {name} is not defined."


def _misuses(tree: ast.Module, imported: dict[str, Any]) -> Iterator[str]:
    sample = Auggie()
    known = dict(imported)

    def meaning(node: ast.expr | None) -> Any:
        match node:
            case ast.Name(id=name):
                return known.get(name)
            case ast.Attribute(value=owner, attr=name) if inspect.ismodule(module := meaning(owner)):
                return getattr(module, name, None)
            case ast.Attribute(value=owner, attr=name) if meaning(owner) is sample:
                return getattr(sample, name) if inspect.isfunction(vars(Auggie).get(name)) else None
            case ast.Call(func=called) if meaning(called) in (Auggie, sample.session):
                return sample
        return None

    nodes = list(ast.walk(tree))
    for node in nodes * 2:  # Twice, because a function may use an agent that is made below it.
        match node:
            case (
                ast.Assign(targets=[ast.Name(id=name)], value=value)
                | ast.AnnAssign(target=ast.Name(id=name), value=value)
                | ast.withitem(optional_vars=ast.Name(id=name), context_expr=value)
            ) if meaning(value) is sample:
                known[name] = sample
            case ast.arg(arg=name, annotation=hint) if meaning(hint) is Auggie:
                known[name] = sample
    rebound = {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    rebound |= {n.arg for n in nodes if isinstance(n, ast.arg)}
    for node in nodes:
        match node:
            case ast.Attribute(value=owner, attr=attribute, ctx=ast.Load()) if subject := meaning(owner):
                name = ast.unparse(owner)
                is_module = inspect.ismodule(subject) and name not in rebound
                if (subject is sample or is_module) and not hasattr(subject, attribute):
                    yield f"Line {node.lineno}: {name} has no {attribute}."
            case ast.Call(func=called) if (f := meaning(called)) is Auggie or (
                getattr(f, "__self__", None) is sample
            ):
                yield from _bad_arguments(f, node)
    if not any(isinstance(node, ast.Call) and meaning(node.func) is Auggie for node in nodes):
        yield "It never makes an agent with Auggie()."


def _bad_arguments(function: Any, call: ast.Call) -> Iterator[str]:
    if any(isinstance(given, ast.Starred) for given in call.args) or not all(k.arg for k in call.keywords):
        return
    try:
        inspect.signature(function).bind(*call.args, **{str(keyword.arg): 0 for keyword in call.keywords})
    except TypeError as error:
        yield f"Line {call.lineno}: {function.__name__}() {error}."
