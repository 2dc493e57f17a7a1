//! What the traces of one store share: its files, its index and a cache of bounded size.

use std::any::Any;
use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Weak};
use std::time::Instant;

use parking_lot::{Mutex, RwLock};
use planedb_schema::TraceId;

use crate::backend::Segments;
use crate::index::Index;
use crate::manifest::Manifest;
use crate::peers::Peers;
use crate::recovery::read_manifest;
use crate::segments::Role;
use crate::{Backend, Card, Error, GRACE, Result, TextTier};

/// Footers, summaries and the tables that events point into are cached. Events themselves are not.
const CACHE_BYTES: u64 = 512 << 20;

/// The state that a store's traces share. It lives until the store and its last query are dropped.
#[derive(Debug)]
pub(crate) struct Shared {
    pub backend: Arc<dyn Backend>,
    pub segments: Arc<dyn Segments>,
    index: RwLock<Arc<Index>>,
    pub peers: Peers,
    retired: Mutex<Retired>,
    cache: quick_cache::sync::Cache<(u64, CacheEntry), Cached, ByBytes>,
}

/// The manifests that the index has dropped, by version, for as long as a running query may still ask for one.
#[derive(Debug, Default)]
struct Retired {
    manifests: HashMap<u64, Manifest>,
    /// Each version in order of retirement, with the [`Lease`] that lookups got until then.
    order: VecDeque<(Instant, Weak<()>, u64)>,
    lease: Lease,
}

/// Taken before a lookup. While it lives, and for [`GRACE`] at most, the manifests of the cards found stay readable.
pub(crate) type Lease = Arc<()>;

/// Something of a trace that is cached.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum CacheEntry {
    Whole(Role),
    Texts(TextTier),
    Heads,
    Channels,
    WithoutEnvironment,
}

impl CacheEntry {
    fn all() -> impl Iterator<Item = Self> {
        let texts = [TextTier::Modules, TextTier::Names, TextTier::Stats].map(Self::Texts);
        let wholes = Role::ALL.map(|(role, _)| Self::Whole(role));
        wholes.into_iter().chain(texts).chain([Self::Heads, Self::Channels, Self::WithoutEnvironment])
    }
}

#[derive(Clone)]
struct Cached {
    value: Arc<dyn Any + Send + Sync>,
    bytes: usize,
}

#[derive(Clone)]
struct ByBytes;

impl quick_cache::Weighter<(u64, CacheEntry), Cached> for ByBytes {
    fn weight(&self, _: &(u64, CacheEntry), cached: &Cached) -> u64 {
        cached.bytes as u64 + 256
    }
}

impl Shared {
    pub(crate) fn new(backend: Arc<dyn Backend>, segments: Arc<dyn Segments>, index: Index, peers: Peers) -> Self {
        let cache = quick_cache::sync::Cache::with_weighter(1 << 14, CACHE_BYTES, ByBytes);
        Self { backend, segments, index: RwLock::new(index.into()), peers, retired: Mutex::default(), cache }
    }

    pub(crate) fn index(&self) -> Arc<Index> {
        Arc::clone(&self.index.read())
    }

    /// Replaces a failed index with an empty one in memory, unless another thread has already done so. `distrust` runs
    /// before and after the swap, so that no thread mistakes the empty index for a complete one.
    pub(crate) fn replace_index(&self, failed: &Arc<Index>, distrust: impl Fn()) -> bool {
        distrust();
        let mut index = self.index.write();
        let is_current = Arc::ptr_eq(&index, failed);
        if is_current {
            // If this fails too, the next start replays the changes from the position that it has.
            let _ = failed.forget_position();
            *index = Index::in_memory().into();
        }
        drop(index);
        distrust();
        is_current
    }

    pub(crate) fn lease(&self) -> Lease {
        Arc::clone(&self.retired.lock().lease)
    }

    /// Runs `drop_from_index`, and keeps the manifest that it drops for the lookups that began before it returned. What is
    /// cached of that version goes at once, or deleted traces would fill the cache.
    pub(crate) fn retire<T>(&self, manifest: Manifest, drop_from_index: impl FnOnce() -> T) -> T {
        let version = manifest.version();
        self.retired.lock().manifests.insert(version, manifest);
        let outcome = drop_from_index();
        self.uncache(version);

        let retired = &mut *self.retired.lock();
        let lease = Arc::downgrade(&std::mem::take(&mut retired.lease));
        retired.order.push_back((Instant::now(), lease, version));
        // A lease also covers all that is retired after it, so only the oldest entry can go.
        let is_unused =
            |(since, lease, _): &mut (Instant, Weak<()>, u64)| lease.strong_count() == 0 || since.elapsed() > GRACE;
        while let Some((.., version)) = retired.order.pop_front_if(is_unused) {
            retired.manifests.remove(&version);
            // A query that was still running may have cached its pieces again.
            self.uncache(version);
        }
        outcome
    }

    fn uncache(&self, version: u64) {
        CacheEntry::all().for_each(|piece| drop(self.cache.remove(&(version, piece))));
    }

    /// The very manifest that a card was made from.
    pub(crate) fn manifest(&self, card: &Card) -> Result<Manifest> {
        let id: TraceId = card.trace_id;
        let is_same = |manifest: &Manifest| manifest.version() == card.version;
        let indexed = self.index().manifest(id).ok().flatten().filter(is_same);
        if let Some(manifest) = indexed.or_else(|| self.retired.lock().manifests.get(&card.version).cloned()) {
            return Ok(manifest);
        }
        let found = read_manifest(&*self.backend, id)?.map(|(_, manifest)| manifest).filter(is_same);
        found
            .ok_or_else(|| Error::io("read", Manifest::path(id))(std::io::Error::other("it changed while it was read")))
    }

    pub(crate) fn is_cached(&self, version: u64, piece: CacheEntry) -> bool {
        self.cache.contains_key(&(version, piece))
    }

    /// Returns a cached value, or calls `load`, which returns the value and roughly its size in bytes. A given `piece`
    /// must always be asked for with the same type.
    pub(crate) fn cached<T: Any + Clone + Send + Sync>(
        &self,
        version: u64,
        piece: CacheEntry,
        load: impl FnOnce() -> Result<(T, usize)>,
    ) -> Result<T> {
        let load = || load().map(|(value, bytes)| Cached { value: Arc::new(value), bytes });
        let cached = self.cache.get_or_insert_with(&(version, piece), load)?;
        Ok(cached.value.downcast_ref::<T>().expect("one piece has one type").clone())
    }
}

#[test]
fn what_a_running_query_caches_of_a_deleted_trace_goes_once_the_query_has_ended() {
    let folder = tempfile::tempdir().unwrap();
    let store = crate::Store::open(folder.path()).unwrap();
    let shared = &store.view.shared;
    let [first, second] = [1, 2].map(|byte| {
        let summary = planedb_schema::Summary::new(TraceId::from_hashes(&[0; 32], &[byte; 32]), "run".to_owned());
        Manifest::new(summary, Vec::new(), 1)
    });
    let version = first.version();
    assert_ne!(version, second.version());

    let query = shared.lease();
    shared.retire(first, || ());
    shared.cached(version, CacheEntry::Heads, || Ok(((), 1))).unwrap();
    assert!(shared.is_cached(version, CacheEntry::Heads));
    drop(query);
    shared.retire(second, || ());
    assert!(!shared.is_cached(version, CacheEntry::Heads));
}
