//! What the rows of a table hold, by their ids.

use foldhash::HashMap;

/// An id goes in the list if it follows the first by no more than this, plus twice the number of rows.
const SLACK: usize = 1024;

/// Ids mostly count up from the first, which in rpd is over 2^32. A list then spares the cache miss that a hash table has for each row.
pub(in crate::formats) struct Ids<T> {
    first: Option<i64>,
    near: Vec<Option<T>>,
    others: HashMap<i64, T>,
    count: usize,
}

impl<T> Default for Ids<T> {
    fn default() -> Self {
        Self { first: None, near: Vec::new(), others: HashMap::default(), count: 0 }
    }
}

impl<T: Copy> Ids<T> {
    #[inline]
    fn index_of(&self, id: i64) -> Option<usize> {
        id.checked_sub(self.first?)?.try_into().ok()
    }

    /// Does nothing for a row with no id. Of two rows with one id, the later holds.
    #[inline]
    pub(in crate::formats) fn insert(&mut self, id: Option<i64>, value: T) {
        let Some(id) = id else { return };
        self.count += 1;
        self.first.get_or_insert(id);
        match self.index_of(id).filter(|&index| index < 2 * self.count + SLACK) {
            Some(index) => {
                self.near.resize(self.near.len().max(index + 1), None);
                self.near[index] = Some(value);
            }
            None => _ = self.others.insert(id, value),
        }
    }

    #[inline]
    pub(in crate::formats) fn get(&self, id: i64) -> Option<T> {
        let near = self.index_of(id).and_then(|index| *self.near.get(index)?);
        near.or_else(|| self.others.get(&id).copied())
    }
}

#[test]
fn ids_of_any_size_and_order_give_their_latest_value() {
    let mut ids = Ids::default();
    let mut expected = HashMap::default();
    let written = [10, 5000, -1, i64::MAX, i64::MIN, 7000].into_iter().chain((0..6000).step_by(2)).chain([-1, 4]);
    for (id, value) in written.zip(0..) {
        ids.insert(Some(id), value);
        expected.insert(id, value);
    }
    for id in (-2..7002).chain([i64::MIN, i64::MAX]) {
        assert_eq!(ids.get(id), expected.get(&id).copied(), "{id}");
    }
}
