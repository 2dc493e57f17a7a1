//! Opens the store that `--data` names, in a folder or a bucket.

use std::path::{Path, PathBuf};

use clap::Args;
use planedb::{Bucket, Database, Error};

pub(crate) const DEFAULT_DATA: &str = "planedb-data";

/// What a store in a bucket keeps on this machine.
#[derive(Debug, Args)]
pub(crate) struct CacheArgs {
    /// For a store in a bucket, the folder of its cache [default: ~/.cache/planedb]
    #[arg(long, env = "PLANEDB_CACHE", value_name = "DIR")]
    cache: Option<PathBuf>,
    /// The most that the cache holds [default: 10240]
    #[arg(long, env = "PLANEDB_CACHE_MIB", value_name = "MIB")]
    cache_mib: Option<u32>,
}

impl CacheArgs {
    pub(crate) fn open(&self, data: &Path) -> Result<Database, Error> {
        self.bucket(data, false).map_or_else(|| Database::open(data), |bucket| Database::open_bucket(&bucket))
    }

    pub(crate) fn open_read_only(&self, data: &Path) -> Result<Database, Error> {
        self.bucket(data, true).map_or_else(|| Database::open_read_only(data), |bucket| Database::open_bucket(&bucket))
    }

    fn bucket(&self, data: &Path, read_only: bool) -> Option<Bucket> {
        let mut bucket = Bucket::named(data)?;
        bucket.cache.clone_from(&self.cache);
        bucket.cache_bytes = self.cache_mib.map_or(bucket.cache_bytes, |mebibytes| u64::from(mebibytes) << 20);
        bucket.read_only = read_only;
        Some(bucket)
    }
}
