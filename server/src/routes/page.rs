//! The web page, and the cookbook that its console offers.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::LazyLock;

use axum::Json;
use axum::extract::Path;
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, ETAG, IF_NONE_MATCH, X_CONTENT_TYPE_OPTIONS,
};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use rust_embed::EmbeddedFile;
use serde_json::{Value, json};

use crate::error::ApiError;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";
const ASK_AGAIN: &str = "no-cache";
const KEEP: &str = "private, max-age=31536000, immutable";
const COOKBOOK: &str = concat!(include_str!("../../../docs/cookbook.md"), include_str!("../../../examples/queries.md"));

#[derive(rust_embed::Embed)]
#[folder = "web/static"]
struct Files;

/// The start of a path that names this release's files. The page loads its hundred files from there, so that a browser
/// can keep them without asking about each again.
static RELEASE: LazyLock<String> = LazyLock::new(|| {
    let mut hasher = DefaultHasher::new();
    Files::iter().for_each(|path| (Files::get(&path).map(|file| file.metadata.sha256_hash()), path).hash(&mut hasher));
    format!("@{:016x}/", hasher.finish())
});

pub(super) async fn index(headers: HeaderMap) -> Result<Response, ApiError> {
    let page = find("index.html")?;
    let text = String::from_utf8_lossy(&page.data).replace("\"static/", &format!("\"static/{}", *RELEASE));
    Ok(reply(EmbeddedFile { data: text.into_bytes().into(), ..page }, &RELEASE, ASK_AGAIN, &headers))
}

/// A path of another release is served too, as one server of several can get during an upgrade, but it is not to be kept.
pub(super) async fn file(Path(path): Path<String>, headers: HeaderMap) -> Result<Response, ApiError> {
    let name = path.strip_prefix('@').and_then(|rest| rest.split_once('/')).map_or(&*path, |(_, name)| name);
    // A debug build reads the files from disk, where they can change.
    let is_fixed = path.starts_with(&*RELEASE) && !cfg!(debug_assertions);
    Ok(reply(find(name)?, "", if is_fixed { KEEP } else { ASK_AGAIN }, &headers))
}

fn find(name: &str) -> Result<EmbeddedFile, ApiError> {
    Files::get(name).ok_or_else(|| ApiError::not_found(format_args!("the page has no file {name:?}")))
}

/// `variant` tells apart the replies that are made of one file.
fn reply(file: EmbeddedFile, variant: &str, caching: &'static str, headers: &HeaderMap) -> Response {
    let tag = format!("\"{variant}{}\"", BASE64_STANDARD.encode(file.metadata.sha256_hash()));
    let is_cached = headers.get(IF_NONE_MATCH).is_some_and(|known| *known == tag);
    let own = [(CONTENT_TYPE, file.metadata.mimetype().to_owned()), (ETAG, tag)];
    let fixed = [(CONTENT_SECURITY_POLICY, POLICY), (X_CONTENT_TYPE_OPTIONS, "nosniff"), (CACHE_CONTROL, caching)];
    if is_cached {
        (StatusCode::NOT_MODIFIED, own, fixed).into_response()
    } else {
        (own, fixed, file.data).into_response()
    }
}

/// Each section's title, the words before its query, and the query.
pub(super) async fn cookbook() -> Json<Value> {
    let recipe = |section: &str| {
        let (title, rest) = section.split_once('\n')?;
        let (text, rest) = rest.split_once("```sql\n")?;
        Some(json!({"title": title, "text": text.trim().replace('\n', " "), "sql": rest.split_once("\n```")?.0}))
    };
    Json(COOKBOOK.split("\n## ").skip(1).filter_map(recipe).collect())
}
