//! What the operator would do with the objects that a working tree no longer declares.

use std::collections::HashSet;
use std::sync::Arc;

use mooring_api::{DeletionGuard, GitSource, Mode};
use mooring_core::id::ObjectId;
use mooring_core::prune::Published;
use mooring_engine::{Declaration, Fate, Files, PruneCandidate, Target, follow_the_same};

use super::cluster::Planner;
use super::{Action, Step};
use crate::error::Result;
use crate::id_of;
use crate::recipe::parse_source;

impl Planner<'_> {
    /// Renders the sources that objects may move to or from in the same commit. Returns whether all could be.
    pub(super) async fn declare_siblings(&self) -> bool {
        let (session, own) = (self.session, id_of(&self.source));
        let children = |target: &Target| -> Vec<GitSource> {
            target
                .manifests
                .values()
                .filter(|it| it.id.kind.is_git_source())
                .filter_map(|it| parse_source(it.value()).ok())
                .collect()
        };
        // From the back, so that what the commit says of a source comes before what the cluster has.
        let mut todo = [session.sources(&own.namespace).await.unwrap_or_default(), children(&self.target)].concat();
        let (mut seen, mut all_known) = (HashSet::from([own.clone()]), true);
        while let Some(other) = todo.pop() {
            let is_sibling = id_of(&other).namespace == own.namespace
                && other.spec.mode != Mode::Observe
                && follow_the_same(&other.spec, &self.source.spec);
            if !is_sibling || !seen.insert(id_of(&other)) {
                continue;
            }
            match session
                .recipe(&other)
                .await
                .and_then(|recipe| session.render(&other, &recipe, Files::Tree(&self.subject.tree)))
            {
                Ok(target) => {
                    todo.extend(children(&target));
                    let all = vec![Arc::new(target)];
                    let declared =
                        Declaration { claims: Some(all.clone()), wants: all.clone(), all, ..Declaration::default() };
                    session.shared.peers.declare(&id_of(&other), Some(declared));
                }
                Err(_) => all_known = false,
            }
        }
        all_known
    }

    /// `replacements` wait for approval, and count among the deletions.
    pub(super) async fn deletions(&mut self, replacements: usize) -> Result<()> {
        let (shared, catalog) = (&self.session.shared, self.session.shared.discovery.catalog());
        let leftover =
            |id: &ObjectId| Some(PruneCandidate { id: id.clone(), resource: catalog.resource(&id.kind, None)? });
        let leftovers: Vec<_> = self.owned.iter().filter(|id| !self.target.declares(id)).filter_map(leftover).collect();
        let name = |leftover: &PruneCandidate| leftover.id.to_ref(&leftover.resource.api_version);
        if leftovers.is_empty() || !self.source.spec.prune {
            self.plan
                .changes
                .extend(leftovers.iter().map(|it| Step::new(Action::Keep, name(it)).noting("spec.prune is false")));
            return Ok(());
        }
        let may_move = (!self.declare_siblings().await).then_some(DeletionGuard::Move);
        self.session.tell("Checking deletions".to_owned());
        let claim_owners = self.agent.claim_owners(&leftovers).await?;
        let fates = shared
            .at_once(leftovers.iter().map(|it| self.agent.fate(it, Some(&self.target), &claim_owners)).collect())
            .await;
        let fates = fates.into_iter().collect::<std::result::Result<Vec<_>, _>>()?;
        let count = replacements + fates.iter().filter(|fate| matches!(fate, Fate::Doomed { .. })).count();
        let (status, mut steps, mut needed) = (self.source.status.clone().unwrap_or_default(), Vec::new(), Vec::new());
        let (published, creates) =
            (Published::new(&status), self.plan.changes.iter().any(|step| step.action == Action::Create));
        for (leftover @ PruneCandidate { id, .. }, fate) in leftovers.iter().zip(&fates) {
            let step = match fate {
                Fate::Settled | Fate::Going(_) => continue,
                Fate::Kept(why) => Step::new(Action::Keep, name(leftover)).noting(why),
                Fate::Doomed { guard, .. } => {
                    let guard =
                        guard.or(published.is_mass(id, count).then_some(DeletionGuard::MassDeletion)).or(may_move);
                    needed.extend(fate.directives().needs.iter().filter(|_| guard.is_some()));
                    let old = match self.previous.as_ref().and_then(|previous| previous.manifests.get(id)) {
                        None if creates => self.exported(id).await,
                        known => known.map(|manifest| manifest.value()),
                    };
                    Step::leaving(name(leftover), old.as_ref(), guard)
                }
            };
            steps.push((id, fate, step));
        }
        while let Some(wanted) = needed.pop() {
            if let Some((_, fate, step)) =
                steps.iter_mut().find(|(id, _, step)| *id == wanted && step.action == Action::Delete)
            {
                needed.extend(&fate.directives().needs);
                *step =
                    Step::new(Action::Keep, step.object.clone()).noting("an object whose deletion waits depends on it");
            }
        }
        self.plan.changes.extend(steps.into_iter().map(|(.., step)| step));
        Ok(())
    }
}
