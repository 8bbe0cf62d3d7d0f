"""Finds every mutation of the broker's log and tiering, and weaves them all into a copy of it."""

import ast
import shutil
from collections import Counter
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path

from mechanical import probes

PACKAGE = "tiercheck_reference"
MUTATED_FOLDERS = ("log", "tiering")
FLIPPED, OFF_BY_ONE, DROPPED = "comparison flipped", "bound off by one", "call dropped"

_PROBES = "mutation_probes"
_OPPOSITES = [
    (ast.Lt, ast.GtE),
    (ast.Gt, ast.LtE),
    (ast.Eq, ast.NotEq),
    (ast.Is, ast.IsNot),
    (ast.In, ast.NotIn),
]
_TWINS = [(ast.Lt, ast.LtE), (ast.Gt, ast.GtE)]
_OPPOSITE_OF = dict(_OPPOSITES) | {second: first for first, second in _OPPOSITES}
_TWIN_OF = dict(_TWINS) | {second: first for first, second in _TWINS}


@dataclass(frozen=True)
class Mutation:
    """One small change. Its name stays the same when other code is added or moved."""

    name: str
    kind: str
    file: str
    line: int


def weave_copy(package, folder):
    """Copies the package into `folder`. Returns the mutations, in the order of their numbers."""
    copy = Path(folder, PACKAGE)
    shutil.copytree(package, copy)
    shutil.copy(probes.__file__, copy / f"{_PROBES}.py")
    mutations = []
    for path in sorted(path for name in MUTATED_FOLDERS for path in (copy / name).rglob("*.py")):
        woven = weave(path.read_text("utf-8"), path.relative_to(copy).as_posix(), mutations)
        path.write_text(f"from {PACKAGE} import {_PROBES}\n{woven}\n", "utf-8")
    if len(mutations) > probes.MAX_MUTATIONS:
        raise ValueError(f"there are {len(mutations)} mutations: raise MAX_MUTATIONS")
    return mutations


def weave(source, file, mutations):
    """Returns the source with a probe for each of its mutations, and appends those."""
    return ast.unparse(_Weaver(file, mutations).visit(ast.parse(source)))


class _Weaver(ast.NodeTransformer):
    """Only code in functions is mutated, since a mutation is switched on after the import."""

    def __init__(self, file, mutations):
        self._file = file
        self._mutations = mutations
        self._scopes = []
        self._namesakes = Counter()

    def visit(self, node):
        if isinstance(node, ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
            self._scopes.append(node)
            node.body = [self.visit(statement) for statement in node.body]
            return self._scopes.pop()
        is_in_a_function = self._scopes and not isinstance(self._scopes[-1], ast.ClassDef)
        return super().visit(node) if is_in_a_function or isinstance(node, ast.Module) else node

    def visit_Compare(self, node):
        sound = deepcopy(node)
        self.generic_visit(node)
        links, left = [], node.left
        for index, right in enumerate(node.comparators):
            following = None
            if index + 1 < len(node.ops):  # the middle of a chain is evaluated once
                following = ast.Name(f"operand_{len(self._mutations)}")
                right = ast.NamedExpr(following, right)
            links.append(self._link(sound, index, left, right))
            left = following
        return links[0] if len(links) == 1 else ast.BoolOp(ast.And(), links)

    def visit_BinOp(self, node):
        if not isinstance(node.op, ast.Add | ast.Sub) or ast.unparse(node.right) != "1":
            return self.generic_visit(node)
        is_on = _probe("is_on", self._add(OFF_BY_ONE, node, ast.unparse(node.left)))
        one = ast.IfExp(is_on, ast.Constant(0), node.right)
        return ast.BinOp(self.visit(node.left), node.op, one)

    def visit_Expr(self, node):
        call = node.value.value if isinstance(node.value, ast.Await) else node.value
        # No requirement is about the text of a broker's log.
        if not isinstance(call, ast.Call) or ast.unparse(call.func).startswith("logger."):
            return self.generic_visit(node)
        is_on = _probe("is_on", self._add(DROPPED, node, "pass"))
        return ast.If(ast.UnaryOp(ast.Not(), is_on), [self.generic_visit(node)], [])

    def _link(self, sound, index, left, right):
        """One operator of a comparison, with its mutations."""
        kind = type(sound.ops[index])

        def add(mutation_kind, replacement):
            mutated = deepcopy(sound)
            mutated.ops[index] = replacement()
            return self._add(mutation_kind, sound, ast.unparse(mutated))

        holds = ast.Compare(left, [kind()], [right])
        if kind in _TWIN_OF:
            number = add(OFF_BY_ONE, _TWIN_OF[kind])
            holds = _probe("ordered", number, ast.Constant(kind.__name__), left, right)
        is_flipped = _probe("is_on", add(FLIPPED, _OPPOSITE_OF[kind]))
        return ast.Compare(holds, [ast.NotEq()], [is_flipped])

    def _add(self, kind, node, replacement):
        function = ".".join(scope.name for scope in self._scopes)
        name = f"{self._file} {function}: {ast.unparse(node)} => {replacement}"
        self._namesakes[name] += 1
        if self._namesakes[name] > 1:
            name += f" #{self._namesakes[name]}"
        self._mutations.append(Mutation(name, kind, self._file, node.lineno))
        return len(self._mutations) - 1


def _probe(function, number, *arguments):
    return ast.Call(
        ast.Attribute(ast.Name(_PROBES), function), [ast.Constant(number), *arguments], []
    )
