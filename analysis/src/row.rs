//! Declares a row of an analysis once: as a struct, as the columns of a table, and as its documentation.

use std::borrow::Cow;

use planedb_schema::tables::{Table, Type};

use crate::Cell;

/// A row of the table that it declares.
pub(crate) trait Row: Send + Sync {
    const TABLE: &'static Table;

    /// The value of one of the row's own columns, by its position among them.
    fn cell(&self, column: usize) -> Cell<'_>;
}

/// A [`Row`] that can be read back from cells which live for `'a`.
pub(crate) trait FromCells<'a>: Row {
    fn from_cells(cells: impl Iterator<Item = Cell<'a>>) -> Self;
}

/// The type of a field of a [`Row`].
pub(crate) trait Field {
    const TYPE: Type;
    const NULLABLE: bool = false;

    fn to_cell(&self) -> Cell<'_>;
}

pub(crate) trait FromCell<'a>: Default {
    fn from_cell(cell: Cell<'a>) -> Option<Self>;
}

/// Epoch nanoseconds.
#[derive(Clone, Copy, Default)]
pub(crate) struct Timestamp(pub i64);

/// Text in a column that was released as Arrow's `Utf8`. All other text is `Utf8View`.
#[derive(Clone, Default)]
pub(crate) struct PlainText(pub String);

macro_rules! fields {
    ($($type:ty: $column_type:ident, |$field:ident| $to:expr, $cell:pat => $from:expr;)*) => {$(
        #[allow(clippy::extra_unused_lifetimes, reason = "only some of the types borrow")]
        impl<'a> Field for $type {
            const TYPE: Type = Type::$column_type;

            #[inline]
            fn to_cell(&self) -> Cell<'_> {
                let $field = self;
                $to
            }
        }

        impl<'a> FromCell<'a> for $type {
            fn from_cell(cell: Cell<'a>) -> Option<Self> {
                if let $cell = cell { Some($from) } else { None }
            }
        }
    )*};
}

fields! {
    i64: Integer, |it| Cell::Integer(*it), Cell::Integer(it) => it;
    u32: Integer, |it| Cell::Integer((*it).into()), Cell::Integer(it) => it as u32;
    f64: Float, |it| Cell::Float(*it), Cell::Float(it) => it;
    bool: Boolean, |it| Cell::Integer((*it).into()), Cell::Integer(it) => it != 0;
    Timestamp: Timestamp, |it| Cell::Integer(it.0), Cell::Integer(it) => Timestamp(it);
    &'a str: Text, |it| Cell::Text(it), Cell::Text(it) => it;
    Cow<'a, str>: Text, |it| Cell::Text(it), Cell::Text(it) => it.into();
    String: Text, |it| Cell::Text(it), Cell::Text(it) => it.to_owned();
    PlainText: PlainText, |it| Cell::Text(&it.0), Cell::Text(it) => PlainText(it.to_owned());
}

impl<T: Field> Field for Option<T> {
    const TYPE: Type = T::TYPE;
    const NULLABLE: bool = true;

    fn to_cell(&self) -> Cell<'_> {
        self.as_ref().map_or(Cell::Null, T::to_cell)
    }
}

impl<'a, T: FromCell<'a>> FromCell<'a> for Option<T> {
    fn from_cell(cell: Cell<'a>) -> Option<Self> {
        Some(T::from_cell(cell))
    }
}

/// The column of a field. One whose name Rust reserves ends in `_`.
pub(crate) const fn column_name(field: &'static str) -> &'static str {
    if let [.., b'_'] = field.as_bytes() { field.split_at(field.len() - 1).0 } else { field }
}

/// Declares a struct, the table's name, and the table whose columns it begins with.
///
/// A field that is added to a table which summaries store must be an `Option`, since older summaries lack it.
macro_rules! row {
    (
        $(#[doc = $doc:literal])+
        $(#[derive($($derive:ident),+)])?
        $visibility:vis struct $row:ident $(<$life:lifetime>)? in $name:literal $(after $extends:path)? {
            $($(#[doc = $column_doc:literal])+ $field:ident: $type:ty,)+
        }
    ) => {
        $(#[doc = $doc])+
        $(#[derive($($derive),+)])?
        $visibility struct $row $(<$life>)? {
            $($(#[doc = $column_doc])+ pub $field: $type,)+
        }

        impl $(<$life>)? $crate::row::Row for $row $(<$life>)? {
            const TABLE: &'static planedb_schema::tables::Table = &planedb_schema::tables::Table {
                name: $name,
                doc: concat!($($doc, "\n"),+),
                extends: [$(Some(&$extends),)? None][0],
                columns: &[$(planedb_schema::tables::Column {
                    name: $crate::row::column_name(stringify!($field)),
                    column_type: <$type as $crate::row::Field>::TYPE,
                    nullable: <$type as $crate::row::Field>::NULLABLE,
                    doc: concat!($($column_doc),+),
                },)+],
            };

            #[inline]
            fn cell(&self, column: usize) -> $crate::Cell<'_> {
                #[expect(non_camel_case_types, reason = "each variant is named after its field")]
                enum Position { $($field,)+ }
                match column {
                    $(_ if column == Position::$field as usize => $crate::row::Field::to_cell(&self.$field),)+
                    _ => $crate::Cell::Null,
                }
            }
        }

        $crate::row::from_cells!($row [$($life)?] $($field)+);
    };
}

macro_rules! from_cells {
    ($row:ident [] $($field:ident)+) => {
        $crate::row::from_cells!(@ 'a, $row, $($field)+);
    };
    ($row:ident [$life:lifetime] $($field:ident)+) => {
        $crate::row::from_cells!(@ $life, $row<$life>, $($field)+);
    };
    (@ $life:lifetime, $row:ty, $($field:ident)+) => {
        impl<$life> $crate::row::FromCells<$life> for $row {
            fn from_cells(mut cells: impl Iterator<Item = $crate::Cell<$life>>) -> Self {
                Self { $($field: cells.next().and_then($crate::row::FromCell::from_cell).unwrap_or_default(),)+ }
            }
        }
    };
}
pub(crate) use {from_cells, row};
