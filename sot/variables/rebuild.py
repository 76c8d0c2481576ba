"""Records the recipe that turns simulated state back into real objects. Each Variable gives the terms for itself."""

from __future__ import annotations

import operator
from collections import deque
from collections.abc import Collection, Iterable, Mapping

from guards import ConstTracker, Tracker
from sot.ir.graph import Operand
from sot.variables.base import Mutable, Variable
from sot.variables.exceptions import GraphBreak, unsupported
from sot.variables.immutables import is_immutable
from sot.variables.recipes import (
    CallTerm,
    ChoiceTerm,
    ConstantTerm,
    Construction,
    DisplayTerm,
    Mutation,
    Recipe,
    RunTimeOperand,
    Term,
    UnpackedTerm,
)
from sot.variables.state.heap import NO_SLOTS, Objects, checked_slots, forwarded
from sot.variables.state.keys import LocalKey
from sot.variables.state.scope import EXPORTS, Scope


class Rebuilder:
    """Objects are made empty and filled afterwards, so identity, sharing and cycles survive.

    `boxes` has the objects that some values were loaded from, which are given back in place of copies.
    """

    def __init__(
        self,
        objects: Objects,
        *,
        is_rare: bool = False,
        scope: Scope | None = None,
        boxes: Mapping[Variable, Operand] | None = None,
    ) -> None:
        self.objects, self._scope, self._boxes = objects, scope, boxes or {}
        self.is_rare = is_rare  # On a rare path, a generator may stand in for one of Python's built-in iterators.
        self.built: dict[Variable, Term] = {}
        self.in_alternative = False  # Whether what is being built may turn out not to exist, and hold placeholders.
        self._steps: list[Construction | Mutation] = []
        self._last_steps: list[Mutation] = []
        self._operands: dict[RunTimeOperand, None] = {}
        self._trackers: dict[Tracker, None] = {}
        self._unfilled: deque[Mutable] = deque()
        self._filled: set[Mutable] = set()
        self._started: set[Variable] = set()

    # Terms.

    constant = ConstantTerm
    display = DisplayTerm
    unpacked = UnpackedTerm

    def known(self, value: object) -> Term:
        """An object of the user's that is guarded by identity, or a key that may contain one."""
        if is_immutable(value):
            return ConstantTerm(value)
        if type(value) is LocalKey:
            return self.build(value.variable)
        if type(value) is tuple:
            return DisplayTerm(tuple, [*map(self.known, value)])
        return self._tracked(ConstTracker(value))

    def operand(self, operand: Operand) -> Term:
        if not isinstance(operand, RunTimeOperand):
            return ConstantTerm(operand)
        self._operands[operand] = None
        return operand

    def _tracked(self, tracker: Tracker) -> Term:
        self._trackers[tracker] = None
        return tracker

    def call(self, function: object, /, *arguments: Term, **keywords: Term) -> CallTerm:
        return CallTerm(function, arguments, keywords)

    def choice(self, tag: Operand, alternatives: Mapping[int, Variable]) -> ChoiceTerm:
        before, self.in_alternative = self.in_alternative, True
        terms = {code: self.build(value) for code, value in alternatives.items()}
        self.in_alternative = before
        return ChoiceTerm(self.operand(tag), terms, is_nested=before)

    # Variables.

    def refusal(self, variable: Variable) -> GraphBreak:
        return unsupported(f"a {variable.type_name} made here is needed as a real object")

    def items(self, variables: Iterable[Variable]) -> list[Term]:
        return [*map(self.build, variables)]

    def build(self, variable: Variable) -> Term:
        """The real value of a Variable, which is made once however often it is asked for."""
        variable = forwarded(self.objects, variable)
        if (term := self.built.get(variable)) is not None:
            return term
        if variable.tracker is not None:
            return self._tracked(variable.tracker)
        if variable in self._boxes:
            return self.operand(self._boxes[variable])
        if self._scope and isinstance(variable, Mutable) and variable.born < self._scope.born:
            self._scope.imports[variable] = None
            return self.call(operator.getitem, self._tracked(EXPORTS), ConstantTerm(variable.born))
        if variable in self._started:
            raise unsupported(f"a {variable.type_name} that contains itself is needed as a real object")
        self._started.add(variable)
        if isinstance(variable, Mutable):
            return self.adopt(variable, variable.create(self, checked_slots(self.objects, variable)))
        return self._define(variable, variable.rebuild(self))

    def adopt(self, variable: Mutable, empty: Term) -> Term:
        """Makes an empty object the real value of the Variable. It is filled later."""
        checked_slots(self.objects, variable)
        self._unfilled.append(variable)
        return self._define(variable, empty)

    def _define(self, variable: Variable, term: Term) -> Term:
        if isinstance(term, Construction):
            self._steps.append(term)
        self.built[variable] = term
        return term

    def build_whole(self, variable: Variable) -> Term:
        """As `build`, and a container is complete from the next step on."""
        term = self.build(variable)
        if isinstance(variable, Mutable) and (variable in self.built or (variable.tracker and not self._scope)):
            self._fill(variable, term)
        return term

    def export(self, owner: Mutable) -> None:
        """For the recipes of a subroutine that the frames are calling."""
        self.emit(operator.setitem, self._tracked(EXPORTS), ConstantTerm(owner.born), self.build(owner))

    # Effects.

    def emit(self, function: object, /, *arguments: Term, unless: tuple[Term, Term] | None = None) -> None:
        self._steps.append(Mutation(CallTerm(function, arguments, {}), unless))

    def emit_last(self, function: object, /, *arguments: Term) -> None:
        """For a call that needs every container to be complete, such as one that places an iterator."""
        self._last_steps.append(Mutation(CallTerm(function, arguments, {})))

    def _fill(self, owner: Mutable, target: Term) -> None:
        if owner not in self._filled:
            self._filled.add(owner)
            owner.fill(self, target, self.objects.get(owner, NO_SLOTS))

    def apply_effects(self, written: Collection[Mutable]) -> None:
        """Writes the pending changes to objects from before the trace. `written` has all that may have any."""
        for owner in filter(written.__contains__, self.objects) if written else ():
            if self.objects[owner]:
                self._fill(owner, self.build(owner))

    def complete(self) -> None:
        while self._unfilled:
            owner = self._unfilled.popleft()
            self._fill(owner, self.built[owner])

    def finish(self, result: Term) -> Recipe:
        self.complete()
        return Recipe(self._steps + self._last_steps, result, tuple(self._operands), tuple(self._trackers))
