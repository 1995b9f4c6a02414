"""The error to expect from a questions file, before there is any data."""

from dataclasses import asdict

import numpy as np
import pyarrow as pa

from dpfast.client import VERSION, total_variance
from dpfast.formats import to_json
from dpfast.local.questions.numbers import MeanQuestion
from dpfast.local.questions.questionnaire import Questions
from dpfast.local.questions.strings import String
from dpfast.parameters import Number
from dpfast.tables.arrays import from_numpy, integers, texts


def expected_errors(questions: Questions, devices: int, confidence: Number) -> pa.Table:
    """Return a row for each question. `error` is half the width of an interval."""
    plan, kinds = questions._plan, questions._kinds
    asked = max(round(devices * plan.asked / len(kinds)), 1)
    errors = [kind.expected_error(devices, asked, confidence) for kind in kinds]
    found = [
        round(kind.least_found(devices, asked)) if isinstance(kind, String) else None
        for kind in kinds
    ]
    return pa.table(
        {
            "question": texts([kind.question.name for kind in kinds]),
            "error": from_numpy(np.array(errors, float)),
            "error_of": texts(
                ["mean" if isinstance(kind, MeanQuestion) else "count" for kind in kinds]
            ),
            "found_from": integers(found, "int64"),
            "devices_asked": integers([asked] * len(kinds), "int64"),
            "method": texts([kind.oracle._title for kind in kinds]),
        }
    )


def plan_as_json(questions: Questions) -> bytes:
    """Return all that a client in another language needs. Numbers beyond 2**53 are text."""
    plan = questions._plan
    fields = {
        **asdict(plan),
        "epsilon": str(plan.epsilon),
        "lifetime_epsilon": str(plan.lifetime_epsilon),
        "questions": [{**asdict(each), "lie": str(each.lie)} for each in plan.questions],
    }
    return to_json("plan", VERSION, fields)


def why_asked(questions: Questions) -> str:
    """Say how epsilon is used, and what the alternatives would cost."""
    plan = questions._plan
    count, each = len(plan.questions), f"{float(plan.epsilon / plan.asked):.4g}"
    if count == 1:
        return f"Each device answers the one question at epsilon {each}."
    which = f"all {count}" if plan.asked == count else f"a random {plan.asked} of the {count}"
    text = f"Each device is asked {which} questions, at epsilon {each} each: the least variance."
    least = total_variance(plan.questions, plan.epsilon, plan.asked)
    for asked, way in ((1, "Asking one at the whole epsilon"), (count, "Dividing it among all")):
        if asked != plan.asked and least > 1e-9:
            ratio = total_variance(plan.questions, plan.epsilon, asked) / least
            text += f" {way} would give {ratio:,.2f} times as much."
    return text
