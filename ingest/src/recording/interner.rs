//! Holds each string of a trace once.

use std::hash::BuildHasher;
use std::ops::Index;
use std::sync::Arc;

use arrow_array::StringViewArray;
use indexmap::IndexMap;
use indexmap::map::RawEntryApiV1;
use indexmap::map::raw_entry_v1::RawEntryMut;
use planedb_schema::{TextId, Texts};

/// Gives equal strings equal ids. The default [`TextId`] is the empty string.
#[derive(Clone, Debug)]
pub(crate) struct Interner(IndexMap<Arc<str>, (), foldhash::fast::RandomState>);

impl Default for Interner {
    fn default() -> Self {
        Self([(Arc::from(""), ())].into_iter().collect())
    }
}

impl Interner {
    /// An interner in which these texts have the ids 0, 1 and so on. They must be distinct, as a trace's are.
    pub(crate) fn with_ids_of<'a>(texts: impl Iterator<Item = &'a str>) -> Self {
        Self(texts.map(|text| (text.into(), ())).collect())
    }

    pub(crate) fn intern(&mut self, text: &str) -> TextId {
        // A raw entry hashes the text once, whether or not it is new.
        let hash = self.0.hasher().hash_one(text);
        let entry = self.0.raw_entry_mut_v1().from_key_hashed_nocheck(hash, text);
        let index = entry.index();
        if let RawEntryMut::Vacant(vacant) = entry {
            vacant.insert_hashed_nocheck(hash, text.into(), ());
        }
        TextId(index as u32)
    }

    /// The text, in a form that outlives further interning.
    pub(crate) fn shared(&self, id: TextId) -> Arc<str> {
        Arc::clone(&self.0.keys()[id.0 as usize])
    }

    pub(crate) fn count(&self) -> u32 {
        self.0.len() as u32
    }

    pub(crate) fn longest(&self) -> usize {
        self.0.keys().map(|text| text.len()).max().unwrap_or(0)
    }

    pub(crate) fn finish(self) -> Texts {
        Texts(StringViewArray::from_iter_values(self.0.keys()))
    }
}

impl Index<TextId> for Interner {
    type Output = str;

    fn index(&self, id: TextId) -> &str {
        self.0.get_index(id.0 as usize).expect("an id is of this interner").0
    }
}
