//! Talking to a Git server. This runs in the helper process.

use std::cell::Cell;

use git2::{
    AutotagOption, Cred, Direction, ErrorClass, ErrorCode, FetchOptions, ProxyOptions, RemoteCallbacks, Repository,
};

use crate::helper::{Request, Task};
use crate::refs::Refs;
use crate::{GitError, Remote};

const CONNECT_TIMEOUT_MS: i32 = 15_000;
/// For one read. A server sends keep-alives while it packs.
const SILENCE_TIMEOUT_MS: i32 = 60_000;
const WHOLE_HISTORY: i32 = i32::MAX;

pub(crate) fn run(Request { remote, clone, task }: &Request) -> Result<Refs, GitError> {
    set_timeouts().map_err(GitError::cache)?;
    let repository = Repository::open_bare(clone).or_else(|_| create(remote, clone)).map_err(GitError::cache)?;
    let session = Session { remote, repository };
    let result = match task {
        Task::List => session.list(),
        Task::FetchRef(name) => session.fetch(&format!("+{name}:refs/fetched/{}", short_hash(name)), 1),
        // Not every server hands out a commit by its id.
        Task::FetchCommit(id) => (session.fetch(&format!("+{id}:refs/fetched/by-id"), 1))
            .or_else(|_| session.fetch("+refs/heads/*:refs/history/*", WHOLE_HISTORY)),
    };
    result.map_err(|error| explain(remote, &error))
}

/// Refs such as `a` and `a/b` cannot exist side by side, but may one after the other.
fn short_hash(name: &str) -> String {
    blake3::hash(name.as_bytes()).to_hex()[..16].to_owned()
}

#[allow(unsafe_code)]
fn set_timeouts() -> Result<(), git2::Error> {
    // SAFETY: these set globals of libgit2, and the helper has only this thread.
    unsafe {
        git2::opts::set_server_connect_timeout_in_milliseconds(CONNECT_TIMEOUT_MS)?;
        git2::opts::set_server_timeout_in_milliseconds(SILENCE_TIMEOUT_MS)
    }
}

fn create(remote: &Remote, clone: &std::path::Path) -> Result<Repository, git2::Error> {
    let repository = Repository::init_bare(clone)?;
    if remote.credentials.is_some() {
        // To libgit2 this means "within the host only". It would take the credentials along to any other.
        repository.config()?.set_bool("http.followRedirects", false)?;
    }
    Ok(repository)
}

struct Session<'a> {
    remote: &'a Remote,
    repository: Repository,
}

impl Session<'_> {
    fn list(&self) -> Result<Refs, git2::Error> {
        let mut remote = self.repository.remote_anonymous(self.remote.url())?;
        let connection = remote.connect_auth(Direction::Fetch, Some(self.callbacks()), Some(proxy()))?;
        Ok(Refs::new(connection.list()?))
    }

    fn fetch(&self, refspec: &str, depth: i32) -> Result<Refs, git2::Error> {
        let mut options = FetchOptions::new();
        options.remote_callbacks(self.callbacks()).proxy_options(proxy());
        options.download_tags(AutotagOption::None).update_fetchhead(false);
        if self.remote.credentials.is_some() {
            options.follow_redirects(git2::RemoteRedirect::None);
        }
        // The local transport cannot be shallow.
        if !self.remote.is_local() && (depth != WHOLE_HISTORY || self.repository.is_shallow()) {
            options.depth(depth);
        }
        let mut remote = self.repository.remote_anonymous(self.remote.url())?;
        remote.fetch(&[refspec], Some(&mut options), None)?;
        Ok(Refs::new(remote.list()?))
    }

    fn callbacks(&self) -> RemoteCallbacks<'_> {
        let asked = Cell::new(false);
        let mut callbacks = RemoteCallbacks::new();
        callbacks.credentials(move |_, _, _| match &self.remote.credentials {
            // A second question means that the answer was wrong, and libgit2 would ask fifteen times.
            Some(credentials) if !asked.replace(true) => {
                Cred::userpass_plaintext(&credentials.username, &credentials.password)
            }
            _ => Err(git2::Error::new(ErrorCode::Auth, ErrorClass::Http, "refused")),
        });
        callbacks
    }
}

fn proxy() -> ProxyOptions<'static> {
    let mut options = ProxyOptions::new();
    options.auto();
    options
}

fn explain(remote: &Remote, error: &git2::Error) -> GitError {
    let (url, cause) = (remote.url(), error.message());
    match (error.code(), error.class()) {
        _ if error.code() == ErrorCode::Auth || cause.ends_with("status code: 403") => {
            GitError::Authentication(match remote.credentials {
                Some(_) => format!("{url} refused the credentials; check the Secret that spec.secretRef names"),
                None => format!("{url} needs credentials; name a Secret with username and password in spec.secretRef"),
            })
        }
        _ if cause.ends_with("status code: 404") => GitError::Unreachable(format!(
            "there is no repository at {url}, or the credentials may not see it; check spec.url"
        )),
        (ErrorCode::Locked, _) | (_, ErrorClass::Odb | ErrorClass::Reference | ErrorClass::Filesystem)
            if !remote.is_local() =>
        {
            GitError::Cache(cause.to_owned())
        }
        _ => GitError::Unreachable(format!("cannot fetch {url}: {cause}")),
    }
}
