//! Where a test's store is: in a folder, or in a bucket of the S3 server that `.ci/s3` starts.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, LazyLock};

use futures::TryStreamExt;
use object_store::aws::AmazonS3Builder;
use object_store::prefix::PrefixStore;
use object_store::{ObjectStore, ObjectStoreExt};
use planedb::{Bucket, Database};
use planedb_storage::Store;
use tempfile::TempDir;
use tokio::runtime::Runtime;

use super::{Server, planedb, say_skipped};

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

#[derive(Clone)]
pub(crate) struct Place {
    /// What `--data` takes.
    pub data: String,
    /// That of the S3 server, or of a proxy before it.
    pub port: Option<u16>,
    /// The store, or a bucket's cache.
    local: Arc<TempDir>,
}

impl Place {
    pub(crate) fn folder() -> Self {
        let local = Arc::new(TempDir::new().unwrap());
        Self { data: local.path().display().to_string(), port: None, local }
    }

    /// Without the server a test says that it skips, except in CI.
    pub(crate) fn bucket() -> Option<Self> {
        let Ok(port) = std::env::var("PLANEDB_TEST_S3_PORT") else {
            assert!(std::env::var_os("CI").is_none(), "CI must run the tests of buckets, but has no S3 server");
            say_skipped("there is no S3 server, which `.ci/s3 cargo test` would start");
            return None;
        };
        let data = format!("s3://traces/test/{:016x}", fastrand::u64(..));
        Some(Self { data, port: Some(port.parse().unwrap()), local: TempDir::new().unwrap().into() })
    }

    pub(crate) fn each() -> impl Iterator<Item = Self> {
        [Self::folder()].into_iter().chain(Self::bucket())
    }

    /// A bucket if there is a server, and else a folder.
    pub(crate) fn best() -> Self {
        Self::bucket().unwrap_or_else(Self::folder)
    }

    /// The same bucket, from a machine that has nothing of it cached. A folder stays as it is.
    pub(crate) fn elsewhere(&self) -> Self {
        Self { local: self.port.map_or_else(|| self.local.clone(), |_| TempDir::new().unwrap().into()), ..self.clone() }
    }

    /// Waits for as long as another process may take to see a change.
    pub(crate) fn wait_out_lag(&self) {
        std::thread::sleep(std::time::Duration::from_secs(self.port.map_or(0, |_| 2)));
    }

    pub(crate) fn local(&self) -> &Path {
        self.local.path()
    }

    /// The keys and the endpoint are always given, so that no client looks for others.
    fn settings(&self) -> BTreeMap<String, String> {
        let endpoint = format!("http://127.0.0.1:{}", self.port.unwrap_or_default());
        let keys = [("AWS_ACCESS_KEY_ID", "planedb-test"), ("AWS_SECRET_ACCESS_KEY", "planedb-test-secret")];
        keys.into_iter()
            .chain([("AWS_ENDPOINT", &*endpoint)])
            .map(|(name, value)| (name.into(), value.into()))
            .collect()
    }

    pub(crate) fn as_bucket(&self, read_only: bool) -> Option<Bucket> {
        let mut bucket = Bucket::named(&self.data)?;
        (bucket.settings, bucket.cache, bucket.read_only) = (self.settings(), Some(self.local().into()), read_only);
        Some(bucket)
    }

    pub(crate) fn open(&self) -> Database {
        self.as_bucket(false).map_or_else(|| Database::open(self.local()), |it| Database::open_bucket(&it)).unwrap()
    }

    pub(crate) fn open_read_only(&self) -> Database {
        let folder = || Database::open_read_only(self.local());
        self.as_bucket(true).map_or_else(folder, |bucket| Database::open_bucket(&bucket)).unwrap()
    }

    pub(crate) fn store_read_only(&self) -> Store {
        self.as_bucket(true).map_or_else(|| Store::open_read_only(self.local()), |it| Store::open_bucket(&it)).unwrap()
    }

    pub(crate) fn command(&self, args: &[&str]) -> Command {
        let mut command = planedb(args);
        command.args(["--data", &self.data]).envs(self.settings()).env("PLANEDB_CACHE", self.local());
        command
    }

    pub(crate) fn serve(&self, options: &[&str]) -> Server {
        Server::spawn(self.command(&["serve", "--listen", "127.0.0.1:0"]).args(options))
    }

    pub(crate) fn work(&self, options: &[&str]) -> Server {
        Server::spawn(self.command(&["worker", "--listen", "127.0.0.1:0"]).args(options))
    }

    fn objects(&self) -> Box<dyn ObjectStore> {
        let Some(prefix) = self.data.strip_prefix("s3://traces/") else {
            return Box::new(object_store::local::LocalFileSystem::new_with_prefix(self.local()).unwrap());
        };
        let set = |builder: AmazonS3Builder, (name, value): (String, String)| {
            builder.with_config(name.to_lowercase().parse().unwrap(), value)
        };
        let builder = self.settings().into_iter().fold(AmazonS3Builder::new(), set);
        Box::new(PrefixStore::new(builder.with_bucket_name("traces").with_allow_http(true).build().unwrap(), prefix))
    }

    /// The paths of the store's files under a folder, in order.
    pub(crate) fn files(&self, folder: &str) -> Vec<String> {
        let listing = self.objects().list(Some(&folder.into())).map_ok(|file| file.location.into());
        let mut files: Vec<_> = RUNTIME.block_on(listing.try_collect()).unwrap();
        files.sort();
        files
    }

    pub(crate) fn read(&self, path: &str) -> Vec<u8> {
        RUNTIME.block_on(async { self.objects().get(&path.into()).await?.bytes().await }).unwrap().into()
    }

    pub(crate) fn write(&self, path: &str, content: impl Into<Vec<u8>>) {
        RUNTIME.block_on(self.objects().put(&path.into(), content.into().into())).unwrap();
    }

    pub(crate) fn remove(&self, path: &str) {
        RUNTIME.block_on(self.objects().delete(&path.into())).unwrap();
    }

    /// The files on this machine that are in a folder of this name.
    pub(crate) fn local_files(&self, folder: &str) -> Vec<PathBuf> {
        let paths = walkdir::WalkDir::new(self.local()).into_iter().flatten().map(walkdir::DirEntry::into_path);
        paths
            .filter(|path| fs::metadata(path).is_ok_and(|it| it.is_file()) && path.iter().any(|it| it == folder))
            .collect()
    }
}
