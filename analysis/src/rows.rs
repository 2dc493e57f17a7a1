//! Rows as named columns: what every analysis gives, and the form in which a summary stores them.
//!
//! The stored form is protobuf, and a column is found by its name. A reader skips a column that it does not know, and
//! reads one that is absent as null, so a table can gain columns without a new storage format.

use std::borrow::Borrow;

use indexmap::IndexSet;
use planedb_schema::tables;
use prost::Message;
use rayon::prelude::*;

use crate::row::{FromCells, Row};

/// With fewer rows, handing the columns to other threads takes longer than building them.
const ROWS_WORTH_THREADS: usize = 1 << 15;
/// A prime, so that aligned addresses use every place.
const GUESSES: usize = 509;

/// One value of a row.
#[derive(Clone, Copy, Debug, PartialEq)]
#[expect(missing_docs, reason = "the names say all")]
pub enum Cell<'a> {
    Null,
    /// Also a timestamp, as epoch nanoseconds, and a boolean, as 0 or 1.
    Integer(i64),
    Float(f64),
    Text(&'a str),
}

impl Cell<'_> {
    /// Its value, if it is an integer.
    #[inline]
    pub fn integer(self) -> Option<i64> {
        if let Self::Integer(value) = self { Some(value) } else { None }
    }

    /// Its value, if it is a float.
    #[inline]
    pub fn float(self) -> Option<f64> {
        if let Self::Float(value) = self { Some(value) } else { None }
    }
}

/// Some rows of one table.
#[derive(Clone, PartialEq, Message)]
pub struct Rows {
    #[prost(uint64, tag = 1)]
    count: u64,
    #[prost(message, repeated, tag = 2)]
    columns: Vec<Column>,
}

/// One column of some [`Rows`]. It has either `integers` or `floats`, with one for each row.
#[derive(Clone, PartialEq, Message)]
pub struct Column {
    #[prost(string, tag = 1)]
    name: String,
    /// For a column of text, these are positions in `texts`.
    #[prost(sint64, repeated, tag = 2)]
    integers: Vec<i64>,
    #[prost(double, repeated, tag = 3)]
    floats: Vec<f64>,
    #[prost(string, repeated, tag = 4)]
    texts: Vec<String>,
    /// Whether each row is null. It ends with the last row that is.
    #[prost(bool, repeated, tag = 5)]
    nulls: Vec<bool>,
}

/// A column that is being filled.
struct ColumnBuilder {
    column: Column,
    /// How many rows it will have, and how many it has.
    count: usize,
    rows: usize,
    /// The distinct texts, in order of first use.
    texts: IndexSet<String, foldhash::fast::RandomState>,
    /// By its address, a guess at a text's position. Rows borrow the same few strings, and a right guess saves hashing one.
    guesses: [u32; GUESSES],
}

impl ColumnBuilder {
    fn new(name: &str, count: usize) -> Self {
        let column = Column { name: name.to_owned(), ..Column::default() };
        Self { column, count, rows: 0, texts: IndexSet::default(), guesses: [0; GUESSES] }
    }

    #[inline(always)]
    fn push(&mut self, cell: Cell<'_>) {
        let Self { column, count, rows, texts, guesses } = self;
        match cell {
            Cell::Null => set(&mut column.nulls, *rows, *count, true),
            Cell::Integer(value) => set(&mut column.integers, *rows, *count, value),
            Cell::Float(value) => set(&mut column.floats, *rows, *count, value),
            Cell::Text(text) => {
                let guess = &mut guesses[text.as_ptr().addr() % GUESSES];
                if texts.get_index(*guess as usize).is_none_or(|known| known != text) {
                    *guess = texts.get_index_of(text).unwrap_or_else(|| texts.insert_full(text.to_owned()).0) as u32;
                }
                set(&mut column.integers, *rows, *count, (*guess).into());
            }
        }
        *rows += 1;
    }

    /// `None` if every cell is null.
    fn finish(self) -> Option<Column> {
        let column = Column { texts: self.texts.into_iter().collect(), ..self.column };
        Some(column).filter(|column| !column.integers.is_empty() || !column.floats.is_empty())
    }
}

impl Column {
    /// The value in a row.
    #[inline]
    pub fn cell(&self, row: usize) -> Cell<'_> {
        match (self.nulls.get(row), self.integers.get(row)) {
            (Some(true), _) => Cell::Null,
            (_, None) => self.floats.get(row).map_or(Cell::Null, |&value| Cell::Float(value)),
            (_, Some(&value)) if self.texts.is_empty() => Cell::Integer(value),
            (_, Some(&position)) => self.texts.get(position as usize).map_or(Cell::Null, |text| Cell::Text(text)),
        }
    }

    /// The values of a column of integers that has no nulls.
    pub fn integers(&self) -> Option<&[i64]> {
        Some(&self.integers[..]).filter(|_| self.nulls.is_empty() && self.texts.is_empty())
    }

    /// The distinct values of a column of text.
    pub fn texts(&self) -> &[String] {
        &self.texts
    }

    /// For a column of text, where a row's value is in [`Self::texts`].
    #[inline]
    pub fn text_position(&self, row: usize) -> Option<usize> {
        let position = self.integers.get(row).filter(|_| self.nulls.get(row) != Some(&true));
        position.map(|&position| position as usize).filter(|&position| position < self.texts.len())
    }
}

/// Sets a row's value in a list that will have at most `count`.
#[inline]
fn set<T: Copy + Default>(values: &mut Vec<T>, row: usize, count: usize, value: T) {
    if values.len() < row || row == 0 {
        values.reserve_exact(count - values.len());
        values.resize(row, T::default());
    }
    values.push(value);
}

impl Rows {
    pub(crate) fn of<R: Row>(rows: &[R]) -> Self {
        Self::with_columns::<R>(rows.len(), rows.iter(), |_| true)
    }

    /// Goes through the `count` rows once for each wanted column, so that they need not all exist at once.
    pub(crate) fn with_columns<R: Row>(
        count: usize,
        rows: impl Iterator<Item = impl Borrow<R>> + Clone + Sync,
        wants: impl Fn(&str) -> bool,
    ) -> Self {
        let wanted = Vec::from_iter(R::TABLE.columns.iter().enumerate().filter(|(_, column)| wants(column.name)));
        let build = |&(index, column): &(usize, &tables::Column)| {
            let mut builder = ColumnBuilder::new(column.name, count);
            rows.clone().for_each(|row| builder.push(row.borrow().cell(index)));
            builder.finish()
        };
        let columns = if count < ROWS_WORTH_THREADS {
            wanted.iter().filter_map(build).collect()
        } else {
            wanted.par_iter().with_max_len(1).filter_map(build).collect()
        };
        Self { count: count as u64, columns }
    }

    /// The stored form. Protobuf messages that are joined end to end read as one, so each column is encoded apart.
    pub(crate) fn into_bytes(self) -> Vec<u8> {
        let head = Self { count: self.count, columns: Vec::new() }.encode_to_vec();
        let columns = self.columns.into_par_iter().map(|it| Self { count: 0, columns: vec![it] }.encode_to_vec());
        rayon::iter::once(head).chain(columns).collect::<Vec<_>>().concat()
    }

    /// Reads the stored form. `None` if it is not one.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        Self::decode(bytes).ok()
    }

    /// How many rows there are.
    pub fn count(&self) -> usize {
        self.count as usize
    }

    /// The column of this name. One that is absent is null in every row.
    pub fn column(&self, name: &str) -> Option<&Column> {
        self.columns.iter().find(|column| column.name == name)
    }

    /// About how much memory the rows take.
    pub(crate) fn bytes(&self) -> usize {
        let of_column = |it: &Column| it.texts.iter().map(String::len).sum::<usize>() + 9 * self.count();
        self.columns.iter().map(of_column).sum()
    }

    /// The rows as the struct that they were made from.
    pub(crate) fn read<'a, R: FromCells<'a>>(&'a self) -> impl Iterator<Item = R> {
        let columns: Vec<_> = R::TABLE.columns.iter().map(|column| self.column(column.name)).collect();
        (0..self.count())
            .map(move |row| R::from_cells(columns.iter().map(|it| it.map_or(Cell::Null, |it| it.cell(row)))))
    }
}
