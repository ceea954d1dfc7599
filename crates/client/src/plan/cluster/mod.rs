//! A plan against the cluster, by the operator's own dry runs.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use mooring_api::{Approval, ConditionType, DeletionGuard, GitSource, Mode, names};
use mooring_cluster::with_warnings;
use mooring_core::export::export;
use mooring_core::id::ObjectId;
use mooring_core::manifest::Manifest;
use mooring_core::mask::Mask;
use mooring_core::object::Object;
use mooring_core::observed::Detail;
use mooring_core::order::{Obstacle, Remedies};
use mooring_core::prune::Published;
use mooring_core::text;
use mooring_engine::{self as engine, Agent, Change, Files, Problem, Target};
use serde_json::Value;

use super::{Action, Plan, Step, hooks_of, refuse_empty};
use crate::error::{Error, Result};
use crate::fields::{fields, masked};
use crate::members::known_namespaces;
use crate::session::default_namespace;
use crate::{Session, Subject, id_of};

/// One plan in the making.
pub(super) struct Planner<'a> {
    pub(super) session: &'a Session,
    pub(super) subject: &'a Subject,
    /// The source with the subject's spec and the cluster's status.
    pub(super) source: GitSource,
    pub(super) agent: Agent,
    pub(super) target: Target,
    /// What was applied last, if that is known for sure.
    pub(super) previous: Option<Target>,
    pub(super) owned: BTreeSet<ObjectId>,
    pub(super) mask: Mask,
    pub(super) plan: Plan,
}

/// A step, unless nothing happens; and for a replacement, its guard.
type Checked = std::result::Result<Option<(Step, Option<DeletionGuard>)>, Problem>;

impl Session {
    /// What the operator would do if the subject's working tree were pushed. Nothing is written.
    pub async fn plan(&self, subject: &Subject) -> Result<Plan> {
        let live = if subject.is_real { self.find(&id_of(&subject.source)).await? } else { None };
        let source = GitSource { status: live.as_ref().and_then(|live| live.status.clone()), ..subject.source.clone() };
        let recipe = self.recipe(&source).await?;
        let target = refuse_empty(self.render(&source, &recipe, Files::Tree(&subject.tree))?, &source.spec)?;
        let mut plan = Plan { notes: target.notes.clone(), ..Plan::default() };
        plan.notes.extend(circumstances(subject, &source, live.as_ref()));
        let previous = self.previous(subject, live.as_ref()).await.unwrap_or_else(|error| {
            plan.notes.push(format!("drift shows as a change too: {error}"));
            None
        });
        let mut namespaces = known_namespaces(&source);
        namespaces.extend(
            previous.iter().chain([&target]).flat_map(|it| it.manifests.keys()).map(|id| id.namespace.to_string()),
        );
        namespaces.remove("");
        let owned = self.owned(&source, &namespaces, Detail::Metadata, |_, _, _| ()).await?;
        plan.notes.extend(owned.gap().map(|gap| format!("there may be more deletions: {gap}")));
        let mask = previous.iter().fold(target.mask.clone(), |mask, previous| mask.with(&previous.mask));
        let (agent, owned) = (self.agent(&source)?, owned.found.into_iter().map(|(id, ())| id).collect());
        let mut planner = Planner { session: self, subject, source, agent, target, previous, owned, mask, plan };
        let held_replacements = planner.applies().await;
        planner.hooks().await;
        planner.deletions(held_replacements).await?;
        let source = subject.is_real.then(|| id_of(&subject.source).to_string());
        planner.plan.changes.iter_mut().for_each(|step| step.source.clone_from(&source));
        Ok(planner.plan.finish())
    }

    /// Without the key, only this render tells which objects Git changes.
    async fn previous(&self, subject: &Subject, live: Option<&GitSource>) -> Result<Option<Target>> {
        let applied =
            live.and_then(|live| Some((live, live.status.as_ref().filter(|status| status.synced_digest.is_some())?)));
        let Some((live, status)) = applied else { return Ok(None) };
        let is_at_rest = |reason: &str| ["Succeeded", "DeletionHeld", "Pinned", "RolledBack"].contains(&reason);
        let is_faithful = status.fetched_revision != status.synced_revision
            || status.condition(ConditionType::Synced).is_some_and(|it| is_at_rest(&it.reason));
        match &status.synced_revision {
            Some(id)
                if is_faithful
                    && status.applying_revision.is_none()
                    && Some(status.observed_generation) == live.metadata.generation =>
            {
                self.render_commit(live, &self.recipe(live).await?, id, Some(&subject.tree)).await.map(Some)
            }
            _ => Err(Error("the source is between two revisions".to_owned())),
        }
    }
}

/// Why the plan may not be carried out as it stands.
fn circumstances(subject: &Subject, source: &GitSource, live: Option<&GitSource>) -> Vec<String> {
    let is_pinned = live.is_some_and(|live| kube::ResourceExt::annotations(live).contains_key(names::PINNED));
    let has_drift = source.status.iter().flat_map(|status| &status.drift).any(|drift| drift.count > 0);
    let notes = [
        (!subject.is_real, "without --source or -f, no deletion is shown"),
        (source.spec.mode == Mode::Observe, "the source only observes; this is what it would do in another mode"),
        (source.spec.suspend, "the source is suspended; this is what it would do once resumed"),
        (is_pinned, "the source is pinned; this is what it would do once released"),
        (source.spec.approval == Approval::Manual, "the commit will wait for `mooring approve`"),
        (
            has_drift && source.spec.mode != Mode::Observe,
            "the source has drift, which a commit corrects only in the objects that it changes",
        ),
    ];
    let notes = notes.into_iter().filter(|(applies, _)| *applies).map(|(_, note)| note.to_owned());
    notes.chain(live.and_then(|live| subject.tree.mismatch(live))).collect()
}

impl Planner<'_> {
    fn before(&self, id: &ObjectId) -> Option<&Arc<Manifest>> {
        // A replacement that waits has not been applied, though its revision has.
        let mut pending = self.source.status.iter().flat_map(|status| &status.pending_deletions);
        self.previous
            .as_ref()?
            .manifests
            .get(id)
            .filter(|it| !it.directives().replace || !pending.any(|it| ObjectId::from(&it.object) == *id))
    }

    /// Plans what is created and changed. Returns how many replacements wait for approval.
    async fn applies(&mut self) -> usize {
        let changed = self
            .target
            .manifests
            .values()
            .filter(|it| self.before(&it.id).is_none_or(|before| before.digest != it.digest));
        let changed: Vec<_> = changed.cloned().collect();
        let mut results = self.check_all(&changed).await;
        if self.subject.is_real
            && results.iter().any(|result| result.as_ref().is_err_and(|problem| problem.rival.is_some()))
        {
            self.declare_siblings().await;
            results = self.check_all(&changed).await;
        }
        let replacements =
            results.iter().flatten().flatten().filter(|(step, _)| step.action == Action::Replace).count();
        let (status, remedies) = (self.source.status.clone().unwrap_or_default(), self.remedies());
        let (published, mut held) = (Published::new(&status), 0);
        for (manifest, result) in changed.iter().zip(results) {
            let mass = published.is_mass(&manifest.id, replacements).then_some(DeletionGuard::MassDeletion);
            let step = match result {
                Ok(Some((step, guard)))
                    if step.action == Action::Replace
                        && let Some(guard) = guard.or(mass) =>
                {
                    held += 1;
                    Some(step.held("replacing", guard))
                }
                Ok(step) => step.map(|(step, _)| step),
                Err(problem) if self.may_pass(manifest, &problem, &remedies) => {
                    Some(self.unchecked(manifest).noting("the server checks it once the rest is in place"))
                }
                Err(problem) => {
                    self.plan.errors.push(Error::from(problem).0);
                    None
                }
            };
            self.plan.changes.extend(step);
        }
        self.plan.unchanged = self.target.manifests.len() - self.plan.changes.len() - self.plan.errors.len();
        let blind =
            changed.iter().filter(|it| it.awaits.is_some() && self.previous.is_none() && self.owned.contains(&it.id));
        let blind: Vec<_> = blind.map(|manifest| &manifest.id).collect();
        self.plan.notes.extend(blind.first().map(|_| {
            format!("not compared, for want of a key or a variable: {}", text::list(blind.iter(), ", ", 300))
        }));
        held
    }

    fn remedies(&self) -> Remedies {
        let mut remedies = Remedies::default();
        let changed =
            self.target.manifests.values().filter(|it| {
                self.before(&it.id).map_or(!self.owned.contains(&it.id), |before| before.digest != it.digest)
            });
        changed.chain(&*self.target.hooks).for_each(|manifest| remedies.add(manifest, None));
        remedies
    }

    fn may_pass(&self, manifest: &Manifest, Problem { obstacle, .. }: &Problem, remedies: &Remedies) -> bool {
        let (spec, id) = (&self.source.spec, &manifest.id);

        match obstacle {
            Obstacle::BackendDown | Obstacle::Denied => false,
            Obstacle::NoNamespace
                if spec.create_namespace && default_namespace(&self.source) == Some(&id.namespace) =>
            {
                true
            }
            Obstacle::NoKind if manifest.directives().kind_may_be_missing => true,

            _ => remedies.may_cure(id, obstacle),
        }
    }

    fn unchecked(&self, manifest: &Manifest) -> Step {
        match self.before(&manifest.id) {
            None if self.owned.contains(&manifest.id) => Step::of(Action::Change, manifest, &self.mask),
            before => Step::between(before.map(|before| before.value()).as_ref(), manifest, &self.mask),
        }
    }

    async fn check_all(&self, changed: &[Arc<Manifest>]) -> Vec<Checked> {
        let check = async |(index, manifest): (usize, &Arc<Manifest>)| {
            self.session.tell(format!("Checking {index} of {}", changed.len()));
            if let Some(what) = &manifest.awaits {
                let is_news = self.previous.is_some() || !self.owned.contains(&manifest.id);
                return Ok(is_news.then(|| {
                    (self.unchecked(manifest).noting(format!("the server cannot check it without {what}")), None)
                }));
            }
            let (checked, warnings) = with_warnings(&self.mask, self.check_as_owner(manifest)).await;
            Ok(checked?.map(|(step, guard)| (Step { warnings, ..step }, guard)))
        };
        self.session.shared.at_once(changed.iter().enumerate().map(check).collect()).await
    }

    /// A folder that is of no source in particular is judged as whichever has each object.
    async fn check_as_owner(&self, manifest: &Arc<Manifest>) -> Checked {
        let checked = self.check(&self.agent, manifest).await;
        let Some(owner) =
            checked.as_ref().err().and_then(|problem| problem.rival.clone()).filter(|_| !self.subject.is_real)
        else {
            return checked;
        };
        match self.session.source(&owner).await.and_then(|owner| self.session.agent(&owner)) {
            Ok(agent) => self.check(&agent, manifest).await,
            Err(_) => checked,
        }
    }

    async fn check(&self, agent: &Agent, manifest: &Arc<Manifest>) -> Checked {
        let (id, mask, previous) = (&manifest.id, &self.mask, self.before(&manifest.id).cloned());
        let change = Change { manifest: manifest.clone(), previous: previous.clone(), exists: true, autoscaled: false };
        let step = match agent.check(&change, mask).await? {
            engine::Action::Create => Step {
                merged: Some(stored(id, agent.foresee(manifest, mask).await?, mask)),
                ..Step::of(Action::Create, manifest, mask)
            },
            engine::Action::Replace(guard) => {
                let before = match previous {
                    Some(previous) => Some(previous.value()),
                    None => self.exported(id).await,
                };
                let step = Step {
                    action: Action::Replace,
                    ..Step::between(before.as_ref().or(Some(&Value::Null)), manifest, mask)
                };
                return Ok(Some((step.noting("an immutable field changes"), guard)));
            }
            engine::Action::Update(Some(mut found)) => {
                found.differences.retain(|difference| !difference.is_mark());
                let note = match (found.adopting && self.subject.is_real, found.differences.is_empty()) {
                    (true, _) => Some("the source takes it over".to_owned()),
                    (false, true) if previous.is_none() => return Ok(None),
                    (false, true) => Some("the cluster has this already, so only its marks change".to_owned()),
                    (false, false) => {
                        found.refusal.map(|refusal| format!("not all can be removed: {}", refusal.finding.message))
                    }
                };
                let merged = found.outcome.map(|outcome| stored(id, outcome, mask));
                Step {
                    fields: fields(id, &found.differences, mask),
                    merged,
                    note,
                    ..Step::of(Action::Change, manifest, mask)
                }
            }
            engine::Action::Keep | engine::Action::Update(None) => return Ok(None),
        };
        Ok(Some((step, None)))
    }

    pub(super) async fn exported(&self, id: &ObjectId) -> Option<Value> {
        let shared = &self.session.shared;
        Some(export(id, &shared.cluster.get(&*shared.discovery.catalog().resource(&id.kind, None)?, id).await.ok()??))
    }

    async fn hooks(&mut self) {
        let is_news = self
            .previous
            .as_ref()
            .map_or(!self.plan.changes.is_empty(), |previous| previous.digest != self.target.digest);
        let is_first = self.source.status.as_ref().is_none_or(|status| status.synced_digest.is_none())
            && self.plan.changes.iter().all(|step| step.action == Action::Create)
            && self.plan.unchanged == 0;
        let (remedies, mut seen) = (self.remedies(), BTreeMap::new());
        for step in hooks_of(&self.target, is_first).into_iter().filter(|_| is_news) {
            seen.entry(step.hook.id.clone()).or_insert(step);
        }
        for step in seen.into_values() {
            let manifest = Arc::new(step.hook.instance("plan", step.position.part, &self.session.shared.key));
            let change = Change { manifest, previous: None, exists: false, autoscaled: false };
            match self.agent.check_creation(&change, &self.mask).await {
                Err(problem) if step.hook.awaits.is_none() && !self.may_pass(&step.hook, &problem, &remedies) => {
                    self.plan.errors.push(Error::from(problem).0)
                }
                _ => self.plan.changes.push(Step::of(Action::Run, &step.hook, &self.mask)),
            }
        }
    }
}

/// The server's answer without what is no part of the object's meaning. The keyed marks would be wrong.
fn stored(id: &ObjectId, mut object: Value, mask: &Mask) -> Value {
    let is_new = object.resource_version().is_empty();
    if let Some(metadata) = object["metadata"].as_object_mut() {
        metadata.retain(|name, _| {
            name != "managedFields" && !(is_new && matches!(name.as_str(), "uid" | "creationTimestamp"))
        });
    }
    if let Some(annotations) = object.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut) {
        annotations.retain(|name, _| {
            ![names::OWNER, names::DIGEST, names::MOVED_FROM, "kubectl.kubernetes.io/last-applied-configuration"]
                .contains(&name.as_str())
        });
    }
    masked(id, object, mask)
}
