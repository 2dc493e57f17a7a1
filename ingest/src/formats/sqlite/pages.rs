//! Reads a table's rows straight from the pages of a SQLite file.
//!
//! SQLite's interface takes several calls for each cell, which would be a third of an ingest. The layout is
//! that of <https://www.sqlite.org/fileformat2.html>. `None` always means that the file is damaged.

use rusqlite::types::ValueRef;

const INTERIOR: u8 = 5;
const LEAF: u8 = 13;

#[derive(Clone, Copy)]
pub(super) struct Pages<'a> {
    file: &'a [u8],
    size: usize,
    /// A page's size without the bytes that extensions reserve.
    usable: usize,
}

fn big_endian(bytes: &[u8], at: usize, length: usize) -> Option<usize> {
    Some(bytes.get(at..at + length)?.iter().fold(0, |number, &byte| number << 8 | usize::from(byte)))
}

#[inline(always)]
fn varint(bytes: &mut &[u8]) -> Option<u64> {
    let mut number = 0;
    for _ in 0..8 {
        let byte = *bytes.split_off_first()?;
        number = number << 7 | u64::from(byte & 0x7f);
        if byte < 0x80 {
            return Some(number);
        }
    }
    Some(number << 8 | u64::from(*bytes.split_off_first()?))
}

/// A signed number of one to eight bytes. Reading a whole word and shifting it needs no branch on the length.
#[inline(always)]
fn integer(body: &mut &[u8], length: usize) -> Option<i64> {
    let word = body.first_chunk().copied();
    let own = body.split_off(..length)?;
    let word = word.unwrap_or_else(|| std::array::from_fn(|index| own.get(index).copied().unwrap_or(0)));
    Some(i64::from_be_bytes(word) >> (64 - 8 * length))
}

/// Splits a record into the types of its values, and the values.
#[inline(always)]
fn split_header(record: &[u8]) -> Option<(&[u8], &[u8])> {
    let mut rest = record;
    let header_length = usize::try_from(varint(&mut rest)?).ok()?;
    Some((record.get(record.len() - rest.len()..header_length)?, &record[header_length..]))
}

/// How a table's records stand for its rows.
#[derive(Default)]
pub(super) struct Layout {
    /// For each column, whether it is of real numbers. A record holds the whole ones as integers.
    pub is_real: Vec<bool>,
    /// The `INTEGER PRIMARY KEY`, whose value is the row's id and is not in the record.
    pub key: Option<usize>,
}

#[inline(always)]
fn decode<'a>(id: u64, record: &'a [u8], layout: &Layout, cells: &mut [ValueRef<'a>]) -> Option<()> {
    let (mut types, mut body) = split_header(record)?;
    for (cell, &is_real) in cells.iter_mut().zip(&layout.is_real) {
        let whole = |value| if is_real { ValueRef::Real(value as f64) } else { ValueRef::Integer(value) };
        *cell = match if types.is_empty() { 0 } else { varint(&mut types)? } {
            0 => ValueRef::Null,
            code @ 1..=6 => whole(integer(&mut body, [0, 1, 2, 3, 4, 6, 8][code as usize])?),
            7 => ValueRef::Real(f64::from_bits(integer(&mut body, 8)?.cast_unsigned())),
            code @ 8..=9 => whole(code.cast_signed() - 8),
            code => {
                let bytes = body.split_off(..usize::try_from(code.checked_sub(12)? / 2).ok()?)?;
                if code % 2 == 0 { ValueRef::Blob(bytes) } else { ValueRef::Text(bytes) }
            }
        };
    }
    if let Some(key) = layout.key {
        cells[key] = ValueRef::Integer(id.cast_signed());
    }
    Some(())
}

impl<'a> Pages<'a> {
    /// The pages of a file that SQLite has opened, unless its text is UTF-16.
    pub(super) fn of(file: &'a [u8]) -> Option<Self> {
        let size = big_endian(file, 16, 2).map(|size| if size == 1 { 1 << 16 } else { size })?;
        let usable = size.checked_sub(big_endian(file, 20, 1)?).filter(|&usable| usable >= 480)?;
        (big_endian(file, 56, 4)? == 1).then_some(Self { file, size, usable })
    }

    fn page(self, number: usize) -> Option<&'a [u8]> {
        self.file.get(number.checked_sub(1)? * self.size..)?.get(..self.usable)
    }

    /// Where each cell of a page begins, given the length of its header.
    fn cells(page: &'a [u8], header: usize) -> Option<impl DoubleEndedIterator<Item = usize> + 'a> {
        let offsets = page.get(header..header + 2 * big_endian(page, 3, 2)?)?;
        Some(offsets.as_chunks().0.iter().map(|&offset| u16::from_be_bytes(offset).into()))
    }

    /// The pages that hold a table's rows, in the order of their ids.
    pub(super) fn leaves(self, root: usize) -> Option<Vec<&'a [u8]>> {
        let mut leaves = Vec::new();
        let mut pending = vec![root];
        let mut is_visited = vec![false; self.file.len() / self.size + 1];
        while let Some(number) = pending.pop() {
            let page = self.page(number)?;
            match (page[0], std::mem::replace(is_visited.get_mut(number)?, true)) {
                (LEAF, false) => leaves.push(page),
                (INTERIOR, false) => {
                    for offset in [8].into_iter().chain(Self::cells(page, 12)?.rev()) {
                        pending.push(big_endian(page, offset, 4)?);
                    }
                }
                _ => return None,
            }
        }
        Some(leaves)
    }

    /// Whether each row on a leaf surely has a value for this many columns. One that was written before `ALTER TABLE`
    /// added a column has none for it.
    pub(super) fn has_whole_rows(self, leaf: &'a [u8], columns: usize) -> bool {
        let is_whole = |offset| {
            let mut cell = leaf.get(offset..)?;
            let length = usize::try_from(varint(&mut cell)?).ok()?;
            varint(&mut cell)?;
            let (types, _) = split_header(cell.get(..self.local_length(length))?)?;
            Some(types.iter().filter(|&&byte| byte < 0x80).count() >= columns)
        };
        Self::cells(leaf, 8).is_some_and(|mut offsets| offsets.all(|offset| is_whole(offset) == Some(true)))
    }

    /// Visits each row on some leaves. Columns that were added after a row are null in it.
    pub(super) fn scan(
        self,
        leaves: &[&'a [u8]],
        layout: &Layout,
        mut visit: impl FnMut(&[ValueRef<'_>]),
    ) -> Option<()> {
        let mut cells = vec![ValueRef::Null; layout.is_real.len()];
        // Rows that shared their bytes could add up to far more than the file.
        let mut unread = self.file.len();
        for page in leaves {
            for offset in Self::cells(page, 8)? {
                let mut cell = page.get(offset..)?;
                let length = usize::try_from(varint(&mut cell)?).ok()?;
                let id = varint(&mut cell)?;
                unread = unread.checked_sub(length)?;
                if self.local_length(length) == length {
                    decode(id, cell.get(..length)?, layout, &mut cells)?;
                    visit(&cells);
                } else {
                    let record = self.long_record(cell, length)?;
                    let mut cells = vec![ValueRef::Null; cells.len()];
                    decode(id, &record, layout, &mut cells)?;
                    visit(&cells);
                }
            }
        }
        Some(())
    }

    /// How many bytes of a record are in its cell.
    #[inline]
    fn local_length(self, length: usize) -> usize {
        if length <= self.usable - 35 {
            return length;
        }
        let least = (self.usable - 12) * 32 / 255 - 23;
        let filling_pages = least + (length - least) % (self.usable - 4);
        if filling_pages <= self.usable - 35 { filling_pages } else { least }
    }

    /// Joins a record that begins in a cell and goes on in a chain of overflow pages.
    fn long_record(self, cell: &[u8], length: usize) -> Option<Vec<u8>> {
        let local = self.local_length(length);
        let mut record = cell.get(..local)?.to_vec();
        let mut next = big_endian(cell, local, 4)?;
        while record.len() < length {
            let page = self.page(next)?;
            next = big_endian(page, 0, 4)?;
            record.extend(page[4..].iter().take(length - record.len()));
        }
        Some(record)
    }
}

#[cfg(test)]
mod tests {
    use rusqlite::types::Value;

    use super::*;

    fn rows(file: &[u8]) -> Option<Vec<Vec<Value>>> {
        let pages = Pages::of(file)?;
        let mut rows = Vec::new();
        let owned = |cell: &ValueRef<'_>| match *cell {
            ValueRef::Text(text) => Value::Text(String::from_utf8_lossy(text).into()),
            other => other.into(),
        };
        let layout = Layout { is_real: vec![false, false, true, false], key: Some(0) };
        pages.scan(&pages.leaves(2)?, &layout, |row| rows.push(row.iter().map(owned).collect()))?;
        Some(rows)
    }

    /// Integers of every width and sign, and texts and blobs of every length around a page's.
    fn database(page_size: usize, count: usize) -> (Vec<u8>, Vec<Vec<Value>>) {
        let file = tempfile::NamedTempFile::new().unwrap();
        let connection = rusqlite::Connection::open(&file).unwrap();
        let sql = format!(
            "PRAGMA synchronous = OFF; PRAGMA page_size = {page_size}; CREATE TABLE t(id INTEGER PRIMARY KEY, a INTEGER, b REAL, c);
             WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < {count})
             INSERT INTO t SELECT i * 1000003 - 50, (1 << i % 64) * (i % 3 - 1), nullif(i / 2.0, 7),
                 iif(i % 2, printf('%.*c%d', i * {page_size} / 512, 'x', i), zeroblob(i)) FROM n;
             DELETE FROM t WHERE (id + 50) / 1000003 % 7 = 6"
        );
        connection.execute_batch(&sql).unwrap();
        let mut all = connection.prepare("SELECT * FROM t").unwrap();
        let expected = all.query_map([], |row| (0..4).map(|column| row.get(column)).collect()).unwrap();
        (std::fs::read(&file).unwrap(), expected.map(Result::unwrap).collect())
    }

    #[test]
    fn rows_are_those_that_sqlite_gives() {
        for (page_size, count) in [(512, 2000), (4096, 1100), (65536, 600)] {
            let (file, expected) = database(page_size, count);
            assert!(rows(&file).unwrap() == expected, "pages of {page_size} bytes");
        }
    }

    #[test]
    fn damage_is_refused_or_read_without_a_panic() {
        let (mut file, _) = database(512, 30);
        assert_eq!(rows(&file[..file.len() - 1]), None);
        let mut refused = 0;
        for at in 0..file.len() {
            for byte in [0, 2, 0xff] {
                let original = std::mem::replace(&mut file[at], byte);
                refused += usize::from(rows(&file).is_none());
                file[at] = original;
            }
        }
        assert!(refused > 100);
    }
}
