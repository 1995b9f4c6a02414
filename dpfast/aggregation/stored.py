"""Releases as a ledger keeps them: a line of JSON, then each table as an Arrow stream."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import pyarrow as pa

from dpfast.accounting.losses import loss_from_json, loss_to_json
from dpfast.aggregation.explanation import BudgetPart, ColumnNoise, Explanation
from dpfast.aggregation.release import Contents, Release
from dpfast.aggregation.rollup import Addend
from dpfast.errors import DataError
from dpfast.formats import check_version
from dpfast.ledger_store.records import Answer, StoredAnswer

VERSION = 2


def answer_of(releases: Mapping[str, Release], is_job: bool) -> Answer:
    tables, streams = [], []
    for name, release in releases.items():
        contents, sink = release._contents, pa.BufferOutputStream()
        options = pa.ipc.IpcWriteOptions(compression="zstd")
        with pa.ipc.new_stream(sink, contents.table.schema, options=options) as writer:
            writer.write_table(contents.table)
        streams.append(sink.getvalue())
        tables.append(
            {
                "name": name,
                "bytes": len(streams[-1]),
                "explanation": asdict(contents.explanation),
                "addends": {column: asdict(each) for column, each in contents.addends.items()},
                "floored": contents.floored,
                "remainder": contents.remainder,
            }
        )
    header = {"version": VERSION, "loss": loss_to_json(contents.loss), "tables": tables}
    content = b"".join([json.dumps(header).encode(), b"\n", *streams])
    return Answer("job" if is_job else "release", content)


def read_releases(stored: StoredAnswer) -> dict[str, Release]:
    line, _, streams = stored.answer.content.partition(b"\n")
    origin = f'The stored answer "{stored.label}"'
    try:
        header = json.loads(line)
        if check_version("answer", VERSION, header["version"], origin) == 1:
            header["tables"] = [_from_version_1(header, len(streams))]
        loss, buffer, releases = loss_from_json(header["loss"]), pa.BufferReader(streams), {}
        for entry in header["tables"]:
            contents = Contents(
                pa.ipc.open_stream(buffer.read_buffer(entry["bytes"])).read_all(),
                loss,
                _explanation(entry["explanation"]),
                {column: Addend(**fields) for column, fields in entry["addends"].items()},
                tuple(entry["floored"]),
                entry["remainder"],
            )
            releases[entry["name"]] = Release(contents, replayed=True)
    except DataError:
        raise
    except (KeyError, TypeError, ValueError, OSError) as error:
        raise DataError(f"{origin} is damaged: {error}") from None
    return releases


def _explanation(fields: dict[str, Any]) -> Explanation:
    told: dict[str, Any] = {k: tuple(v) if isinstance(v, list) else v for k, v in fields.items()}
    told["budget"] = tuple(BudgetPart(**part) for part in told["budget"])
    told["columns"] = tuple(ColumnNoise(**column) for column in told["columns"])
    told["chosen"] = tuple(map(tuple, told["chosen"]))
    return Explanation(**told)


def _from_version_1(header: dict[str, Any], size: int) -> dict[str, Any]:
    """Version 1 has one table, and does not say which sums may be negative."""
    told = header["explanation"]
    addends = {
        column["name"]: {
            "signed": column["description"].startswith("the sum"),
            "deviation": column["deviation"],
            "gaussian": header["gaussian"],
        }
        for column in told["columns"]
        if column["name"] in header["additive"]
    }
    selected = told["groups"].startswith("Selected")
    return header | {
        "name": "",
        "bytes": size,
        "addends": addends,
        "explanation": told | {"selected": selected},
        "remainder": False,
    }
