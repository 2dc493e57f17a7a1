//! An uploaded SQLite file, opened read-only and as untrusted.

use std::fmt::Write;
use std::ops::RangeInclusive;
use std::path::Path;

use parking_lot::Mutex;
use rusqlite::config::DbConfig;
use rusqlite::limits::Limit;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, OpenFlags};
use tempfile::TempPath;

use crate::Error;
use crate::content::Content;

const MAX_VALUE_BYTES: i32 = 64 << 20;
const MIN_ROWS_TO_SPLIT: i64 = 20_000;

pub(super) struct Database {
    uri: String,
    idle: Mutex<Vec<Connection>>,
    /// Plain tables only. Reading a view, a virtual table or a generated column would run the file's own SQL.
    pub tables: Vec<Table>,
    /// No table can have more rows than the file has bytes, unless its pages form a maze.
    max_rows: usize,
    _copy: Option<TempPath>,
}

pub(super) struct Table {
    pub name: String,
    pub columns: Vec<String>,
}

impl Table {
    pub(super) fn column(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|column| column == name)
    }
}

/// One row. A column that the table lacks is null.
#[derive(Clone, Copy)]
pub(super) struct Row<'a>(&'a rusqlite::Row<'a>);

impl<'a> Row<'a> {
    #[inline]
    pub(super) fn get(self, column: Option<usize>) -> ValueRef<'a> {
        column.and_then(|column| self.0.get_ref(column).ok()).unwrap_or(ValueRef::Null)
    }

    #[inline]
    pub(super) fn int(self, column: Option<usize>) -> Option<i64> {
        self.get(column).as_i64().ok()
    }

    pub(super) fn text(self, column: Option<usize>) -> Option<&'a [u8]> {
        self.get(column).as_bytes().ok()
    }
}

fn damaged(error: impl ToString) -> Error {
    Error::Invalid { format: "Nsight Systems export", problem: format!("{} (cut short or damaged)", error.to_string()) }
}

fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// `immutable` stops SQLite from taking locks, and from reading or making a journal beside the file.
fn uri(path: &Path) -> std::io::Result<String> {
    let bytes = std::path::absolute(path)?.into_os_string().into_encoded_bytes();
    let escaped = bytes.iter().fold(String::new(), |mut uri, byte| {
        let _ = write!(uri, "%{byte:02x}");
        uri
    });
    Ok(format!("file:{escaped}?immutable=1"))
}

impl Database {
    pub(super) fn open(content: &Content) -> Result<Self, Error> {
        let (uri, copy) = match content.path() {
            Some(path) => (uri(path)?, None),
            None => content.copy_to_disk().and_then(|copy| Ok((uri(&copy)?, Some(copy))))?,
        };
        let connection = connect(&uri).map_err(damaged)?;
        let tables = list_tables(&connection).map_err(damaged)?;
        Ok(Self { uri, idle: Mutex::new(vec![connection]), tables, max_rows: content.len(), _copy: copy })
    }

    /// Runs some work on a connection that no other thread is using.
    fn connected<T>(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> rusqlite::Result<T> {
        let idle = self.idle.lock().pop();
        let connection = idle.map_or_else(|| connect(&self.uri), Ok)?;
        let outcome = work(&connection);
        self.idle.lock().push(connection);
        outcome
    }

    /// Cuts a long table into one range of row ids for each thread. A short one gives none.
    pub(super) fn split(&self, table: &Table) -> Vec<RangeInclusive<i64>> {
        let sql = format!("SELECT (SELECT min(_rowid_) FROM {0}), (SELECT max(_rowid_) FROM {0})", quoted(&table.name));
        let bounds = self.connected(|connection| connection.query_row(&sql, [], |row| <(i64, i64)>::try_from(row)));
        let length = |(first, last): (i64, i64)| last.checked_sub(first).filter(|&length| length >= MIN_ROWS_TO_SPLIT);
        let Some(((first, last), length)) = bounds.ok().and_then(|bounds| Some((bounds, length(bounds)?))) else {
            return Vec::new();
        };
        let step = length / rayon::current_num_threads().clamp(2, 8) as i64 + 1;
        (first..=last).step_by(step as usize).map(|start| start..=start.saturating_add(step - 1)).collect()
    }

    pub(super) fn table(&self, name: &str) -> Option<&Table> {
        self.tables.iter().find(|table| table.name == name)
    }

    /// Visits each row of a table, or those in a range that [`Self::split`] gave.
    pub(super) fn scan(
        &self,
        table: &Table,
        ids: Option<RangeInclusive<i64>>,
        mut visit: impl FnMut(Row<'_>),
    ) -> Result<(), Error> {
        let columns: Vec<_> = table.columns.iter().map(|column| quoted(column)).collect();
        let filter =
            ids.map(|ids| format!("WHERE _rowid_ BETWEEN {} AND {}", ids.start(), ids.end())).unwrap_or_default();
        let sql = format!("SELECT {} FROM {} NOT INDEXED {filter}", columns.join(", "), quoted(&table.name));
        let ended = self.connected(|connection| {
            let mut statement = connection.prepare(&sql)?;
            let mut rows = statement.raw_query();
            for _ in 0..self.max_rows {
                let Some(row) = rows.next()? else { return Ok(true) };
                visit(Row(row));
            }
            Ok(false)
        });
        match ended {
            Ok(true) => Ok(()),
            Ok(false) => Err(damaged(format_args!("the rows of table {} never end", table.name))),
            Err(error) => Err(damaged(format_args!("{error}, in table {}", table.name))),
        }
    }

    /// Visits each row of a table, if there is one, with the positions of some of its columns.
    pub(super) fn scan_named<const N: usize>(
        &self,
        table: &str,
        columns: [&str; N],
        mut visit: impl FnMut(Row<'_>, [Option<usize>; N]),
    ) -> Result<(), Error> {
        self.table(table).map_or(Ok(()), |table| {
            let columns = columns.map(|name| table.column(name));
            self.scan(table, None, |row| visit(row, columns))
        })
    }

    pub(super) fn has_rows(&self, table: &Table) -> Result<bool, Error> {
        let sql = format!("SELECT 1 FROM {} LIMIT 1", quoted(&table.name));
        self.connected(|connection| connection.prepare(&sql)?.exists([])).map_err(damaged)
    }
}

fn connect(uri: &str) -> rusqlite::Result<Connection> {
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let connection = Connection::open_with_flags(uri, flags)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_DEFENSIVE, true)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_TRUSTED_SCHEMA, false)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_VIEW, false)?;
    connection.set_limit(Limit::SQLITE_LIMIT_LENGTH, MAX_VALUE_BYTES)?;
    connection.pragma_update(None, "cell_size_check", true)?;
    Ok(connection)
}

fn list_tables(connection: &Connection) -> rusqlite::Result<Vec<Table>> {
    let sql =
        "SELECT name FROM sqlite_schema WHERE type = 'table' AND rootpage > 0 AND name NOT LIKE 'sqlite%' ORDER BY 1";
    let names: Vec<String> = connection.prepare(sql)?.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?;
    let mut columns = connection.prepare("SELECT name FROM pragma_table_xinfo(?1) WHERE hidden = 0")?;
    let table =
        |name| Ok(Table { columns: columns.query_map([&name], |row| row.get(0))?.collect::<Result<_, _>>()?, name });
    names.into_iter().map(table).collect()
}
