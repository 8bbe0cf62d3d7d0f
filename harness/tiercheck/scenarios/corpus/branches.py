"""Which branches of a simulated broker's code a scenario takes.

A tracer such as coverage.py makes a scenario 2.7 times as slow on Python 3.11, which costs a search
more than it learns. So each branch gets one call that notes its number, as a fuzzer's compiler
would add. The functions get their own code back afterwards.
"""

import ast
import gc
import inspect
import pkgutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from types import CodeType, FunctionType, ModuleType

_NOTE = "__note_branch__"
_Function = ast.FunctionDef | ast.AsyncFunctionDef


class Branches:
    """The numbered branches of some packages, and those that have been taken."""

    def __init__(self, packages: Sequence[str]) -> None:
        self.places: list[str] = []  # the module and the line of each branch, by its number
        self.last_taken: frozenset[int] = frozenset()  # what `take` gave
        self._taken: set[int] = set()
        self._probed: dict[tuple[str, CodeType], CodeType] = {}  # by file and by plain code
        for package in packages:
            for module in _modules_of(package):
                self._compile(module)

    @contextmanager
    def probed(self) -> Iterator[None]:
        """Notes branches meanwhile. Code that differs from its source file is left as it is."""
        files = {file for file, _ in self._probed}
        plain = {
            each: each.__code__
            for each in gc.get_objects()
            if type(each) is FunctionType and each.__code__.co_filename in files
        }
        for function, code in plain.items():
            function.__globals__[_NOTE] = self._taken.add
            function.__code__ = self._probed.get((code.co_filename, code), code)
        try:
            yield
        finally:
            for function, code in plain.items():
                function.__code__ = code

    def take(self) -> frozenset[int]:
        """The branches that were taken since the last call."""
        self.last_taken = frozenset(self._taken)
        self._taken.clear()
        return self.last_taken

    def _compile(self, module: ModuleType) -> None:
        file, tree = inspect.getfile(module), ast.parse(inspect.getsource(module))
        plain = dict(_functions_in(compile(tree, file, "exec", dont_inherit=True)))
        _Prober(module.__name__, self.places).visit(tree)
        for name, code in _functions_in(compile(tree, file, "exec", dont_inherit=True)):
            self._probed[file, plain[name]] = code


@cache
def branches_of(packages: tuple[str, ...]) -> Branches:
    """Compiles the packages once in a process."""
    return Branches(packages)


class _Prober(ast.NodeVisitor):
    """A branch is a function, a loop's body, a handler, a case, or one way out of a condition."""

    def __init__(self, module: str, places: list[str]) -> None:
        self._module = module
        self._places = places
        self._depth = 0  # of functions; the code outside them has run already

    def visit(self, node: ast.AST) -> None:
        self._depth += isinstance(node, _Function)
        self.generic_visit(node)
        if self._depth:
            self._probe(node)
        self._depth -= isinstance(node, _Function)

    def _probe(self, node: ast.AST) -> None:
        if isinstance(node, ast.If):
            self._begin(node.body, node.body[0])
            self._begin(node.orelse, node)
        elif isinstance(
            node,
            _Function | ast.For | ast.AsyncFor | ast.While | ast.ExceptHandler | ast.match_case,
        ):
            self._begin(node.body, node.body[0])
        elif isinstance(node, ast.IfExp):
            node.body, node.orelse = self._noted(node.body), self._noted(node.orelse)
        elif isinstance(node, ast.BoolOp):
            node.values[1:] = map(self._noted, node.values[1:])

    def _begin(self, block: list[ast.stmt], at: ast.stmt) -> None:
        block.insert(0, ast.copy_location(ast.Expr(self._note(at)), at))

    def _noted(self, value: ast.expr) -> ast.expr:
        """The note gives None, so the expression keeps its value."""
        return ast.copy_location(ast.BoolOp(ast.Or(), [self._note(value), value]), value)

    def _note(self, at: ast.stmt | ast.expr) -> ast.expr:
        call = ast.Call(ast.Name(_NOTE, ast.Load()), [ast.Constant(len(self._places))], [])
        self._places.append(f"{self._module}:{at.lineno}")
        return ast.fix_missing_locations(ast.copy_location(call, at))


def _modules_of(name: str) -> Iterator[ModuleType]:
    package = import_module(name)
    for found in pkgutil.walk_packages(package.__path__, f"{name}."):
        if not found.ispkg:
            yield import_module(found.name)


def _functions_in(code: CodeType) -> Iterator[tuple[tuple[str, int], CodeType]]:
    """By name and line. A lambda has no name of its own, and comes with the function around it."""
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            if not inner.co_name.startswith("<"):
                yield (inner.co_qualname, inner.co_firstlineno), inner
            yield from _functions_in(inner)
