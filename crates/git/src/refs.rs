//! What a server advertises, and choosing a commit from it.

use std::collections::BTreeMap;

use mooring_core::versions::{self, Range};
use serde::{Deserialize, Serialize};

use crate::GitError;

const BRANCHES: &str = "refs/heads/";
const TAGS: &str = "refs/tags/";
/// The starts of the names that a listing keeps.
pub(crate) const LISTED: [&str; 3] = ["HEAD", BRANCHES, TAGS];
/// How many refs an error suggests.
const SUGGESTIONS: usize = 5;

/// What to follow.
#[derive(Clone, Debug, PartialEq)]
pub enum Wanted {
    /// Whatever the remote's HEAD points to.
    DefaultBranch,
    /// A branch, by name.
    Branch(String),
    /// A tag, by name.
    Tag(String),
    /// The tag with the highest version in a range.
    Semver(Range),
    /// A commit, by its id or the start of it.
    Commit(String),
    /// A tag, a branch, another ref or a commit, as `git fetch` would take the name.
    Any(String),
}

impl Wanted {
    /// The full name of the ref that this may mean besides a branch or a tag, such as `refs/pull/7/head`.
    pub(crate) fn other_ref(&self) -> Option<String> {
        let Self::Any(name) = self else { return None };
        let full = format!("refs/{}", name.strip_prefix("refs/").unwrap_or(name));
        (name.contains('/') && !is_listed(&full)).then_some(full)
    }
}

fn is_listed(name: &str) -> bool {
    LISTED.iter().any(|start| name.starts_with(start))
}

/// What a [`Wanted`] comes to.
pub(crate) enum Resolved {
    /// A ref's full name, and its commit.
    Ref(String, String),
    Commit(String),
}

/// HEAD, the branches and the tags, by full name. An annotated tag stands for its commit.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Refs {
    commits: BTreeMap<String, String>,
    /// The branch that HEAD points to.
    head: Option<String>,
}

pub(crate) fn is_commit_id(text: &str) -> bool {
    (7..=40).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

impl Refs {
    /// Takes an advertised ref if it is HEAD, a branch, a tag or `also`, and returns whether it did. No GitSource can
    /// name a ref that is not UTF-8, so those are left out.
    pub(crate) fn add(&mut self, name: &[u8], commit: &str, target: Option<&[u8]>, also: Option<&str>) -> bool {
        // What a tag points to is advertised right after the tag, and so takes its place.
        let name = str::from_utf8(name).unwrap_or_default().trim_end_matches("^{}");
        if name == "HEAD" {
            self.head = target.and_then(|target| str::from_utf8(target).ok()).map(str::to_owned);
        }
        let is_kept = is_listed(name) || also == Some(name);
        if is_kept {
            self.commits.insert(name.to_owned(), commit.to_owned());
        }
        is_kept
    }

    pub(crate) fn commit_of(&self, full_name: &str) -> Option<&str> {
        self.commits.get(full_name).map(String::as_str)
    }

    pub(crate) fn default_branch(&self) -> Option<&str> {
        self.head.as_deref()?.strip_prefix(BRANCHES)
    }

    /// `None` for a repository without any ref, which is more likely restored badly than meant to have no branch.
    pub(crate) fn branches(&self) -> Option<Vec<String>> {
        (!self.commits.is_empty()).then(|| self.names(BRANCHES).map(str::to_owned).collect())
    }

    fn names(&self, folder: &'static str) -> impl Iterator<Item = &str> {
        self.commits.keys().filter_map(move |name| name.strip_prefix(folder))
    }

    fn find(&self, folder: &str, name: &str) -> Option<Resolved> {
        let name = format!("{folder}{}", name.strip_prefix(folder).unwrap_or(name));
        self.commits.get(&name).map(|commit| Resolved::Ref(name, commit.clone()))
    }

    /// The tags that are versions, the highest first.
    fn versions(&self) -> Vec<(versions::Version, &str)> {
        let mut tags: Vec<_> = self.names(TAGS).filter_map(|tag| Some((versions::parse(tag)?, tag))).collect();
        tags.sort_by(|a, b| b.cmp(a));
        tags
    }

    pub(crate) fn resolve(&self, wanted: &Wanted) -> Result<Resolved, GitError> {
        let found = match wanted {
            Wanted::DefaultBranch => self.find("", self.head.as_deref().unwrap_or("HEAD")),
            Wanted::Branch(name) => self.find(BRANCHES, name),
            Wanted::Tag(name) => self.find(TAGS, name),
            Wanted::Semver(range) => self
                .versions()
                .iter()
                .find(|(version, _)| range.contains(version))
                .and_then(|(_, tag)| self.find(TAGS, tag)),
            Wanted::Commit(id) => Some(Resolved::Commit(id.clone())),
            Wanted::Any(name) => ([TAGS, BRANCHES, "", "refs/"].iter().find_map(|folder| self.find(folder, name)))
                .or_else(|| is_commit_id(name).then(|| Resolved::Commit(name.clone()))),
        };
        found.ok_or_else(|| GitError::RefNotFound(self.complaint(wanted)))
    }

    fn complaint(&self, wanted: &Wanted) -> String {
        let missing = |what, name: &str| format!("there is no {what} {name}; the nearest are {}", self.nearest(name));
        match wanted {
            _ if self.commits.is_empty() => "the repository is empty; push a commit".to_owned(),
            Wanted::DefaultBranch => {
                format!("there is no default branch; set spec.ref, such as to {}", self.nearest("main"))
            }
            Wanted::Branch(name) => missing("branch", name),
            Wanted::Tag(name) => missing("tag", name),
            Wanted::Commit(name) | Wanted::Any(name) => missing("branch or tag", name),
            Wanted::Semver(range) => {
                match Vec::from_iter(self.versions().iter().take(SUGGESTIONS).map(|(_, tag)| *tag)) {
                    tags if tags.is_empty() => {
                        format!("no tag is a version, so none is in {range}; push one such as v1.0.0")
                    }
                    tags => format!(
                        "no tag is in {range}; the highest are {}. Pre-releases need a bound such as >=1.0.0-0",
                        tags.join(", ")
                    ),
                }
            }
        }
    }

    fn nearest(&self, wanted: &str) -> String {
        let all = self.names(BRANCHES).map(|name| ("branch", name)).chain(self.names(TAGS).map(|name| ("tag", name)));
        let mut all: Vec<_> = all
            .map(|(what, name)| (strsim::jaro_winkler(&wanted.to_lowercase(), &name.to_lowercase()), what, name))
            .collect();
        all.sort_by(|a, b| b.0.total_cmp(&a.0));
        Vec::from_iter(all.iter().take(SUGGESTIONS).map(|(_, what, name)| format!("{what} {name}"))).join(", ")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resolve(wanted: Wanted) -> String {
        let names = ["heads/main", "heads/release/1", "tags/v1.2.0", "tags/1.10.0", "tags/v2.0.0-rc.1", "tags/latest"];
        let refs = Refs { commits: names.map(|name| (format!("refs/{name}"), name.to_owned())).into(), head: None };
        refs.resolve(&wanted).map_or_else(|error| error.to_string(), |(Resolved::Ref(_, id) | Resolved::Commit(id))| id)
    }

    #[test]
    fn a_range_takes_the_highest_version_and_a_pre_release_only_when_asked() {
        let highest = |range: &str| resolve(Wanted::Semver(range.parse().unwrap()));
        assert_eq!(
            [highest(">=1.0.0"), highest("~1.2"), highest(">=1.0.0-0")],
            ["tags/1.10.0", "tags/v1.2.0", "tags/v2.0.0-rc.1"]
        );
        assert!(highest("3.x").starts_with("no tag is in 3.x; the highest are v2.0.0-rc.1, 1.10.0"));
    }

    #[test]
    fn a_missing_ref_is_answered_with_the_nearest() {
        assert!(resolve(Wanted::Branch("release-1".into())).contains("the nearest are branch release/1,"));
        assert!(resolve(Wanted::Branch("latest".into())).contains("the nearest are tag latest,"));
    }
}
