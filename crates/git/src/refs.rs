//! What a server advertises, and choosing a commit from it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::GitError;

/// What to follow.
#[derive(Clone, Debug, PartialEq)]
pub enum Wanted {
    /// Whatever the remote's HEAD points to.
    DefaultBranch,
    /// A branch, by name.
    Branch(String),
}

/// HEAD and the branches, by full name.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Refs {
    pub(crate) commits: BTreeMap<String, String>,
    /// The branch that HEAD points to.
    pub(crate) head: Option<String>,
}

const BRANCHES: &str = "refs/heads/";

impl Refs {
    pub(crate) fn new(heads: &[git2::RemoteHead<'_>]) -> Self {
        let kept = heads.iter().filter(|head| head.name() == "HEAD" || head.name().starts_with(BRANCHES));
        Self {
            commits: kept.map(|head| (head.name().to_owned(), head.oid().to_string())).collect(),
            head: heads.iter().find(|head| head.name() == "HEAD").and_then(|head| head.symref_target()).map(Into::into),
        }
    }

    /// The full name of the wanted ref, and its commit.
    pub(crate) fn resolve(&self, wanted: &Wanted) -> Result<(String, String), GitError> {
        let name = match wanted {
            Wanted::DefaultBranch => self.head.clone().unwrap_or_else(|| "HEAD".to_owned()),
            Wanted::Branch(branch) => format!("{BRANCHES}{}", branch.strip_prefix(BRANCHES).unwrap_or(branch)),
        };
        if let Some(commit) = self.commits.get(&name) {
            return Ok((name, commit.clone()));
        }
        let branches: Vec<_> = self.commits.keys().filter_map(|name| name.strip_prefix(BRANCHES)).take(5).collect();
        Err(GitError::RefNotFound(match wanted {
            _ if branches.is_empty() => "the repository has no branches; push a commit".to_owned(),
            Wanted::DefaultBranch => {
                format!("there is no default branch; set spec.ref.branch, such as {}", branches.join(", "))
            }
            Wanted::Branch(branch) => format!("there is no branch {branch}; there are {}", branches.join(", ")),
        }))
    }
}
