"""Who is compared, on what, and what each promises about its noise."""

import re
from dataclasses import dataclass
from importlib import metadata

import dpfast
from benchmarks.compare.works import PARTS, named

OURS = "dpfast"


@dataclass(frozen=True)
class Contender:
    """`requirements` is empty for dpfast, which runs from this checkout.

    `exact`: the noise has the stated distribution, with no floating-point approximation.
    `secure`: it comes from a cryptographic generator. Both are None where there is no noise.
    `main`: dpfast, or the peer that takes turns with it. These run at every size, however slow.
    `backend`: for dpfast on one of the machine's narrower backends.
    """

    name: str
    module: str
    requirements: tuple[str, ...]
    entered: tuple[str, ...]
    exact: bool | None = None
    secure: bool | None = None
    note: str = ""
    main: bool = False
    backend: str | None = None

    @property
    def import_name(self):
        return f"benchmarks.compare.contenders.{self.module}"

    @property
    def packages(self):
        return [re.match(r"[\w.-]+", each)[0] for each in self.requirements] or [OURS]

    def enters(self, work):
        return work in named(self.entered)


def _our_spark():
    try:
        return f"pyspark=={metadata.version('pyspark')}"
    except metadata.PackageNotFoundError:
        return "pyspark"


_NOISE = ("laplace", "gaussian")
_BEFORE_HADAMARD = tuple(work.name for work in named(["local"]) if work.method != "hadamard")
_RANDOMIZING = tuple(work.name for work in named(["local"]) if "tally" not in work.name)
_NARROWER = tuple(
    Contender(
        f"{OURS}, {backend}", "dpfast", (), ("noise", "privatize", *_RANDOMIZING), True, True,
        "What a processor with narrower vectors would run.", backend=backend,
    )
    for backend in dpfast.backends()[1:-1]
)  # fmt: skip

ROSTER = (
    Contender(OURS, "dpfast", (), PARTS, exact=True, secure=True, main=True),
    *_NARROWER,
    Contender(
        "NumPy", "numpy", ("numpy",), ("noise", "privatize", "local"), False, False,
        "Its noise is floats, left unrounded. The local protocols are vectorised by hand.",
        main=True,
    ),
    Contender(
        "constant fill", "fill", ("numpy",), _NOISE,
        note="Fills a fresh int64 array with one number: the limit for any sampler.",
    ),
    Contender(
        "OpenDP", "opendp", ("opendp[polars]>=0.16", "polars", "numpy"),
        (*_NOISE, "privatize", "binary-randomize", "integer-keys"), True, True,
        "Its group-by is calibrated beforehand and keeps the first groups of a unit, not a "
        "sample. Binary response is one bit vector.",
    ),
    Contender(
        "python-dp", "python_dp", ("python-dp", "numpy"), (*_NOISE, "privatize"), False, True,
        "Google's C++ library. It rounds fine-grained noise: not the discrete distributions.",
    ),
    Contender(
        "diffprivlib", "diffprivlib", ("diffprivlib", "scikit-learn==1.7.2"),
        (*_NOISE, "binary-randomize"), False, True,
        "Its samplers compute their probabilities in floating point.",
    ),
    Contender("Tumult Core", "tumult_core", ("tmlt.core", "numpy<2"), _NOISE, True, True),
    Contender(
        "Polars", "polars", ("polars", "numpy"), ("groupby",),
        note="No privacy. The quickest of its lazy engines and its eager call.", main=True,
    ),
    Contender(
        "DuckDB", "duckdb", ("duckdb", "numpy", "pyarrow"), ("groupby",),
        note="No privacy; reads its own table.",
    ),
    Contender(
        "Polars, bounded by hand", "polars_bounded", ("polars", "numpy"), ("groupby",),
        note="dpfast's bounds with no noise. It keeps a group's first rows, not a sample.",
    ),
    Contender(
        "DuckDB, bounded by hand", "duckdb_bounded", ("duckdb", "numpy", "pyarrow"), ("groupby",),
        note="dpfast's bounds with no noise. It keeps a group's first rows, not a sample.",
    ),
    Contender(
        "PipelineDP", "pipeline_dp",
        ("pipeline-dp", "dp-accounting", "pandas", "pyarrow", _our_spark()),
        ("integer-keys", "spark"), False, True,
        "Noise from python-dp. Runs on the same version of Spark as dpfast.",
    ),
    Contender(
        "Tumult Analytics", "tumult_analytics", ("tmlt.analytics", "numpy<2"), ("spark",),
        True, True, "Runs on the version of Spark that it pins.",
    ),
    Contender(
        "pure-ldp", "pure_ldp", ("pure-ldp", "scikit-learn", "statsmodels", "xxhash<4"),
        ("local",), False, False, "At each stage, the quicker of its two Hadamard protocols.",
    ),
    Contender(
        "multi-freq-ldpy", "multi_freq_ldpy", ("multi-freq-ldpy", "xxhash<4"),
        _BEFORE_HADAMARD, False, False, "It has no Hadamard response.",
    ),
    Contender(
        "dp-accounting", "dp_accounting", ("dp-accounting",), ("accounting",),
        note="Its PLD accountant with default settings.", main=True,
    ),
)  # fmt: skip
