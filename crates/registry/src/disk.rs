//! What was fetched, in files named by their digests. Nothing is lost if the folder is.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use mooring_api::Reason;
use mooring_core::conditions::Finding;
use sha2::{Digest, Sha256};
use ureq::Body;
use ureq::http::Response;

use crate::{Result, http};

/// One download.
pub(crate) const DOWNLOAD_BYTES: u64 = 128 << 20;
/// All that is kept.
const CACHE_BYTES: u64 = 1 << 30;

pub(crate) fn digest_of(bytes: &[u8]) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(bytes)))
}

/// True for a digest that is safe as part of a path or URL.
pub(crate) fn is_digest(text: &str) -> bool {
    text.strip_prefix("sha256:")
        .is_some_and(|hex| hex.len() == 64 && hex.bytes().all(|it| matches!(it, b'0'..=b'9' | b'a'..=b'f')))
}

pub(crate) fn check_digest(what: &str, expected: &str, found: &str) -> Result<()> {
    let expected = mooring_core::text::line(expected, 100);
    if expected == found {
        return Ok(());
    }
    Err(Finding::new(Reason::VerificationFailed, format!("{what} has the digest {found}, and should have {expected}")))
}

fn failed(error: std::io::Error) -> Finding {
    Finding::new(Reason::CacheFailed, format!("the cache failed: {error}; check the disk behind --cache-dir"))
}

/// The files of one repository.
#[derive(Clone, PartialEq)]
pub(crate) struct Folder(pub(crate) PathBuf);

impl Folder {
    fn path(&self, name: &str) -> PathBuf {
        self.0.join(name.replace([':', '/'], "-"))
    }

    /// True if the file is there. It then counts as used.
    pub(crate) fn has(&self, name: &str) -> bool {
        std::fs::File::open(self.path(name)).map(|file| file.set_modified(SystemTime::now())).is_ok()
    }

    /// A file that the disk has damaged is removed, so that it is fetched again.
    pub(crate) fn read(&self, digest: &str) -> Result<Vec<u8>> {
        let bytes = std::fs::read(self.path(digest)).map_err(failed)?;
        if digest_of(&bytes) != digest {
            let _ = std::fs::remove_file(self.path(digest));
            return Err(failed(std::io::Error::other(format!("{digest} is damaged"))));
        }
        Ok(bytes)
    }

    fn new_file(&self) -> Result<tempfile::NamedTempFile> {
        std::fs::create_dir_all(&self.0).and_then(|()| tempfile::NamedTempFile::new_in(&self.0)).map_err(failed)
    }

    pub(crate) fn write(&self, name: &str, bytes: &[u8]) -> Result<()> {
        let mut file = self.new_file()?;
        file.write_all(bytes).and_then(|()| Ok(file.persist(self.path(name)).map(drop)?)).map_err(failed)
    }

    /// Keeps a download, unless its digest is not the `expected` one. Returns its digest.
    pub(crate) fn save(&self, response: Response<Body>, what: &str, expected: Option<&str>) -> Result<String> {
        self.0.parent().into_iter().for_each(make_room);
        let (mut file, mut hash) = (self.new_file()?, Sha256::new());
        http::copy(response, what, DOWNLOAD_BYTES, &mut |part| {
            hash.update(part);
            file.write_all(part).map_err(failed)
        })?;
        let digest = format!("sha256:{}", hex::encode(hash.finalize()));
        check_digest(what, expected.unwrap_or(&digest), &digest)?;
        file.persist(self.path(&digest)).map_err(|error| failed(error.error))?;
        Ok(digest)
    }
}

/// Removes the files that were used longest ago, beyond the limit.
fn make_room(cache: &Path) {
    let entries = |folder: &Path| folder.read_dir().into_iter().flatten().flatten();
    let files = entries(cache).flat_map(|folder| entries(&folder.path()));
    let mut files: Vec<_> = files.filter_map(|file| Some((file.metadata().ok()?, file.path()))).collect();
    files.sort_by_key(|(metadata, _)| std::cmp::Reverse(metadata.modified().ok()));
    let mut total = 0;
    for (metadata, path) in files {
        total += metadata.len();
        if total > CACHE_BYTES {
            let _ = std::fs::remove_file(path);
        }
    }
}
