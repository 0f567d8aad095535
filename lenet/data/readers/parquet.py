"""Parquet, as Hugging Face and pandas write it."""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
from pyarrow import parquet

from lenet.data.dataset import check_size, room
from lenet.data.readers.labels import named
from lenet.data.readers.listed import Listing
from lenet.data.readers.part import Part, Request
from lenet.data.readers.table import Block, read_table

BATCH = 1 << 22  # values decoded at a time


def read(path: Path, request: Request) -> list[Part]:
    with path.open("rb") as raw:
        file = parquet.ParquetFile(raw)
        schema = file.schema_arrow
        parts = read_table(str(path), schema.names, _blocks(file, path), Listing(path, request))
    return [_with_names(part, schema) for part in parts]


def _blocks(file: parquet.ParquetFile, path: Path) -> Iterator[Block]:
    """Few enough rows at a time that even a repeated giant value stays within the limit."""
    metadata = file.metadata
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    chunks = [group.column(c) for group in groups for c in range(metadata.num_columns)]
    values = sum(chunk.num_values for chunk in chunks)
    check_size(path, max(values, sum(c.total_uncompressed_size for c in chunks)), metadata.num_rows)
    texts = [c.total_uncompressed_size for c in chunks if c.physical_type == "BYTE_ARRAY"]
    size = min(BATCH * metadata.num_rows // max(values, 1), room() // 8 // max([1, *texts]))
    row = 1
    for batch in file.iter_batches(max(1, size), use_threads=False):
        yield Block(range(row, row := row + len(batch)), batch.columns)


def _with_names(part: Part, schema: pa.Schema) -> Part:
    """Hugging Face keeps the names of the classes in the metadata, and writes -1 for no label."""
    try:
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        classes = list(map(str, features[part.label_column]["names"]))
    except (TypeError, KeyError, ValueError):
        return part
    labels = ["" if label == "-1" else label for label in part.labels or ()]
    return named(replace(part, labels=labels if any(labels) else None), classes)
