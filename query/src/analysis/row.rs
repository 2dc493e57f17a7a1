//! Declares a row of an analysis once: as a struct, as Arrow columns, and as its documentation.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray};
use datafusion::common::Result;
use planedb_schema::tables::{Table, Type};

use crate::arrays;

/// A row of the table that it declares.
pub(crate) trait Row: Sized {
    const TABLE: &'static Table;

    /// One of the row's own columns.
    fn column(rows: &[Self], name: &str) -> Result<ArrayRef>;
}

/// The type of a field of a [`Row`].
pub(crate) trait Cell {
    const TYPE: Type;
    const NULLABLE: bool;

    fn array<'r>(cells: impl Iterator<Item = &'r Self>) -> Result<ArrayRef>
    where
        Self: 'r;
}

/// Epoch nanoseconds.
#[derive(Clone, Copy)]
pub(crate) struct Timestamp(pub i64);

/// Text that is compared by its address, since a trace holds each string once.
#[derive(Clone, Copy, Eq)]
struct Interned<'a>(&'a str);

impl PartialEq for Interned<'_> {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl Hash for Interned<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        std::ptr::hash(self.0, state);
    }
}

fn interned<'a>(texts: impl Iterator<Item = Option<&'a str>>) -> Result<ArrayRef> {
    arrays::gather(texts.map(|text| text.map(Interned)), |text| text.0)
}

/// Implements [`Cell`] for some types and their options, given how options of references make an array.
macro_rules! cells {
    ($($type:ty: $column_type:ident, |$cells:ident| $array:expr;)*) => {$(
        impl Cell for $type {
            const TYPE: Type = Type::$column_type;
            const NULLABLE: bool = false;

            fn array<'r>(cells: impl Iterator<Item = &'r Self>) -> Result<ArrayRef> where Self: 'r {
                let $cells = cells.map(Some);
                $array
            }
        }

        impl Cell for Option<$type> {
            const TYPE: Type = Type::$column_type;
            const NULLABLE: bool = true;

            fn array<'r>(cells: impl Iterator<Item = &'r Self>) -> Result<ArrayRef> where Self: 'r {
                let $cells = cells.map(Option::as_ref);
                $array
            }
        }
    )*};
}

cells! {
    i64: Integer, |cells| Ok(arrays::optional_integers(cells.map(|it| it.copied())));
    u32: Integer, |cells| Ok(arrays::optional_integers(cells.map(|it| it.map(|&it| it.into()))));
    f64: Float, |cells| Ok(arrays::floats(cells.map(|it| it.copied())));
    bool: Boolean, |cells| Ok(Arc::new(BooleanArray::from_iter(cells.map(|it| it.copied()))));
    Timestamp: Timestamp, |cells| Ok(arrays::timestamps(cells.map(|it| it.map(|it| it.0))));
    &str: Text, |cells| interned(cells.map(|it| it.copied()));
    String: Text, |cells| interned(cells.map(|it| it.map(String::as_str)));
}

/// The column of a field. One whose name Rust reserves ends in `_`.
pub(crate) const fn column_name(field: &'static str) -> &'static str {
    if let [.., b'_'] = field.as_bytes() { field.split_at(field.len() - 1).0 } else { field }
}

/// Declares a struct, the table's name, and the table whose columns it begins with.
macro_rules! row {
    (
        $(#[doc = $doc:literal])+
        $visibility:vis struct $row:ident $(<$life:lifetime>)? in $name:literal $(after $extends:path)? {
            $($(#[doc = $column_doc:literal])+ $field:ident: $type:ty,)+
        }
    ) => {
        $(#[doc = $doc])+
        $visibility struct $row $(<$life>)? {
            $($(#[doc = $column_doc])+ pub $field: $type,)+
        }

        impl $(<$life>)? $crate::analysis::row::Row for $row $(<$life>)? {
            const TABLE: &'static planedb_schema::tables::Table = &planedb_schema::tables::Table {
                name: $name,
                doc: concat!($($doc, "\n"),+),
                extends: [$(Some(&$extends),)? None][0],
                columns: &[$(planedb_schema::tables::Column {
                    name: $crate::analysis::row::column_name(stringify!($field)),
                    column_type: <$type as $crate::analysis::row::Cell>::TYPE,
                    nullable: <$type as $crate::analysis::row::Cell>::NULLABLE,
                    doc: concat!($($column_doc),+),
                },)+],
            };

            fn column(rows: &[Self], name: &str) -> datafusion::common::Result<arrow::array::ArrayRef> {
                $(if name == $crate::analysis::row::column_name(stringify!($field)) {
                    return $crate::analysis::row::Cell::array(rows.iter().map(|row| &row.$field));
                })+
                datafusion::common::internal_err!("{} has no column {name}", $name)
            }
        }
    };
}
pub(crate) use row;
