"""Objects that the graph uses in place."""

import dataclasses
import gc
import sys
import weakref

import numpy as np
import pytest

import sot
from tests.frontend.differential import BACKENDS, Box, agree, programs


class Body:
    def __init__(self, x, v=0.5, partner=None):
        self.x, self.v, self.partner = x, v, partner

    @property
    def energy(self):
        return self.v * self.v / 2

    def move(self, dt):
        self.x += self.v * dt

    def __add__(self, other):
        return Body(self.x + other.x, self.v + other.v)


class Anchor(Body):
    def move(self, dt):
        self.moves = getattr(self, "moves", 0) + 1


@dataclasses.dataclass(slots=True)
class Link:
    value: float
    next: object = None


def bodies(count=40, classes=(Body,)):
    made = [classes[n % len(classes)](n * 0.25, 1.0 - n % 3) for n in range(count)]
    for n, body in enumerate(made):
        body.partner = made[n * 7 % count] if n % 3 else None
    return made


def step(items, dt):
    total = 0.0
    for body in items:
        body.move(dt)
        if body.partner is not None:
            body.partner.v -= body.x * dt
        total += body.energy
    return total


test_attributes_methods_and_properties = programs((bodies(), 0.1), (bodies(75), 0.2), translations=2)(step)
test_a_few_classes_at_one_site = programs((bodies(classes=(Body, Anchor)), 0.1))(step)
test_an_object_that_is_there_twice = programs((bodies() * 2, 0.1))(step)


@programs((bodies(),))
def test_objects_that_are_made_on_each_trip(items):
    total, partial = Body(0.0), []
    for body in items:
        total = total + body
        partial.append(total)
    return total, partial


@programs((50,), (3,), (0,))
def test_a_linked_list(count):
    head = None
    for n in range(count):
        head = Link(n * 0.5, head)
    before = None
    while head is not None:
        head.next, before, head = before, head, head.next
    return before


@BACKENDS
def test_an_argument_that_is_also_in_the_list(backend):
    def push(items, first):
        for body in items:
            body.x += first.x
        return first.x

    items = bodies()
    agree(push, (items, Body(1.0)), (items, items[5]), backend=backend)


@BACKENDS
@pytest.mark.parametrize("odd", [3, 2**70, None, "text", np.float32(2), np.ones(2)])
def test_a_value_that_the_sample_missed(odd, backend):
    items = bodies(3000)
    for body in items:
        body.partner = None
    items[1777].v = odd
    agree(step, (items, 0.1), backend=backend, breaks=None)


def test_the_graph_does_not_grow_with_the_objects():
    reports = [sot.explain(sot.symbolic_translate(step, backend="numpy"), bodies(n), 0.1) for n in (30, 3000)]
    few, many = ((len(each.graphs[0].nodes), len(each.guards)) for each in reports)
    assert few == many


@BACKENDS
def test_references_are_counted_as_python_counts_them(backend):
    def rewire(items, stop):
        for n, body in enumerate(items):
            body.partner = items[n // 2] if n % 2 else Body(body.x, 1 / (stop - n))

    def counts(function, stop):
        items = bodies()
        try:
            function(items, stop)
        except ZeroDivisionError:
            items.pop()
        return [(sys.getrefcount(each), each.partner and sys.getrefcount(each.partner)) for each in items]

    captured = sot.symbolic_translate(rewire, backend=backend, fullgraph=True)
    for stop in (99, 99, 20, 20):
        assert counts(captured, stop) == counts(rewire, stop)


@BACKENDS
def test_what_is_dropped_is_freed_with_no_collection(backend):
    def unlink(items):
        for body in items:
            body.partner = None

    captured = sot.symbolic_translate(unlink, backend=backend, fullgraph=True)
    gc.disable()
    try:
        for _ in range(2):
            items = [Body(0.0, partner=Body(1.0)) for _ in range(40)]
            references = [weakref.ref(each) for body in items for each in (body, body.partner)]
            captured(items)
            assert [each() is None for each in references] == [False, True] * 40
            del items
            assert not any(each() for each in references)
    finally:
        gc.enable()


def test_verifying_changes_each_object_once():
    captured, mine, theirs = sot.symbolic_translate(step, verify=True, dynamic=True), bodies(), bodies()
    assert captured(mine, 0.1) == step(theirs, 0.1)
    assert [(each.x, each.v) for each in mine] == [(each.x, each.v) for each in theirs]


def test_cycles_that_a_long_loop_drops_are_collected_meanwhile():
    class Ring:
        pass

    def churn(rings, count):
        for n in range(count):
            ring = rings[n % len(rings)] = Ring()
            ring.itself = ring

    collections = []
    captured = sot.symbolic_translate(churn, fullgraph=True, dynamic=True)
    captured([Ring() for _ in range(40)], 100)
    gc.callbacks.append(lambda phase, info: collections.append(info["collected"]))
    try:
        captured([Ring() for _ in range(40)], 3_000_000)
    finally:
        gc.callbacks.pop()
    assert sum(map(bool, collections)) > 1 and gc.isenabled()


def writes_through_vars(boxes, attributes, first, all_attributes):
    attributes["value"] = 77
    return sum(box.value for box in boxes)


def reads_through_vars(boxes, attributes, first, all_attributes):
    for box in boxes:
        box.value += 1
    return attributes["value"]


def writes_through_many_vars(boxes, attributes, first, all_attributes):
    total = 0
    for each in all_attributes:
        each["value"] += 1
        total += first.value
    return total


def interleaves_both(boxes, attributes, first, all_attributes):
    total = 0
    for box in boxes:
        total += box.value
        attributes["value"] += 1
        total += box.value
    return total


@BACKENDS
@pytest.mark.parametrize(
    "program", [writes_through_vars, reads_through_vars, writes_through_many_vars, interleaves_both]
)
def test_an_instance_and_its_dict_are_one_state(program, backend):
    def outcome(function):
        boxes = [Box(n) for n in range(40)]
        return function(boxes, vars(boxes[3]), boxes[0], [*map(vars, boxes)]), boxes

    translated = sot.symbolic_translate(program, backend=backend, fullgraph=True)
    for _ in range(3):
        assert outcome(translated) == outcome(program)


def test_tuples_that_nest_without_bound():
    def nest(rows):
        path = ()
        for row in rows:
            path = tuple(row[:4])
        for _ in rows[:6]:
            path += (path,)
        return path

    agree(nest, ([[1, (2, 3), 4]] * 20,), breaks=None)
