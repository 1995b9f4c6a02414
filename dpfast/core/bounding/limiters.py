"""What a scan is given to enforce `Limits`."""

from dpfast.core.bounding.max_groups import within_max_groups
from dpfast.core.bounding.max_rows import within_max_rows
from dpfast.engine.spec import Limiters

LIMITERS = Limiters(within_max_groups, within_max_rows)
