"""The variables that dashboards share, and the only ways in which a variable enters SQL.

Grafana's `sqlstring` format doubles each single quote, as SQL wants. It also puts a backslash before each double quote,
which in SQL is just another character, so `one` takes it out again and `among` puts it on the other side too.
"""

from .model import Variable

# What All expands to. No name is empty, and unlike a list of the options this also admits rows that have no value.
ALL = "''"


def one(variable: str) -> str:
    """The value of a variable that picks one."""
    return rf"""replace(${{{variable}:sqlstring}}, '\"', '"')"""


def among(variable: str, text: str) -> str:
    """Whether the expression `text` is among the values of a variable that picks many."""
    values = f"(${{{variable}:sqlstring}})"
    return rf"""({ALL} IN {values} OR replace({text}, '"', '\"') IN {values})"""


def in_range(column: str) -> str:
    """Whether a timestamp is in the time range. The data sources' own macros differ, and one cuts to whole seconds."""
    return f"{column} BETWEEN to_timestamp_millis(${{__from}}) AND to_timestamp_millis(${{__to}})"


def _values(column: str, table: str, condition: str) -> str:
    distinct = f"SELECT DISTINCT {column} FROM {table} WHERE {column} IS NOT NULL AND {condition}"
    return f"SELECT CAST({column} AS text) AS choice FROM ({distinct}) ORDER BY {column}"


OF_RUN = f"run = {one('run')}"
OF_HOSTS = f"{OF_RUN} AND {among('host', 'host')}"
OF_RANKS = f"{OF_HOSTS} AND {among('rank', 'CAST(rank AS text)')}"
OF_STEPS = f"{OF_RANKS} AND {among('step', 'CAST(step AS text)')}"

NEWEST_RUNS = "SELECT run AS choice FROM runs ORDER BY started_at DESC, run"
RUN = Variable("run", NEWEST_RUNS, "one")
WITHIN_RUN = [
    RUN,
    Variable("host", _values("host", "traces", OF_RUN), "many"),
    Variable("rank", _values("rank", "traces", OF_HOSTS), "many"),
    Variable("step", _values("step", "steps", OF_RANKS), "many"),
]
