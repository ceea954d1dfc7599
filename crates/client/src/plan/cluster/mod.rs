//! A plan against the cluster, made with the operator's own dry runs and rules.

mod apply;
mod deletions;
mod hooks;
mod siblings;

use std::collections::BTreeSet;
use std::sync::Arc;

use kube::ResourceExt;
use mooring_api::{Approval, ConditionType, GitSource, GitSourceStatus, Mode, ReasonClass, names};
use mooring_core::export::export;
use mooring_core::id::ObjectId;
use mooring_core::manifest::Manifest;
use mooring_core::mask::Mask;
use mooring_core::observed::Detail;
use mooring_core::select::applied_revision;
use mooring_engine::{Agent, Files, Target};
use serde_json::Value;

use super::{Plan, refuse_empty};
use crate::error::{Error, Result};
use crate::members::known_namespaces;
use crate::{Session, Subject, id_of};

/// What the phases of one plan read.
struct Planner<'a> {
    session: &'a Session,
    subject: &'a Subject,
    /// The GitSource's status in the cluster; empty if it does not exist yet.
    status: GitSourceStatus,
    /// The spec that is planned has another path than the one in the cluster.
    has_new_path: bool,
    agent: Agent,
    /// The render of the working tree.
    target: Target,
    /// The render that was applied last, if that is known for certain.
    previous: Option<Target>,
    /// The live objects that belong to the source.
    owned: BTreeSet<ObjectId>,
    mask: Mask,
}

impl Session {
    /// What the operator would do if the subject's working tree were pushed. Nothing is written.
    pub async fn plan(&self, subject: &Subject) -> Result<Plan> {
        let mut plan = Plan::default();
        let planner = Planner::new(self, subject, &mut plan.notes).await?;
        let applied = planner.plan_applies(&mut plan).await;
        planner.plan_deletions(applied.replacements, &mut plan).await?;
        planner.plan_hooks(applied.effect, &mut plan).await;
        if subject.is_real {
            plan.changes.iter_mut().for_each(|step| step.source = Some(id_of(&subject.source).to_string()));
        }
        Ok(plan.finish())
    }

    /// `applied` is the source's present render. If the working tree has the same objects, it is no new release.
    async fn render_working_tree(
        &self,
        source: &GitSource,
        subject: &Subject,
        applied: Option<&Target>,
    ) -> Result<Target> {
        let (recipe, files) = (self.recipe(source).await?, Files::Tree(&subject.tree));
        let same = applied.and_then(|applied| {
            self.render_as_applied(source, &recipe, files).filter(|it| it.digest == applied.digest)
        });
        let target = same.map_or_else(|| self.render(source, &recipe, files), Ok)?;
        refuse_empty(self.with_live_values(source, target).await?, &source.spec)
    }

    /// Renders the revision that was applied last. The digests on the live objects are keyed and the caller has no key,
    /// so only this render shows which objects the working tree changes.
    async fn render_applied(&self, subject: &Subject, live: Option<&GitSource>) -> Result<Option<Target>> {
        let Some(live @ GitSource { status: Some(status), .. }) = live else { return Ok(None) };
        let Some(revision) = applied_revision(status) else { return Ok(None) };
        if status.applying_revision.is_some()
            || Some(status.observed_generation) != live.metadata.generation
            || may_have_unapplied_inputs(status)
        {
            return Err(Error::new("the source is between two revisions"));
        }
        self.render_revision(live, &self.recipe(live).await?, revision, Some(&subject.tree)).await.map(Some)
    }
}

impl<'a> Planner<'a> {
    /// Renders the working tree and the applied revision, and lists what the source owns.
    async fn new(session: &'a Session, subject: &'a Subject, notes: &mut Vec<String>) -> Result<Self> {
        let live = if subject.is_real { session.find(&id_of(&subject.source)).await? } else { None };
        let source = GitSource { status: live.as_ref().and_then(|live| live.status.clone()), ..subject.source.clone() };
        let (previous, failure) = match session.render_applied(subject, live.as_ref()).await {
            Ok(previous) => (previous, None),
            Err(error) => (None, Some(format!("drift shows as a change too: {error}"))),
        };
        let target = session.render_working_tree(&source, subject, previous.as_ref()).await?;
        notes.extend_from_slice(&target.notes);
        notes.extend(caveats(subject, &source, live.as_ref()).into_iter().chain(failure));

        let declared = previous.iter().chain([&target]).flat_map(|render| render.manifests.keys());
        let mut namespaces = known_namespaces(&source);
        namespaces.extend(declared.map(|id| id.namespace.to_string()).filter(|namespace| !namespace.is_empty()));
        let owned = session.owned(&source, &namespaces, Detail::Metadata, |_, _, _| ()).await?;
        notes.extend(owned.gap().map(|gap| format!("there may be more deletions: {gap}")));

        let agent = session.agent(&source)?;
        let mask = previous.iter().fold(target.mask.clone(), |mask, previous| mask.with(&previous.mask));
        let manifests = previous.as_ref().unwrap_or(&target).manifests.values();
        agent.read_secrets(manifests.map(|manifest| &**manifest), &mask).await;

        Ok(Self {
            session,
            subject,
            mask: mask.with(&agent.live_secrets()),
            agent,
            has_new_path: live.is_some_and(|live| live.spec.path != source.spec.path),
            status: source.status.unwrap_or_default(),
            owned: owned.found.into_iter().map(|(id, ())| id).collect(),
            target,
            previous,
        })
    }

    /// The manifest that was last applied to this object, if that is known.
    fn applied_manifest(&self, id: &ObjectId) -> Option<&Arc<Manifest>> {
        let manifest = self.previous.as_ref()?.manifests.get(id)?;
        // A replacement that waits for approval has not been applied, though its revision has.
        let is_waiting = manifest.directives().replace
            && self.status.pending_deletions.iter().any(|pending| ObjectId::from(&pending.object) == *id);
        (!is_waiting).then_some(manifest)
    }

    /// The live object as a manifest, if it can be read.
    async fn export_live(&self, id: &ObjectId) -> Option<Value> {
        let shared = &self.session.shared;
        let resource = shared.discovery.catalog().resource(&id.kind, None)?;
        Some(export(id, &shared.cluster.get(&resource, id).await.ok()??))
    }
}

/// True if the source is at its latest commit and still not synced. Its variables or values may then have changed
/// since that commit was applied, so a render of it would not show what the cluster was given.
fn may_have_unapplied_inputs(status: &GitSourceStatus) -> bool {
    let synced = status.condition(ConditionType::Synced).map(|condition| ReasonClass::of(&condition.reason));
    status.fetched_revision == status.synced_revision
        && !matches!(synced, Some(ReasonClass::Done | ReasonClass::AppliedAndPaused | ReasonClass::RolledBack))
}

/// Why the operator may not carry out the plan as it stands.
fn caveats(subject: &Subject, source: &GitSource, live: Option<&GitSource>) -> Vec<String> {
    let is_pinned = live.is_some_and(|live| live.annotations().contains_key(names::PINNED));
    let has_drift = source.status.iter().flat_map(|status| &status.drift).any(|drift| drift.count > 0);
    let notes = [
        (!subject.is_real, "without --source or -f, no deletion is shown"),
        (source.spec.mode == Mode::Observe, "the source only observes; this is what it would do in another mode"),
        (source.spec.suspend, "the source is suspended; this is what it would do once resumed"),
        (is_pinned, "the source is pinned; this is what it would do once released"),
        (source.spec.approval != Approval::Automatic, "the commit will wait for `mooring approve`"),
        (
            has_drift && source.spec.mode != Mode::Observe,
            "the source has drift, which a commit corrects only in the objects that it changes",
        ),
    ];
    let notes = notes.into_iter().filter(|(applies, _)| *applies).map(|(_, note)| note.to_owned());
    notes.chain(live.and_then(|live| subject.tree.mismatch(live))).collect()
}
