"""Private group-bys. `pipeline.py` has the steps, from a Request to its releases."""

from dpfast.aggregation.api import aggregate as aggregate
from dpfast.aggregation.metrics import *  # noqa: F403
from dpfast.aggregation.query import Table as Table
from dpfast.aggregation.release import Release as Release
from dpfast.aggregation.request import EACH_ROW as EACH_ROW
