"""pandas and xarray, as their users call them."""

import os
from pathlib import Path

import numpy
import pandas
import pytest
import xarray

import dagferry


def test_pandas_fetches_little_more_than_the_column_that_it_reads(sender, proxy):
    rows = int(os.environ.get("DAGFERRY_PARQUET_MEGABYTES", 60)) * 1_000_000 // (20 * 8)
    noise = numpy.random.default_rng(1)
    table = pandas.DataFrame({f"c{number}": noise.random(rows) for number in range(20)})
    os.mkdir("set")
    table.to_parquet("set/table.parquet")
    server = sender.serve("set")
    link = proxy(server.address)

    url, options = f"dagferry://{server.root}/table.parquet", {"sources": [link.address]}
    column = pandas.read_parquet(url, columns=["c7"], storage_options=options)

    pandas.testing.assert_frame_equal(column, table[["c7"]])
    size, crossed = Path("set/table.parquet").stat().st_size, link.data_bytes + link.other_bytes
    print(f"{crossed:,} of {size:,} bytes crossed, which is {crossed / size:.1%}")
    assert 0.04 * size < crossed < 0.15 * size


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
@pytest.mark.parametrize("consolidated", [True, False])
def test_xarray_opens_a_zarr_store_and_takes_no_lost_chunk_for_an_empty_one(
    sender, node, consolidated
):
    rain = numpy.random.default_rng(1).random((8, 50, 50))
    # Zarr stores no chunk that has only the fill value.
    rain[2] = numpy.nan
    written = xarray.Dataset({"rain": (("day", "y", "x"), rain)}, {"day": range(8)})
    chunks = {"rain": {"chunks": (1, 50, 50)}}
    written.to_zarr("set/store.zarr", encoding=chunks, consolidated=consolidated)
    server = sender.serve("set")

    opened = xarray.open_zarr(
        f"dagferry://{server.root}/store.zarr",
        storage_options={"sources": [server.address], "node": node},
        consolidated=consolidated,
    )

    xarray.testing.assert_identical(opened.isel(day=slice(6)), written.isel(day=slice(6)))
    Path("set/store.zarr/rain/c/7/0/0").unlink()
    with pytest.raises(dagferry.Error):
        opened.load()
