"""Tests such as `email not in (...)` on the unit's column, which match every spelling of an id."""

from dataclasses import replace

import pyarrow as pa

from dpfast.tables.casts.canonical import canonical
from dpfast.tables.casts.cells import stripped
from dpfast.tables.expr.evaluation import Evaluator
from dpfast.tables.expr.formulas import Formulas
from dpfast.tables.expr.function import TEXT
from dpfast.tables.expr.terms import Term

_CANONICAL = "canonical id"


class IdEvaluator(Evaluator):
    """Also computes the terms that `with_id_tests` adds."""

    def value(self, term: Term) -> pa.Array:
        if term.operator == _CANONICAL:
            return canonical(stripped(super().value(term.operands[0])))
        return super().value(term)


def with_id_tests(formulas: Formulas, unit: Term) -> Formulas:
    """Put both sides in canonical form wherever the unit is tested for equality with a value."""
    done: dict[int, Term] = {}  # terms may share operands

    def is_unit(term: Term) -> bool:
        while (term.operator, term.kind) in (("derived", TEXT), ("text", TEXT), ("convert", TEXT)):
            if term.operator == unit.operator == "derived" and term.value == unit.value:
                return True
            is_derived = term.operator == "derived"
            term = formulas.derived[term.value, term.kind] if is_derived else term.operands[0]
        is_named = term.operator == unit.operator and term.operator in ("column", "derived")
        return is_named and term.value == unit.value

    def is_id_test(term: Term) -> bool:
        if term.operator not in ("in", "==", "!="):
            return False
        others = [operand for operand in term.operands if operand.operator != "literal"]
        return len(others) == 1 and others[0].kind is TEXT and is_unit(others[0])

    def rewritten(term: Term) -> Term:
        if id(term) not in done:
            is_test = is_id_test(term)
            operands = tuple(map(_in_canonical_form if is_test else rewritten, term.operands))
            new = replace(term, operands=operands) if operands else term
            if is_test and term.operator == "in":
                new = replace(new, value=canonical(stripped(term.value)))
            done[id(term)] = new
        return done[id(term)]

    return replace(
        formulas,
        derived={key: rewritten(term) for key, term in formulas.derived.items()},
        where=formulas.where and rewritten(formulas.where),
        filters=tuple(map(rewritten, formulas.filters)),
    )


def _in_canonical_form(term: Term) -> Term:
    if term.operator != "literal":
        return Term(_CANONICAL, TEXT, (term,))
    return replace(term, value=canonical(stripped(term.value))) if term.kind is TEXT else term
