"""Parquet, Excel workbooks and Hugging Face datasets."""

import datetime
import io
import re
import warnings
import zipfile
from collections.abc import Collection
from itertools import islice
from pathlib import Path
from typing import Any

from foreknow.errors import ForeknowError, first_line, import_extra, suggest
from foreknow.tasks.reading.files.table import (
    MAX_ROWS,
    FileTable,
    Grid,
    check_rows,
    find_header,
    from_grid,
    from_records,
)
from foreknow.tasks.reading.files.text import check_size


def read_parquet(name: str, data: bytes) -> FileTable:
    """Read a Parquet file, within the limits on rows and size."""
    import pyarrow
    import pyarrow.parquet

    records, size = [], 0
    try:
        file = pyarrow.parquet.ParquetFile(io.BytesIO(data))
        check_rows(name, file.metadata.num_rows)
        check_size(name, sum(file.metadata.row_group(i).total_byte_size for i in range(file.num_row_groups)))
        for batch in file.iter_batches(256, use_threads=False):
            size += batch.nbytes
            check_size(name, size)
            records += batch.to_pylist()
    except (pyarrow.ArrowException, OSError) as error:
        raise ForeknowError(f"{name} is not valid Parquet ({first_line(error)}). Export it again.") from error
    return _numbered(name, records)


def _numbered(name: str, records: Any) -> FileTable:
    return from_records(name, ((f"row {number}", record) for number, record in enumerate(records, 1)))


def read_workbook(name: str, data: bytes, hints: Collection[str], sheet: str | None, headed: bool = False) -> FileTable:
    """Read the named sheet of an xlsx workbook, or the only one that holds a table."""
    import openpyxl

    try:
        check_size(name, sum(entry.file_size for entry in zipfile.ZipFile(io.BytesIO(data)).infolist()))
        with warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
            grids = {page.title: _grid(page) for page in book.worksheets}
    except ForeknowError:
        raise
    except Exception as error:  # ZIP, XML and openpyxl each raise their own kinds.
        raise ForeknowError(
            f"{name} is not a readable xlsx workbook ({first_line(error)}). Save it as xlsx or CSV, or "
            "unpack it if it is an archive."
        ) from error
    if sheet is not None and sheet not in grids:
        raise ForeknowError(f"{name} has no sheet {sheet!r}. {suggest(sheet, grids)}")
    fitting = [title for title, grid in grids.items() if find_header(grid, hints)[0]]
    fitting = [sheet] if sheet else fitting or [title for title, grid in grids.items() if grid]
    if len(fitting) > 1:
        raise ForeknowError(f"{name} has several sheets: {', '.join(fitting)}. Choose one: {name}#{fitting[0]}")
    return from_grid(name, grids[fitting[0]] if fitting else [], hints, headed)


def _grid(page: Any) -> Grid:
    page.reset_dimensions()
    rows = ([_shown(cell) for cell in row] for row in islice(page.iter_rows(), MAX_ROWS + 1))
    return [(line, cells) for line, cells in enumerate(rows, 1) if any(cells)]


def _shown(cell: Any) -> str:
    """Return a spreadsheet's cell as the text that its author sees."""
    value = cell.value
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    if isinstance(value, int | float) and not isinstance(value, bool):
        if "%" in cell.number_format:
            return f"{value * 100:.15g}%"
        digits = len(cell.number_format) if re.fullmatch("0+", cell.number_format) else 0
        return f"{value:.15g}".zfill(digits)
    return "" if value is None else str(value).strip()


def is_saved_dataset(path: Path) -> bool:
    """Tell whether a folder was written by `datasets`' save_to_disk."""
    return (path / "state.json").is_file() or (path / "dataset_dict.json").is_file()


def read_saved_dataset(path: Path, split: str | None) -> FileTable:
    """Read one split of a dataset that was saved to disk."""
    datasets = import_extra("datasets", "datasets")
    return _read_dataset(str(path), lambda: datasets.load_from_disk(str(path)), split)


def read_hub_dataset(source: str) -> FileTable:
    """Read a Hugging Face dataset: `hf:NAME`, `hf:NAME:CONFIG`, and either with `#SPLIT`."""
    datasets = import_extra("datasets", "datasets")
    address, _, split = source.partition("#")
    return _read_dataset(address, lambda: datasets.load_dataset(*address.split(":")[1:]), split or None)


def _read_dataset(name: str, load: Any, split: str | None) -> FileTable:
    try:
        dataset = load()
    except Exception as error:  # The hub, Arrow and datasets each raise their own kinds.
        raise ForeknowError(
            f"Cannot load the dataset {name}: {first_line(error)}. The form is hf:NAME[:CONFIG][#SPLIT]."
        ) from error
    if isinstance(dataset, dict):
        split = split or (next(iter(dataset)) if len(dataset) == 1 else None)
        if split not in dataset:
            raise ForeknowError(f"{name} has the splits {', '.join(dataset)}. Choose one: {name}#{max(dataset)}")
        dataset = dataset[split]
    check_rows(name, len(dataset))
    check_size(name, dataset.data.nbytes)
    return _numbered(name, dataset)
