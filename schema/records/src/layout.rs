//! Where the members of a payload lie.

use std::ops::Range;

use crate::SchemaEntry;

/// The bytes of each entry, or `None` if one has an unknown type. An entry with no offset follows the one before,
/// aligned as C aligns it.
pub fn layout(entries: &[SchemaEntry]) -> Option<Vec<Range<usize>>> {
    let mut end = 0_usize;
    let bytes = |entry: &SchemaEntry| {
        let size = match entry.r#type.as_str() {
            "i8" | "u8" => 1,
            "i16" | "u16" => 2,
            "i32" | "u32" | "f32" => 4,
            "i64" | "u64" | "f64" | "string" => 8,
            _ => return None,
        };
        let start = entry.offset.map_or(end.checked_next_multiple_of(size), |offset| offset.try_into().ok())?;
        end = start.checked_add(size)?;
        Some(start..end)
    };
    entries.iter().map(bytes).collect()
}
