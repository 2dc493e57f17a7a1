"""Python's ADBC driver for Flight SQL."""

import pytest
from adbc_driver_flightsql import DatabaseOptions, dbapi
from support import ODD_NAMES, TOKEN


@pytest.fixture
def connection(odd):
    options = {DatabaseOptions.AUTHORIZATION_HEADER.value: f"Bearer {TOKEN}"}
    with dbapi.connect(f"grpc://{odd}", db_kwargs=options, autocommit=True) as connection:
        yield connection


def test_it_lists_the_tables_with_their_columns(connection):
    catalogs = connection.adbc_get_objects().read_all().to_pylist()
    schemas = [schema for catalog in catalogs for schema in catalog["catalog_db_schemas"]]
    tables = {table["table_name"]: table for schema in schemas for table in schema["db_schema_tables"]}
    assert set(tables) >= {"runs", "traces", "events", "kernels", "steps"}
    columns = [column["column_name"] for column in tables["runs"]["table_columns"]]
    assert columns == ["run", "traces", "events", "started_at", "ended_at"]


def test_it_runs_a_query_with_parameters(connection):
    sql = "SELECT run, module, sum(dur_ns) FROM kernels WHERE run = $1 AND dur_ns > $2 GROUP BY 1, 2 ORDER BY 3 DESC"
    with connection.cursor() as cursor:
        for run in ODD_NAMES:
            cursor.execute(sql, (run, 300_000))
            assert cursor.fetchall() == [(run, "jit_train_step", 3_390_000), (run, "jit_evaluate", 310_000)]
