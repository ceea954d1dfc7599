//! Where a source's revisions come from. The operator knows only this type, and nothing of Git.

use std::sync::Arc;
use std::time::Instant;

use mooring_api::{GitSourceSpec, ReasonClass};
use mooring_core::conditions::Finding;
use mooring_core::id::Revision;
use mooring_git::{Commit, GitError, Remote, RepositoryId};

use crate::git_access::follows;
use crate::{Agent, Inputs, Referenced, Shared, Target, TargetError, git_finding, remote};

/// A repository, with the credentials for it.
#[derive(Clone, PartialEq)]
pub struct Origin(pub(crate) Remote);

/// A revision whose files are in the local cache.
pub struct Fetched(Commit);

/// When to try again after a [`TargetError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Retry {
    /// Soon, with backoff.
    Soon,
    /// After the source's interval, since the server has refused.
    AtInterval,
    /// Not before the revision or the inputs change.
    Never,
}

impl Fetched {
    /// The id of the revision.
    pub fn revision(&self) -> Revision {
        Revision::new(self.0.id())
    }
}

impl Origin {
    /// The origin that `spec` names. `objects` contains the Secrets that the spec refers to.
    pub fn new(spec: &GitSourceSpec, namespace: &str, objects: &Referenced, shared: &Shared) -> Result<Self, Finding> {
        remote(spec, namespace, objects, shared.workbench.allowances.file_urls).map(Self)
    }

    /// The repository path by which a push webhook identifies the origin of `spec`.
    pub fn webhook_name(spec: &GitSourceSpec) -> Option<String> {
        RepositoryId::of(&spec.url).map(|id| id.path)
    }

    /// The URL, without credentials.
    pub fn address(&self) -> &str {
        self.0.url()
    }

    /// Fetches the revision that the source's ref points to, and returns it with the time of the request. The result of
    /// another source's request is reused if that was made at `since` or later.
    pub async fn latest(&self, agent: &Agent, since: Instant) -> (Result<Fetched, TargetError>, Instant) {
        let (commit, asked) = agent.fetch(&self.0, since).await;
        (commit.map(Fetched).map_err(|error| TargetError::of_git(&error)), asked)
    }

    /// Fetches the revision with the id `name`. The server is contacted only if it is not in the cache.
    pub async fn fetch(&self, agent: &Agent, name: &str) -> Result<Fetched, TargetError> {
        let commit = agent.shared.workbench.git.fetch_commit(&self.0, name).await;
        commit.map(Fetched).map_err(|error| TargetError::of_git(&error))
    }

    /// Like [`Self::fetch`], but never contacts the server.
    pub async fn cached(&self, agent: &Agent, name: &str) -> Option<Fetched> {
        agent.shared.workbench.git.find(&self.0, name).await.map(Fetched)
    }

    /// Renders a revision. Results of the `earlier` renders are reused for files that have not changed.
    pub async fn render(
        &self,
        agent: &Agent,
        fetched: Fetched,
        inputs: Inputs,
        earlier: &[Arc<Target>],
    ) -> Result<Arc<Target>, TargetError> {
        Target::build(agent, &self.0, fetched.0, inputs, earlier).await
    }

    /// True if `target` was rendered from this origin.
    pub fn has_made(&self, target: &Target) -> bool {
        target.remote() == Some(&self.0)
    }

    /// True if the files under any of `paths` differ between two revisions, or if they cannot be compared.
    pub async fn paths_differ(&self, agent: &Agent, revisions: [&str; 2], paths: Vec<String>) -> bool {
        let pool = &agent.shared.workbench;
        let [one, other] = revisions;
        let (Some(one), Some(other)) = (pool.git.find(&self.0, one).await, pool.git.find(&self.0, other).await) else {
            return true;
        };
        let compare = move || {
            let (before, after) = (one.open().ok()?, other.open().ok()?);
            let is_same = |path: &String| {
                let path = Vec::from_iter(path.split('/').filter(|name| !matches!(*name, "" | "."))).join("/");
                before.look(&path).is_ok_and(|before| after.look(&path).is_ok_and(|after| before == after))
            };
            paths.iter().all(is_same).then_some(())
        };
        !matches!(pool.compute(compare).await, Ok(Some(())))
    }

    /// True if the two specs may follow the same ref. `origin` belongs to `own`. Until the server has reported its
    /// default branch, any branch is assumed to be the default.
    pub fn may_be_shared(origin: Option<&Self>, shared: &Shared, own: &GitSourceSpec, other: &GitSourceSpec) -> bool {
        follows(own, other, |branch| {
            let default = origin.and_then(|origin| shared.workbench.git.default_branch(&origin.0));
            default.is_none_or(|default| default == branch)
        })
    }
}

impl TargetError {
    /// Classifies a failure to fetch or read a commit.
    pub(crate) fn of_git(error: &GitError) -> Self {
        match error {
            GitError::Unverified(_) | GitError::InvalidUrl(_) => Self::Broken(git_finding(error)),
            _ => Self::Passing(git_finding(error)),
        }
    }

    /// The reason and the message.
    pub fn finding(&self) -> &Finding {
        let (Self::Broken(finding) | Self::Passing(finding)) = self;
        finding
    }

    /// When to retry.
    pub fn retry(&self) -> Retry {
        match self {
            Self::Broken(_) => Retry::Never,
            Self::Passing(finding) if finding.reason.class() == ReasonClass::Refused => Retry::AtInterval,
            Self::Passing(_) => Retry::Soon,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_that_is_down_is_retried_soon_and_one_that_refuses_at_the_interval() {
        let retry = |error: fn(String) -> GitError| TargetError::of_git(&error(String::new())).retry();
        assert_eq!([GitError::Unreachable, GitError::Cache].map(retry), [Retry::Soon; 2]);
        assert_eq!([GitError::Authentication, GitError::RefNotFound].map(retry), [Retry::AtInterval; 2]);
        assert_eq!([GitError::Unverified, GitError::InvalidUrl].map(retry), [Retry::Never; 2]);
    }
}
