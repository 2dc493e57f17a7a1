//! Each SQL table and column, declared once with its documentation.
//!
//! The Arrow schemas and the reference page `docs/tables.md` both come from here.

mod declarations;
mod event_columns;

use std::fmt::Write;
use std::sync::Arc;

use arrow_schema::{DataType, Field, Schema, SchemaRef, TimeUnit};

pub use declarations::{ALL, EVENTS, KERNELS, LINES, LINKS, PLANES, RUNS, TRACES, WARNINGS};
pub use event_columns::EventColumn;

/// The field metadata that marks a text column as holding JSON: Arrow's canonical extension type.
const JSON_MARK: (&str, &str) = ("ARROW:extension:name", "arrow.json");

/// The time zone of every timestamp column.
pub const TIME_ZONE: &str = "+00:00";

/// A SQL table.
#[derive(Debug)]
pub struct Table {
    /// Its name.
    pub name: &'static str,
    doc: &'static str,
    /// A table whose columns this one begins with.
    extends: Option<&'static Table>,
    columns: &'static [Column],
}

/// A column of a [`Table`].
#[derive(Clone, Copy, Debug)]
struct Column {
    name: &'static str,
    column_type: Type,
    nullable: bool,
    doc: &'static str,
}

#[derive(Clone, Copy, Debug)]
enum Type {
    Text,
    Integer,
    Float,
    Timestamp,
    Json,
}

const fn required(name: &'static str, column_type: Type, doc: &'static str) -> Column {
    Column { name, column_type, nullable: false, doc }
}

const fn nullable(name: &'static str, column_type: Type, doc: &'static str) -> Column {
    Column { name, column_type, nullable: true, doc }
}

impl Column {
    fn field(&self) -> Field {
        let data_type = match self.column_type {
            Type::Text | Type::Json => DataType::Utf8View,
            Type::Integer => DataType::Int64,
            Type::Float => DataType::Float64,
            Type::Timestamp => DataType::Timestamp(TimeUnit::Nanosecond, Some(TIME_ZONE.into())),
        };
        let field = Field::new(self.name, data_type, self.nullable);
        match self.column_type {
            Type::Json => field.with_metadata(
                [(JSON_MARK.0.into(), JSON_MARK.1.into()), ("ARROW:extension:metadata".into(), String::new())].into(),
            ),
            _ => field,
        }
    }
}

impl Table {
    /// The table's Arrow schema.
    pub fn schema(&self) -> SchemaRef {
        let inherited = self.extends.map_or(&[][..], |table| table.columns);
        let fields: Vec<_> = inherited.iter().chain(self.columns).map(Column::field).collect();
        Arc::new(Schema::new(fields))
    }
}

/// Whether a column is marked as holding JSON text.
pub fn is_json(field: &Field) -> bool {
    field.metadata().get(JSON_MARK.0).is_some_and(|name| name == JSON_MARK.1)
}

/// The reference page for all tables, in Markdown.
pub fn reference() -> String {
    let mut page = String::from(
        "# Tables\n\n\
         <!-- Generated from schema/src/tables. To update: UPDATE_DOCS=1 cargo test -p planedb-schema -->\n\n\
         Integers have 64 bits, and timestamps are UTC nanoseconds. A type with `?` can be null.\n\
         [SQL](sql.md) describes the functions, and [linking](linking.md) how the tree and the attribution come about.\n",
    );
    for table in ALL {
        let _ = write!(page, "\n## `{}`\n\n{}\n\n| Column | Type | Meaning |\n|---|---|---|\n", table.name, table.doc);
        for column in table.columns {
            let type_name = format!("{:?}", column.column_type).to_lowercase();
            let mark = if column.nullable { "?" } else { "" };
            let _ = writeln!(page, "| `{}` | {type_name}{mark} | {} |", column.name, column.doc);
        }
    }
    page
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_reference_page_is_current() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/tables.md");
        if std::env::var_os("UPDATE_DOCS").is_some() {
            std::fs::write(path, super::reference()).unwrap();
        }
        let page = std::fs::read_to_string(path).unwrap();
        assert!(page == super::reference(), "docs/tables.md is stale: run this test with UPDATE_DOCS=1");
    }
}
