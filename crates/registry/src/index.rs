//! A chart repository with an `index.yaml`.

use std::collections::BTreeMap;

use mooring_api::Reason;
use mooring_core::conditions::Finding;
use mooring_core::text;
use mooring_render::{IndexEntry, read_index};
use ureq::http::{Method, StatusCode};

use crate::disk::{Folder, digest_of};
use crate::http::{self, Client};
use crate::versions::{Wanted, choose};
use crate::{Package, Repository, Result};

/// The largest public ones have about 30 MiB.
const INDEX_BYTES: u64 = 128 << 20;

/// What was last read of an index.
#[derive(Default)]
pub(crate) struct Index {
    charts: BTreeMap<String, Vec<IndexEntry>>,
    etag: Option<String>,
    digest: String,
}

impl Index {
    /// Reads it again. It is parsed only if it has changed.
    pub(crate) fn refresh(&mut self, client: &mut Client, repository: &Repository) -> Result<()> {
        let what = format!("{}{}index.yaml", repository.base.origin().ascii_serialization(), repository.base.path());
        let no_repository = |cause: &str| {
            Finding::new(Reason::RepositoryNotFound, format!("{what} {cause}; check the repository's URL"))
        };
        let condition = self.etag.as_deref().map(|etag| ("if-none-match", etag));
        let response = client
            .request(Method::GET, "index.yaml", condition.as_slice())?
            .ok_or_else(|| no_repository("does not exist"))?;
        if response.status() == StatusCode::NOT_MODIFIED {
            return Ok(());
        }
        let etag = http::header(&response, "etag").map(str::to_owned);
        let bytes = http::bytes(response, &what, INDEX_BYTES)?;
        let digest = digest_of(&bytes);
        if digest != self.digest {
            self.charts =
                read_index(&bytes).map_err(|cause| no_repository(&format!("is no index of charts: {cause}")))?;
        }
        (self.etag, self.digest) = (etag, digest);
        Ok(())
    }

    /// The entry for the wanted version of the repository's chart.
    pub(crate) fn entry(&self, repository: &Repository, wanted: &Wanted) -> Result<&IndexEntry> {
        let missing = || {
            let others = text::list(self.charts.keys(), ", ", 300);
            Finding::new(
                Reason::RepositoryNotFound,
                format!("there is no chart {}; its repository has: {others}", repository.address()),
            )
        };
        let entries = repository.chart.as_ref().and_then(|name| self.charts.get(name)).ok_or_else(missing)?;
        let version = choose(repository.address(), wanted, entries.iter().map(|entry| &*entry.version))?;
        entries.iter().find(|entry| *entry.version == *version).ok_or_else(missing)
    }
}

/// The digest that an index gives for an entry. Some give none.
pub(crate) fn digest_in(entry: &IndexEntry) -> Option<String> {
    (!entry.digest.is_empty()).then(|| format!("sha256:{}", entry.digest.to_ascii_lowercase()))
}

/// Downloads an entry's archive. It has to have the digest in the index.
pub(crate) fn download(
    client: &mut Client,
    repository: &Repository,
    entry: &IndexEntry,
    folder: &Folder,
) -> Result<Package> {
    let what = format!("the archive of {} {}", repository.address(), text::line(&entry.version, 100));
    let missing = |cause: &str| Finding::new(Reason::RefNotFound, format!("{what} {cause}"));
    if entry.url.is_empty() {
        return Err(missing("has no URL in the index"));
    }
    if entry.url.starts_with("oci://") {
        let registry = entry.url.rsplit_once('/').map_or("", |(registry, _)| registry);
        return Err(missing(&format!(
            "is in a registry; name {} as its repository",
            text::url_without_login(registry)
        )));
    }
    let response =
        client.request(Method::GET, &entry.url, &[])?.ok_or_else(|| missing("is in the index, and does not exist"))?;
    Ok(Package::of_archive(folder.save(response, &what, digest_in(entry).as_deref())?, &entry.version, folder))
}
