//! The cache of charts and artifacts. Sources that follow one repository share its polls and its downloads.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use mooring_api::Reason;
use mooring_core::conditions::Finding;

use crate::disk::{Folder, check_digest, is_digest};
use crate::http::Client;
use crate::index::{self, Index};
use crate::oci::Oci;
use crate::versions::{Wanted, choose, tag_of};
use crate::{Package, Repository, Result};

/// The least time between two polls of one thing, however often pushes are announced.
const PACE: Duration = Duration::from_millis(200);
/// What is known of a repository is forgotten after this long without use.
const UNUSED: Duration = Duration::from_hours(25);

/// What a source knows of a chart's versions already. A version is taken never to change, so that no restart moves it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Known {
    /// Nothing.
    Nothing,
    /// It has this version with this digest.
    Version(String, String),
    /// It asks for the version's digest to be looked up again.
    Outdated,
}

/// The charts and artifacts on disk, and what their servers have said lately.
pub struct Store {
    folder: PathBuf,
    /// Each with the time at which it was last used.
    servers: parking_lot::Mutex<HashMap<String, (Instant, Turn)>>,
}

type Turn = Arc<tokio::sync::Mutex<Server>>;

/// An answer, with the time at which it was asked for.
struct Shared<T>(Option<(Instant, Result<T>)>);

impl<T> Default for Shared<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T: Clone> Shared<T> {
    /// Asks, unless that was done at `since` or later. `oldest` is lowered to the time of the answer.
    fn get(&mut self, since: Instant, oldest: &mut Instant, ask: impl FnOnce() -> Result<T>) -> Result<T> {
        let (asked, answer) = match self.0.take() {
            Some((asked, answer)) if asked >= since => (asked, answer),
            earlier => {
                std::thread::sleep(earlier.map_or(Duration::ZERO, |(asked, _)| PACE.saturating_sub(asked.elapsed())));
                (Instant::now(), ask())
            }
        };
        *oldest = asked.min(*oldest);
        self.0.insert((asked, answer)).1.clone()
    }
}

/// What one repository has said. One source at a time talks to it.
#[derive(Default)]
struct Server {
    client: Option<Client>,
    index: Index,
    index_read: Shared<()>,
    tags: Shared<Arc<[Box<str>]>>,
    /// The digest of each tag that is polled.
    tagged: HashMap<String, Shared<Option<String>>>,
    /// By chart and version: its digest, and whether that was looked up again at a source's request.
    versions: HashMap<(String, String), (String, bool)>,
    /// The downloads and verifications that have failed. All sources that want one share the next try.
    failed: HashMap<String, (Instant, Finding)>,
}

/// One source's turn with a repository.
struct Visit<'a> {
    server: &'a mut Server,
    client: Client,
    repository: &'a Repository,
    folder: Folder,
    since: Instant,
    /// When the oldest answer that was used was asked for.
    asked: Instant,
}

impl Store {
    /// A cache in `folder`.
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, servers: Default::default() }
    }

    /// Fetches what `wanted` points to, and says when the server was asked. An answer that was asked for at `since` or
    /// later will do.
    pub async fn latest(
        &self,
        repository: &Repository,
        wanted: &Wanted,
        known: Known,
        since: Instant,
    ) -> (Result<Package>, Instant) {
        let wanted = wanted.clone();
        self.visit(repository, since, move |visit| visit.latest(&wanted, &known)).await
    }

    /// The chart or artifact with this digest. The server is asked only if it is not in the cache. `version` is given
    /// for a chart.
    pub async fn fetch(&self, repository: &Repository, digest: &str, version: Option<&str>) -> Result<Package> {
        if let Some(package) = self.cached(repository, digest, version).await {
            return Ok(package);
        }
        let (digest, version) = (digest.to_owned(), version.map(str::to_owned));
        self.visit(repository, Instant::now(), move |visit| visit.pull(&digest, version.as_deref())).await.0
    }

    /// Like [`Self::fetch`], but never asks the server.
    pub async fn cached(&self, repository: &Repository, digest: &str, version: Option<&str>) -> Option<Package> {
        cached(repository, &Folder(self.folder.join(repository.key())), digest, version)
    }

    async fn visit(
        &self,
        repository: &Repository,
        since: Instant,
        work: impl FnOnce(&mut Visit) -> Result<Package> + Send + 'static,
    ) -> (Result<Package>, Instant) {
        let server = {
            let mut servers = self.servers.lock();
            servers.retain(|_, (used, _)| used.elapsed() < UNUSED);
            let (used, server) = servers.entry(repository.key()).or_insert_with(|| (Instant::now(), Arc::default()));
            *used = Instant::now();
            server.clone()
        };
        let (mut server, repository) = (server.lock_owned().await, repository.clone());
        let folder = Folder(self.folder.join(repository.key()));
        let blocking = move || {
            let client = server.client.take().unwrap_or_else(|| Client::new(&repository));
            // No answer is as late as this, so the first one that is used takes its place.
            let asked = Instant::now() + UNUSED;
            let mut visit = Visit { server: &mut server, client, repository: &repository, folder, since, asked };
            let result = work(&mut visit);
            visit.server.client = Some(visit.client);
            (result, visit.asked.min(Instant::now()))
        };
        let stopped = || Finding::new(Reason::Unreachable, "the fetch stopped; see the operator's log");
        tokio::task::spawn_blocking(blocking).await.unwrap_or_else(|_| (Err(stopped()), Instant::now()))
    }
}

fn cached(repository: &Repository, folder: &Folder, digest: &str, version: Option<&str>) -> Option<Package> {
    let is_verified = || repository.keys.as_ref().is_none_or(|keys| folder.has(&keys.record_name(digest)));
    if !is_digest(digest) || !folder.has(digest) || !is_verified() {
        return None;
    }
    if !repository.is_oci {
        return Some(Package::of_archive(digest.to_owned(), version?, folder));
    }
    Package::of_manifest(&folder.read(digest).ok()?, version, "", folder).ok().filter(Package::is_complete)
}

impl Visit<'_> {
    fn latest(&mut self, wanted: &Wanted, known: &Known) -> Result<Package> {
        let address = self.repository.address();
        let Some(chart) = self.repository.chart.clone() else {
            let digest = match wanted {
                Wanted::Digest(digest) => digest.clone(),
                Wanted::Tag(tag) | Wanted::Version(tag) => self.existing(tag)?,
                Wanted::Range(_) => {
                    let tags = self.tags()?;
                    self.existing(choose(address, wanted, tags.iter().map(|tag| &**tag))?)?
                }
            };
            return self.pull(&digest, None);
        };
        let version = self.version(wanted)?;
        let key = (chart, version.clone());
        let earlier = match (self.server.versions.get(&key), known) {
            (_, Known::Outdated) => None,
            (Some((digest, true)), _) => Some(digest.clone()),
            (_, Known::Version(same, digest)) if *same == version => Some(digest.clone()),
            (shared, _) => shared.map(|(digest, _)| digest.clone()),
        };
        match earlier.map(|digest| self.pull(&digest, Some(&version))) {
            // The repository no longer has what it had under this version.
            Some(Err(finding)) if matches!(finding.reason, Reason::RefNotFound | Reason::VerificationFailed) => {}
            Some(result) => return result,
            None => {}
        }
        let package = match self.repository.is_oci {
            true => self.existing(&tag_of(&version)).and_then(|digest| self.pull(&digest, Some(&version)))?,
            false => self.download(&version)?,
        };
        self.server.versions.insert(key, (package.digest.clone(), matches!(known, Known::Outdated)));
        Ok(package)
    }

    /// The version of a chart that `wanted` means now. This is the one request of an idle interval.
    fn version(&mut self, wanted: &Wanted) -> Result<String> {
        let repository = self.repository;
        if !repository.is_oci {
            return Ok(self.index()?.entry(repository, wanted)?.version.to_string());
        }
        // Listing may be forbidden, and may take many requests. It is used for one version only if a range needs it anyway.
        if let Wanted::Version(version) = wanted
            && !matches!(self.server.tags.0, Some((_, Ok(_))))
            && self.digest_of(&tag_of(version))?.is_some()
        {
            return Ok(version.clone());
        }
        Ok(choose(self.repository.address(), wanted, self.tags()?.iter().map(|tag| &**tag))?.replace('_', "+"))
    }

    fn index(&mut self) -> Result<&Index> {
        let Server { index, index_read, .. } = self.server;
        index_read.get(self.since, &mut self.asked, || index.refresh(&mut self.client, self.repository))?;
        Ok(index)
    }

    fn tags(&mut self) -> Result<Arc<[Box<str>]>> {
        let mut oci = Oci { client: &mut self.client, repository: self.repository };
        self.server.tags.get(self.since, &mut self.asked, || oci.tags().map(Into::into))
    }

    fn digest_of(&mut self, tag: &str) -> Result<Option<String>> {
        let mut oci = Oci { client: &mut self.client, repository: self.repository };
        self.server.tagged.entry(tag.to_owned()).or_default().get(self.since, &mut self.asked, || oci.resolve(tag))
    }

    fn existing(&mut self, tag: &str) -> Result<String> {
        let missing = format!("{} has no tag {tag}; check both names", self.repository.address());
        self.digest_of(tag)?.ok_or_else(|| Finding::new(Reason::RefNotFound, missing))
    }

    /// Does `work`, unless it has failed since this poll's time. What is too large is not tried again.
    fn unless_failed(&mut self, name: String, work: impl FnOnce(&mut Self) -> Result<Package>) -> Result<Package> {
        let stands =
            |(at, finding): &&(Instant, Finding)| *at >= self.since || finding.reason == Reason::RepositoryTooLarge;
        if let Some((at, finding)) = self.server.failed.get(&name).filter(stands) {
            self.asked = self.asked.min(*at.max(&self.since));
            return Err(finding.clone());
        }
        let began = Instant::now();
        self.server.failed.retain(|other, (at, _)| *other != name && at.elapsed() < UNUSED);
        work(self).inspect_err(|finding| {
            self.asked = self.asked.min(began);
            // No later than the answer that led here, or the next poll would take this failure for a new one.
            self.server.failed.insert(name, (self.asked, finding.clone()));
        })
    }

    /// A version of a chart, as the index has it now.
    fn download(&mut self, version: &str) -> Result<Package> {
        let repository = self.repository;
        let entry = self.index()?.entry(repository, &Wanted::Version(version.to_owned()))?.clone();
        if let Some(package) =
            index::digest_in(&entry).and_then(|digest| cached(repository, &self.folder, &digest, Some(version)))
        {
            return Ok(package);
        }
        self.unless_failed(format!("{entry:?}"), |visit| {
            index::download(&mut visit.client, repository, &entry, &visit.folder)
        })
    }

    /// Verifies and fetches exactly this digest, whatever a tag points to by now.
    fn pull(&mut self, digest: &str, version: Option<&str>) -> Result<Package> {
        let repository = self.repository;
        if let Some(package) = cached(repository, &self.folder, digest, version) {
            return Ok(package);
        }
        if !is_digest(digest) {
            let message = format!("{digest} is neither in the source's history nor a whole digest such as sha256:HEX");
            return Err(Finding::new(Reason::RefNotFound, message));
        }
        if let (false, Some(version)) = (repository.is_oci, version) {
            let package = self.download(version)?;
            let replaced = check_digest(&format!("{} {version}", repository.address()), digest, &package.digest);
            return replaced.map(|()| package).map_err(|finding| Finding { reason: Reason::RefNotFound, ..finding });
        }
        let record = repository.keys.as_ref().map(|keys| (keys, keys.record_name(digest)));
        self.unless_failed(format!("{digest} {:?}", record.as_ref().map(|it| &it.1)), |visit| {
            let mut oci = Oci { client: &mut visit.client, repository };
            if let Some((keys, name)) = record.filter(|(_, name)| !visit.folder.has(name)) {
                keys.verify(&mut oci, digest)?;
                visit.folder.write(&name, b"")?;
            }
            oci.pull(digest, version, &visit.folder)
        })
    }
}
