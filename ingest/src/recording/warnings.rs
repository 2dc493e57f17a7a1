//! Counts the oddities of a trace.

use std::collections::BTreeMap;

use planedb_schema::Warning;

/// The oddities met so far, by code. `docs/linking.md` lists the codes.
#[derive(Debug, Default)]
pub(crate) struct Warnings(BTreeMap<&'static str, (u64, String)>);

impl Warnings {
    /// Counts `count` more of a kind. The first message given for it stands.
    pub(crate) fn add(&mut self, code: &'static str, count: usize, message: impl ToString) {
        if count > 0 {
            self.0.entry(code).or_insert_with(|| (0, message.to_string())).0 += count as u64;
        }
    }

    pub(crate) fn finish(self) -> Vec<Warning> {
        let warnings = self.0.into_iter();
        warnings.map(|(code, (count, message))| Warning { code: code.to_owned(), count, message }).collect()
    }
}
