//! What the rows of a table hold, by their ids.

use foldhash::HashMap;

/// How far an id may lie beyond twice the number of rows, and still go in the list.
const SLACK: usize = 1024;

/// Ids mostly count up from 1. A list then spares the cache miss that a hash table has for each row.
pub(in crate::formats) struct Ids<T> {
    small: Vec<Option<T>>,
    others: HashMap<i64, T>,
    count: usize,
}

impl<T> Default for Ids<T> {
    fn default() -> Self {
        Self { small: Vec::new(), others: HashMap::default(), count: 0 }
    }
}

impl<T: Copy> Ids<T> {
    /// Does nothing for a row with no id. Of two rows with one id, the later holds.
    #[inline]
    pub(in crate::formats) fn insert(&mut self, id: Option<i64>, value: T) {
        let Some(id) = id else { return };
        self.count += 1;
        match usize::try_from(id).ok().filter(|&index| index < 2 * self.count + SLACK) {
            Some(index) => {
                self.small.resize(self.small.len().max(index + 1), None);
                self.small[index] = Some(value);
            }
            None => _ = self.others.insert(id, value),
        }
    }

    #[inline]
    pub(in crate::formats) fn get(&self, id: i64) -> Option<T> {
        let small = usize::try_from(id).ok().and_then(|index| *self.small.get(index)?);
        small.or_else(|| self.others.get(&id).copied())
    }
}

#[test]
fn ids_of_any_size_and_order_give_their_latest_value() {
    let mut ids = Ids::default();
    let mut expected = HashMap::default();
    let written = [5000, -1, i64::MAX, 7000].into_iter().chain((0..6000).step_by(2)).chain([-1, 4]);
    for (id, value) in written.zip(0..) {
        ids.insert(Some(id), value);
        expected.insert(id, value);
    }
    for id in (-2..7002).chain([i64::MAX]) {
        assert_eq!(ids.get(id), expected.get(&id).copied(), "{id}");
    }
}
