"""The requests that `spelled-ids.ledger` answered when every spelling of an id was a unit."""

import uuid

import pyarrow as pa
import pyarrow.parquet as pq

import dpfast

PEOPLE = range(1, 40)
IDS = {
    "padded": [f"{i:05}" for i in PEOPLE],
    "floats": [f"{i}.0" for i in PEOPLE],
    "capitals": [f"P{i}@Example.org" for i in PEOPLE],
    "hex": [uuid.UUID(int=2**127 + i).hex for i in PEOPLE],
}


def answers(ledger, folder):
    def ask(label, data, **more):
        metrics = [dpfast.Count()]
        limits = {"max_rows_per_group": 1, "epsilon": 0.01}
        release = dpfast.aggregate(
            data, unit="u", metrics=metrics, ledger=ledger, label=label, **limits, **more
        )
        return label, release.table["count"][0].as_py()

    for name, ids in IDS.items():
        (folder / f"{name}.csv").write_text("\n".join(["u", *ids]))
        yield ask(name, folder / f"{name}.csv")
    padded = IDS["padded"]
    yield ask("dictionary", pa.table({"u": pa.array(padded * 2).dictionary_encode()}))
    yield ask("joined", {"u": padded}, join=[dpfast.Join({"u": padded[5:]}, on="u")])
    yield ask("filtered", {"u": padded}, where="u not in ('00007')")
    pq.write_table(pa.table({"u": [100]}), folder / "numbers.parquet")
    yield ask("mixed", [folder / "floats.csv", folder / "numbers.parquet"], types={"u": "text"})
