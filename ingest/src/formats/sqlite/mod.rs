//! An uploaded SQLite file, opened read-only and as untrusted.

mod ids;
mod pages;

use std::fmt::Write;
use std::path::Path;

use rayon::prelude::*;
use rusqlite::config::DbConfig;
use rusqlite::limits::Limit;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, OpenFlags};
use tempfile::TempPath;

pub(super) use self::ids::Ids;
use self::pages::{Layout, Pages};
use super::assemble::{Adopt, Assembler, fork_count};
use crate::Error;
use crate::content::Content;

pub(super) const SIGNATURE: &[u8] = b"SQLite format 3\0";
const MAX_VALUE_BYTES: i32 = 64 << 20;
const MIN_PAGES_IN_A_PIECE: usize = 256;

pub(super) struct Database<'a> {
    /// What messages call the file.
    title: &'static str,
    connection: Connection,
    /// Plain tables only. Reading a view, a virtual table or a generated column would run the file's own SQL.
    pub tables: Vec<Table>,
    file: &'a [u8],
    _copy: Option<TempPath>,
}

pub(super) struct Table {
    pub name: String,
    pub columns: Vec<String>,
    layout: Layout,
    has_defaults: bool,
    /// Its first page, unless only SQLite can read its rows.
    root: Option<usize>,
}

impl Table {
    pub(super) fn column(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|column| column == name)
    }

    fn malformed(&self, title: &'static str) -> Error {
        damaged(title, format_args!("table {} is malformed", self.name))
    }
}

/// One row. A column that the table lacks is null.
#[derive(Clone, Copy)]
pub(super) struct Row<'a>(&'a [ValueRef<'a>]);

impl<'a> Row<'a> {
    #[inline]
    pub(super) fn get(self, column: Option<usize>) -> ValueRef<'a> {
        column.and_then(|column| self.0.get(column)).copied().unwrap_or(ValueRef::Null)
    }

    #[inline]
    fn pick<const N: usize>(self, columns: &[Option<usize>; N]) -> [ValueRef<'a>; N] {
        std::array::from_fn(|index| self.get(columns[index]))
    }

    #[inline]
    pub(super) fn int(self, column: Option<usize>) -> Option<i64> {
        self.get(column).as_i64().ok()
    }

    pub(super) fn text(self, column: Option<usize>) -> Option<&'a [u8]> {
        self.get(column).as_bytes().ok()
    }
}

pub(super) fn integer(cell: ValueRef<'_>) -> Option<i64> {
    cell.as_i64().ok()
}

pub(super) fn text(cell: ValueRef<'_>) -> Option<&[u8]> {
    if let ValueRef::Text(text) | ValueRef::Blob(text) = cell { Some(text) } else { None }
}

fn damaged(title: &'static str, error: impl ToString) -> Error {
    Error::Invalid { format: title, problem: format!("{} (cut short or damaged)", error.to_string()) }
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

/// Some rows of a table, which any thread may read.
struct Piece<'a> {
    title: &'static str,
    table: &'a Table,
    pages: Pages<'a>,
    leaves: Vec<&'a [u8]>,
}

impl Piece<'_> {
    fn scan(&self, mut visit: impl FnMut(Row<'_>)) -> Result<(), Error> {
        let scanned = self.pages.scan(&self.leaves, &self.table.layout, |cells| visit(Row(cells)));
        scanned.ok_or_else(|| self.table.malformed(self.title))
    }
}

impl<'a> Database<'a> {
    pub(super) fn open(content: &'a Content, title: &'static str) -> Result<Self, Error> {
        let (uri, copy) = match content.path() {
            Some(path) => (uri(path)?, None),
            None => content.copy_to_disk().and_then(|copy| Ok((uri(&copy)?, Some(copy))))?,
        };
        let connection = connect(&uri).map_err(|error| damaged(title, error))?;
        let tables = list_tables(&connection).map_err(|error| damaged(title, error))?;
        Ok(Self { title, connection, tables, file: content, _copy: copy })
    }

    /// Cuts a table into pieces, at most one for each thread, unless only SQLite can read it.
    fn split(&'a self, table: &'a Table) -> Result<Option<Vec<Piece<'a>>>, Error> {
        let Some((pages, root)) = Pages::of(self.file).zip(table.root) else { return Ok(None) };
        let leaves = pages.leaves(root).ok_or_else(|| table.malformed(self.title))?;
        // Only SQLite knows the default that a row has for a column which was added after it.
        if table.has_defaults && !leaves.par_iter().all(|leaf| pages.has_whole_rows(leaf, table.columns.len())) {
            return Ok(None);
        }
        let length = leaves.len().div_ceil(fork_count()).max(MIN_PAGES_IN_A_PIECE);
        let piece = |leaves: &[_]| Piece { title: self.title, table, pages, leaves: leaves.to_vec() };
        Ok(Some(leaves.chunks(length).map(piece).collect()))
    }

    pub(super) fn table(&self, name: &str) -> Option<&Table> {
        self.tables.iter().find(|table| table.name == name)
    }

    /// Visits each row of a table.
    pub(super) fn scan(&self, table: &Table, mut visit: impl FnMut(Row<'_>)) -> Result<(), Error> {
        if let Some(pieces) = self.split(table)? {
            return pieces.iter().try_for_each(|piece| piece.scan(&mut visit));
        }
        self.query(table, visit)
    }

    /// Visits each row of a table, on several threads as [`Assembler::in_parallel`] describes. The rows of one piece share
    /// a state, which `keep` takes afterwards.
    pub(super) fn scan_in_parallel<S: Send>(
        &self,
        table: &Table,
        assembler: &mut Assembler,
        new_state: impl Fn() -> S + Sync,
        visit: impl Fn(&mut S, &mut Assembler, Row<'_>) + Sync,
        mut keep: impl FnMut(S, Adopt<'_>),
    ) -> Result<(), Error> {
        let Some(pieces) = self.split(table)? else {
            let mut state = new_state();
            return self.scan(table, |row| visit(&mut state, assembler, row)).map(|()| keep(state, &mut |id| id));
        };
        let add = |piece: &Piece<'_>, fork: &mut Assembler| {
            let mut state = new_state();
            piece.scan(|row| visit(&mut state, fork, row)).map(|()| state)
        };
        assembler.in_parallel(&pieces, add, keep)
    }

    /// Visits some columns of each row of a table, if there is one. A column that it lacks is null.
    pub(super) fn select<const N: usize>(
        &self,
        table: &str,
        columns: [&str; N],
        mut visit: impl FnMut([ValueRef<'_>; N]),
    ) -> Result<(), Error> {
        self.scan_named(table, columns, |row, columns| visit(row.pick(&columns)))
    }

    /// As [`Self::select`], in the manner of [`Self::scan_in_parallel`].
    pub(super) fn select_in_parallel<const N: usize, S: Send>(
        &self,
        (table, columns): (&str, [&str; N]),
        assembler: &mut Assembler,
        new_state: impl Fn() -> S + Sync,
        visit: impl Fn(&mut S, &mut Assembler, [ValueRef<'_>; N]) + Sync,
        keep: impl FnMut(S, Adopt<'_>),
    ) -> Result<(), Error> {
        let Some(table) = self.table(table) else { return Ok(()) };
        let columns = columns.map(|name| table.column(name));
        self.scan_in_parallel(
            table,
            assembler,
            new_state,
            |state, fork, row| visit(state, fork, row.pick(&columns)),
            keep,
        )
    }

    fn query(&self, table: &Table, mut visit: impl FnMut(Row<'_>)) -> Result<(), Error> {
        let columns: Vec<_> = table.columns.iter().map(|column| quoted(column)).collect();
        let sql = format!("SELECT {} FROM {} NOT INDEXED", columns.join(", "), quoted(&table.name));
        let mut read = || -> rusqlite::Result<bool> {
            let mut statement = self.connection.prepare(&sql)?;
            let mut rows = statement.raw_query();
            // A table cannot have more rows than the file has bytes. This bound stops a file whose pages refer to each
            // other.
            for _ in 0..self.file.len() {
                let Some(row) = rows.next()? else { return Ok(true) };
                visit(Row(&(0..columns.len()).map(|column| row.get_ref(column)).collect::<Result<Vec<_>, _>>()?));
            }
            Ok(false)
        };
        match read() {
            Ok(true) => Ok(()),
            Ok(false) => Err(damaged(self.title, format_args!("the rows of table {} never end", table.name))),
            Err(error) => Err(damaged(self.title, format_args!("{error}, in table {}", table.name))),
        }
    }

    pub(super) fn invalid(&self, problem: String) -> Error {
        Error::Invalid { format: self.title, problem }
    }

    /// Refuses a file whose table of tags and values gives a `schema_version` with another major number.
    pub(super) fn check_version(&self, table: &str, known: &[&str]) -> Result<(), Error> {
        let mut version = None;
        self.select(table, ["tag", "value"], |[tag, value]| {
            if text(tag) == Some(b"schema_version") {
                version = integer(value)
                    .map(|it| it.to_string())
                    .or(text(value).map(|it| String::from_utf8_lossy(it).into()));
            }
        })?;
        match version.filter(|version| !known.contains(&version.split('.').next().unwrap_or_default())) {
            Some(other) => {
                Err(self.invalid(format!("its schema is version {other}, and planedb reads {}", known.join(", "))))
            }
            None => Ok(()),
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
            self.scan(table, |row| visit(row, columns))
        })
    }

    pub(super) fn has_rows(&self, table: &Table) -> Result<bool, Error> {
        let sql = format!("SELECT 1 FROM {} LIMIT 1", quoted(&table.name));
        self.connection
            .prepare(&sql)
            .and_then(|mut statement| statement.exists([]))
            .map_err(|error| damaged(self.title, error))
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
    // With a generated column, or a key that is an index and not the row's id, records are laid out in other ways.
    let sql = "SELECT name, iif(EXISTS (SELECT 1 FROM pragma_table_xinfo(s.name) WHERE hidden)
                   OR EXISTS (SELECT 1 FROM pragma_index_list(s.name) WHERE origin = 'pk'), NULL, rootpage)
               FROM sqlite_schema s WHERE type = 'table' AND rootpage > 0 AND name NOT LIKE 'sqlite%' ORDER BY 1";
    let tables: Vec<(String, Option<u32>)> =
        connection.prepare(sql)?.query_map([], |row| row.try_into())?.collect::<Result<_, _>>()?;
    let sql = "SELECT name, upper(type) IN ('REAL', 'FLOAT', 'DOUBLE'), pk > 0, dflt_value IS NOT NULL
               FROM pragma_table_xinfo(?1) WHERE hidden = 0";
    let mut statement = connection.prepare(sql)?;
    let table = |(name, root): (String, Option<u32>)| {
        let columns = statement.query_map([&name], |row| <(String, bool, bool, bool)>::try_from(row))?;
        let columns: Vec<_> = columns.collect::<Result<_, _>>()?;
        Ok(Table {
            name,
            layout: Layout {
                is_real: columns.iter().map(|&(_, is_real, ..)| is_real).collect(),
                key: columns.iter().position(|&(_, _, is_key, _)| is_key),
            },
            has_defaults: columns.iter().any(|&(.., has_default)| has_default),
            columns: columns.into_iter().map(|(name, ..)| name).collect(),
            root: root.map(|root| root as usize),
        })
    };
    tables.into_iter().map(table).collect()
}

#[cfg(test)]
mod tests {
    use rusqlite::types::Value;

    use super::*;

    #[test]
    fn each_kind_of_table_gives_the_rows_that_sqlite_does() {
        for (declaration, afterwards, is_read_from_pages) in [
            ("(id INTEGER PRIMARY KEY AUTOINCREMENT, a DEFAULT 3)", "", true),
            ("(id integer NOT NULL, a, PRIMARY KEY (id))", "ALTER TABLE t ADD b", true),
            (
                "(id INTEGER PRIMARY KEY, a)",
                "ALTER TABLE t ADD b DEFAULT 'old'; UPDATE t SET a = 1 WHERE id < 9",
                false,
            ),
            ("(id INT PRIMARY KEY, a)", "", false),
            ("(id INTEGER PRIMARY KEY DESC, a)", "", false),
            ("(a, id INTEGER PRIMARY KEY) WITHOUT ROWID", "", false),
        ] {
            let file = tempfile::NamedTempFile::new().unwrap();
            let connection = Connection::open(&file).unwrap();
            let rows = "INSERT INTO t(id, a) VALUES (-4, 'x'), (7, NULL), (900, zeroblob(9000))";
            connection.execute_batch(&format!("CREATE TABLE t{declaration}; {rows}; {afterwards}")).unwrap();
            let mut all = connection.prepare("SELECT * FROM t").unwrap();
            let width = all.column_count();
            let expected = all.query_map([], |row| (0..width).map(|column| row.get(column)).collect()).unwrap();
            let expected: Vec<Vec<Value>> = expected.map(Result::unwrap).collect();

            let content = Content::map(file.as_file(), Some(file.path())).unwrap();
            let database = Database::open(&content, "file").unwrap();
            let table = database.table("t").unwrap();
            let mut found = Vec::new();
            database.scan(table, |row| found.push(Vec::from_iter(row.0.iter().copied().map(Value::from)))).unwrap();
            assert_eq!(found, expected, "{declaration}");
            assert_eq!(database.split(table).unwrap().is_some(), is_read_from_pages, "{declaration}");
        }
    }
}
