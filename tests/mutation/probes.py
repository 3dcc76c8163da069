"""Compiles a module with a switch at each decision, so that a mutant needs no import of its own.

While every switch is off, the probes note which mutants would have changed a value. Only a test
in which one would have can kill it, and no other is run. mutmut has no such filter, drops no operand,
and passes over properties and cached functions, where several verdicts are made.
"""

import ast
import operator
import sys
from importlib.machinery import PathFinder, SourceFileLoader
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

_FUNCTION = ast.FunctionDef | ast.AsyncFunctionDef
_BOUNDS = {ast.Lt: ("lt", "le"), ast.LtE: ("le", "lt"), ast.Gt: ("gt", "ge"), ast.GtE: ("ge", "gt")}


class Mutant(NamedTuple):
    module: str
    line: int
    function: str
    change: str

    def __str__(self):
        return f"{self.module}:{self.line} {self.function}: {self.change}"


class Probes:
    def __init__(self):
        self.mutants = []
        self.active = None
        self.reached = set()

    def add(self, mutant):
        self.mutants.append(mutant)
        return len(self.mutants) - 1

    def forced(self, number, truth, value):
        if bool(value) is truth:
            return value
        return self.replaced(number, truth, value)

    def replaced(self, number, other, value):
        self.reached.add(number)
        return other if number == self.active else value

    def bound(self, number, operators, left, right):
        value, other = (getattr(operator, name)(left, right) for name in operators)
        return value if value == other else self.replaced(number, other, value)


class Rewriter(ast.NodeTransformer):
    """Forces conditions, drops operands and statements, moves bounds and blanks hashed fields."""

    def __init__(self, probes, module, source, spared):
        self._probes, self._module, self._source, self._spared = probes, module, source, spared
        self._function = None
        self._truths = {}

    def visit(self, node):
        is_comparison = isinstance(node, ast.Compare)
        truths = self._truths.pop(node, (True, False) if is_comparison else ())
        if isinstance(node, ast.If | ast.IfExp):
            self._truths[node.test] = (True, False)
        elif isinstance(node, ast.comprehension):
            self._truths |= dict.fromkeys(node.ifs, (True, False))
        elif isinstance(node, ast.BoolOp):
            self._truths |= dict.fromkeys(node.values, (isinstance(node.op, ast.And),))
        if isinstance(node, _FUNCTION):
            return self._in_function(node)
        if self._function is None:
            return self.generic_visit(node)
        if isinstance(node, ast.Raise | ast.Assert | ast.arguments):
            return node
        changed = super().visit(node)
        for truth in truths:
            changed = self._probe("forced", node, f"is always {truth}", truth, changed)
        return changed

    def _in_function(self, node):
        if node.name not in self._spared:
            outer, self._function = self._function, node.name
            node.body = [self.visit(statement) for statement in node.body]
            self._function = outer
        return node

    def visit_Compare(self, node):
        self.generic_visit(node)
        if len(node.ops) > 1 or not (names := _BOUNDS.get(type(node.ops[0]))):
            return node
        return self._probe("bound", node, f"uses {names[1]}", names, node.left, *node.comparators)

    def visit_Call(self, node):
        fields = list(node.args)
        self.generic_visit(node)
        if getattr(node.func, "id", None) == "combine":
            node.args = list(map(self._blanked, fields, node.args))
        return node

    def visit_Return(self, node):
        self.generic_visit(node)
        parts = node.value.values if isinstance(node.value, ast.JoinedStr) else ()
        is_prose = any(isinstance(part, ast.Constant) and " " in part.value for part in parts)
        for part in () if is_prose else parts:
            if isinstance(part, ast.FormattedValue) and isinstance(part.value, ast.Attribute):
                part.value = self._blanked(part.value, part.value)
        return node

    def visit_Expr(self, node):
        return node if isinstance(node.value, ast.Constant) else self._skippable(node)

    def _skippable(self, node):
        self.generic_visit(node)
        runs = self._probe("replaced", node, "is skipped", False, ast.Constant(True))
        return ast.copy_location(ast.If(runs, [node], []), node)

    visit_AugAssign = _skippable

    def _blanked(self, original, field):
        if isinstance(field, ast.Starred):
            field.value = self._blanked(original, field.value)
            return field
        return self._probe("replaced", original, "is left out", "", field)

    def _probe(self, method, node, change, constant, *values):
        lines = self._source[node.lineno - 1 : node.end_lineno]
        lines[-1] = lines[-1][: node.end_col_offset]
        code = " ".join(b" ".join(lines)[node.col_offset :].decode().split())
        mutant = Mutant(self._module, node.lineno, self._function, f"`{code[:90]}` {change}")
        probe = ast.Attribute(ast.Name("__probes__", ast.Load()), method, ast.Load())
        arguments = [ast.Constant(self._probes.add(mutant)), ast.Constant(constant), *values]
        return ast.copy_location(ast.Call(probe, arguments, []), node)


def unknown_names(modules):
    """The modules and functions that do not exist. Nothing is imported to find out."""
    unknown = []
    for name, spared in modules.items():
        package, *below = name.split(".")
        path = Path(find_spec(package).origin).parent.joinpath(*below).with_suffix(".py")
        if not path.exists():
            unknown.append(name)
            continue
        nodes = ast.walk(ast.parse(path.read_bytes()))
        functions = {node.name for node in nodes if isinstance(node, _FUNCTION)}
        unknown += [f"{name}.{each}" for each in spared.split() if each not in functions]
    return unknown


def install(modules):
    """Before the modules are imported. No file is changed, and no bytecode is kept."""
    probes = Probes()

    class Loader(SourceFileLoader):
        def exec_module(self, module):
            source, name = self.get_data(self.path), module.__name__
            rewriter = Rewriter(probes, name, source.splitlines(), modules[name].split())
            tree = ast.fix_missing_locations(rewriter.visit(ast.parse(source)))
            module.__probes__ = probes
            exec(compile(tree, self.path, "exec"), vars(module))

    class Finder:
        @staticmethod
        def find_spec(name, path, target=None):
            if name in modules and (spec := PathFinder.find_spec(name, path)):
                spec.loader = Loader(name, spec.origin)
                return spec
            return None

    sys.meta_path.insert(0, Finder)
    return probes
