//! `dependsOn`: waiting for other sources to be applied, and for those that depend on this one to go.

use std::time::Duration;

use jiff::Timestamp;
use mooring_api::{DeletionPolicy, Reason, names};
use mooring_core::conditions::Finding;
use mooring_core::dependency::{cycle_of, dependencies, shortfall};
use mooring_core::id::SourceId;
use mooring_core::text;
use mooring_engine::{Target, follow_the_same};

use super::Source;

/// Sources that are deleted together are marked one after the other, within this time.
const TOGETHER: Duration = Duration::from_secs(2);

impl Source {
    fn dependency_cycle(&self) -> Option<Vec<SourceId>> {
        cycle_of(&self.id, |id| {
            self.context.sources.follow(id, &self.nudge).map(|source| dependencies(&source)).unwrap_or_default()
        })
    }

    /// Why `newest` has to wait for another source.
    pub(super) fn unmet_dependency(&self, newest: &Target) -> Option<Finding> {
        let parent = self.context.shared.key.verify(&self.object_id(), self.annotation(names::OWNER));
        let unmet = |id: SourceId| {
            let other = self.context.sources.follow(&id, &self.nudge);
            let commit = other
                .as_ref()
                .filter(|other| follow_the_same(&other.spec, &self.object.spec))
                .map(|_| &newest.revision);
            Some(format!(
                "the GitSource {id}, which {}",
                shortfall(other.as_deref(), commit, parent.as_ref() == Some(&id))?
            ))
        };
        let unmet: Vec<_> = dependencies(&self.object).into_iter().filter_map(unmet).collect();
        unmet.first()?;
        Some(match self.dependency_cycle() {
            Some(cycle) => Finding::new(
                Reason::DependencyCycle,
                format!(
                    "These GitSources wait for each other: {}; change spec.dependsOn",
                    text::list(cycle.iter(), " -> ", 2048)
                ),
            ),
            None => Finding::new(
                Reason::DependencyNotReady,
                format!("{} waits for {}", newest.revision.short(), text::list(unmet.iter(), "; ", 2048)),
            ),
        })
    }

    /// Whether the teardown that began at `begun` has to wait for that of a source that depends on this one.
    pub(super) fn waits_for_dependents(&mut self, begun: Timestamp, timeout: Duration) -> bool {
        let directory = &self.context.clone().sources;
        let dependents = directory.matching(|id, other| {
            let may_depend = id.namespace == self.id.namespace || *self.id.namespace == self.context.shared.namespace;
            may_depend && other.spec.deletion_policy == DeletionPolicy::Delete && dependencies(other).contains(&self.id)
        });
        let patience = |id: &SourceId| {
            let is_going = directory.follow(id, &self.nudge)?.metadata.deletion_timestamp.is_some();
            begun.checked_add(if is_going { timeout } else { TOGETHER }).ok().filter(|end| *end > Timestamp::now())
        };
        let end =
            dependents.iter().filter_map(|(id, _)| patience(id)).min().filter(|_| self.dependency_cycle().is_none());
        if end.is_some() {
            self.syncer.wait_for("the GitSources that depend on this one to be deleted".to_owned(), end);
        }
        end.is_some()
    }
}
