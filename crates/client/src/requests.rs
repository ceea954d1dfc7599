//! Requests to the operator (sync, approve, pin, hold and reject), made by annotating a GitSource.

use std::sync::Arc;

use futures::StreamExt;
use jiff::Timestamp;
use kube::ResourceExt;
use mooring_api::{
    ConditionType, DriftedObject, GitSource, GitSourceStatus, HistoryEntry, Mode, ObjectRef, PendingDeletion,
    PlanSummary, Reason, ReasonClass, names,
};
use mooring_core::history::rollback_target;
use mooring_core::id::{ObjectId, Revision};
use mooring_core::object::Object;
use mooring_core::prune::guard;
use mooring_core::select::Rendered;
use mooring_core::{release, versions};
use serde_json::{Value, json};

use crate::error::{Error, Result};
use crate::{Session, WorkingTree, id_of};

/// The most objects that a rejection names in its annotation. One that names no object covers all.
const MAX_NAMED_OBJECTS: usize = 1000;

/// The commit or the deletions that wait for approval.
#[derive(Clone, Debug, PartialEq)]
pub struct Offer {
    /// The revision to approve, with what tells this change to it from others if there may be any.
    pub revision: String,
    /// What the commit would do, if it is the commit itself that waits.
    pub plan: Option<PlanSummary>,
    /// The deletions that wait, if the commit has been applied.
    pub deletions: Vec<PendingDeletion>,
    /// How many more there are than status lists.
    pub more_deletions: usize,
}

impl Offer {
    /// What waits in `source`. Deletions come first, because they would still wait after a later commit.
    pub fn of(source: &GitSource) -> Option<Self> {
        let status = source.status.as_ref()?;
        let more_deletions =
            (status.pending_deletion_count.unwrap_or(0) as usize).saturating_sub(status.pending_deletions.len());
        match status.pending_deletion_count {
            Some(1..) => Some(Self {
                revision: status.synced_revision.clone()?,
                plan: None,
                deletions: status.pending_deletions.clone(),
                more_deletions,
            }),
            _ => status.plan.clone().map(|plan| Self {
                revision: status.plan_id.clone().unwrap_or(plan.revision.clone()),
                plan: Some(plan),
                deletions: Vec::new(),
                more_deletions,
            }),
        }
    }
}

/// A rollback to an earlier commit.
#[derive(Clone, Debug)]
pub struct Retreat {
    /// The commit to pin.
    pub revision: String,
    /// Its entry in `status.history`, if it has one.
    pub entry: Option<HistoryEntry>,
    /// The command that brings Git to the same state.
    pub revert: Option<String>,
}

impl Retreat {
    /// The rollback to the commit `to`. The default is that of [`rollback_target`].
    pub fn of(source: &GitSource, to: Option<&str>, tree: Option<&WorkingTree>) -> Result<Self> {
        let status = source.status.clone().unwrap_or_default();
        let GitSourceStatus { history, fetched_revision, .. } = status.clone();
        let has_chart = source.spec.helm.as_ref().is_some_and(|helm| helm.chart.is_some());
        let is_git = !source.spec.url.is_empty() && !source.spec.url.starts_with("oci://");
        let is_called = |entry: &&HistoryEntry, name: &str| {
            let revision = &Revision::new(&entry.revision);
            release::is_called(name, Rendered { revision, digest: &entry.digest, release: entry.release.as_ref() })
        };
        let entry = match to {
            None => Some(
                rollback_target(&status)
                    .ok_or_else(|| "history has no earlier healthy revision; name one with --to".to_owned())?,
            ),
            Some(to) => history.iter().find(|entry| is_called(entry, to)),
        };
        let is_hash = |text: &str, length| text.len() == length && text.bytes().all(|byte| byte.is_ascii_hexdigit());
        let revision = match (entry, to.unwrap_or_default()) {
            (Some(entry), _) => release::name_among(&history, entry),
            (None, to) if has_chart && versions::is_exact(to) => to.to_owned(),
            (None, to) if !is_git && to.strip_prefix("sha256:").is_some_and(|hex| is_hash(hex, 64)) => {
                to.to_lowercase()
            }
            (None, to) if !is_git => {
                return Err(format!("{to} is not in the source's history; give a whole version or digest").into());
            }
            (None, to) => {
                let known =
                    is_hash(to, 40).then(|| to.to_lowercase()).or_else(|| Some(tree?.commit(to)?.id().to_owned()));
                known.ok_or_else(|| {
                    format!("{to} is neither in the source's history nor in this clone; give the commit's full id")
                })?
            }
        };
        let commit = release::split_name(&revision).0;
        let has_other_chart =
            entry.is_some_and(|it| it.release.as_ref().and_then(|it| it.chart.as_ref()) != status.chart.as_ref());
        let revert = fetched_revision
            .filter(|_| !has_other_chart)
            .filter(|newest| is_git && is_hash(commit, 40) && newest != commit)
            .map(|newest| format!("git revert --no-edit {commit:.12}..{newest:.12}"));
        Ok(Self { entry: entry.cloned(), revision, revert })
    }
}

/// What rejecting drift would do.
#[derive(Clone, Debug)]
pub enum Rejection {
    /// Git's values are put back in these objects.
    Correct(Vec<DriftedObject>),
    /// An object that no source has is deleted.
    Delete {
        /// The object's kind, namespace and name.
        object: ObjectRef,
        /// Whether data or other objects go with it.
        loses_data: bool,
        /// The object's metadata as it was read. The deletion fails if the object has changed since.
        live: Value,
    },
}

fn new_token() -> String {
    Timestamp::now().to_string()
}

fn annotation(name: &str, value: Option<String>) -> Value {
    json!({"metadata": {"annotations": {name: value}}})
}

fn refuse_suspended(source: &GitSource) -> Result<()> {
    let name = id_of(source).name;
    if source.spec.suspend {
        Err(Error::with_reason(Reason::Suspended, format!("{name} is suspended; run `mooring resume {name}` first")))
    } else {
        Ok(())
    }
}

impl Session {
    async fn patch_source(&self, source: &GitSource, patch: Value) -> Result<()> {
        Ok(self
            .shared
            .cluster
            .amend(&self.shared.git_sources, &self.shared.object_id(&id_of(source)), &patch)
            .await
            .map(drop)?)
    }

    /// Waits, with no timeout, until the source has a status that `wanted` accepts.
    async fn wait_for_status(
        &self,
        source: &GitSource,
        wanted: impl Fn(&GitSourceStatus) -> bool,
    ) -> Result<Arc<GitSource>> {
        let id = id_of(source);
        let mut versions = self.follow(&id.namespace, Some(&id.name));
        while let Some(version) = versions.next().await {
            match version.map(|mut found| found.pop()) {
                Ok(None) => break,
                Ok(Some(source)) if source.status.as_ref().is_some_and(&wanted) => return Ok(source),
                Ok(Some(source)) => self.report_progress(
                    source.status.as_ref().and_then(|status| status.summary.clone()).unwrap_or_default(),
                ),
                Err(error) => self.report_progress(error.message),
            }
        }
        Err(Error::new(format!("the GitSource {id} has been deleted")))
    }

    /// Asks the operator to fetch, render and compare now. Returns the request's token.
    pub async fn request_sync(&self, source: &GitSource) -> Result<String> {
        refuse_suspended(source)?;
        let token = new_token();
        self.patch_source(source, annotation(names::SYNC_REQUESTED, Some(token.clone()))).await?;
        Ok(token)
    }

    /// Waits until that request, or a later one, is done and the source is ready or cannot go on by itself.
    pub async fn settled(&self, source: &GitSource, token: &str) -> Result<Arc<GitSource>> {
        let time = |token: &str| token.parse::<Timestamp>().ok();
        let before = source.status.as_ref().and_then(|status| status.last_handled_sync.as_deref());
        let is_done = |status: &GitSourceStatus| {
            let handled = status.last_handled_sync.as_deref();
            let class = |type_| status.condition(type_).map(|condition| ReasonClass::of(&condition.reason));
            // `Ready` has the reason of a pin, whatever the pinned revision's health.
            let is_pinned = status.condition(ConditionType::Ready).and_then(Reason::of) == Some(Reason::Pinned);
            let ready =
                class(if is_pinned && source.spec.wait { ConditionType::Healthy } else { ConditionType::Ready });
            handled != before
                && handled.is_some_and(|handled| time(handled).is_none() || time(handled) >= time(token))
                && ready.is_some_and(|ready| ready != ReasonClass::InProgress)
        };
        self.wait_for_status(source, is_done).await
    }

    /// Approves `offer`, unless something else is waiting by now.
    pub async fn approve(&self, source: &GitSource, offer: &Offer) -> Result<()> {
        loop {
            let current = self.source(&id_of(source)).await?;
            if Offer::of(&current).as_ref() != Some(offer) {
                return Err(Error::new("what waits for approval has changed meanwhile; look at it again"));
            }
            let mut patch = annotation(names::APPROVED, Some(offer.revision.clone()));
            patch["metadata"]["resourceVersion"] = json!(ResourceExt::resource_version(&current));
            match self
                .shared
                .cluster
                .amend(&self.shared.git_sources, &self.shared.object_id(&id_of(source)), &patch)
                .await
            {
                Err(error) if error.is_conflict() => {}
                result => return Ok(result.map(drop)?),
            }
        }
    }

    /// Pins the source to a commit. With `None`, it follows its ref again.
    pub async fn pin(&self, source: &GitSource, revision: Option<&str>) -> Result<()> {
        self.patch_source(source, annotation(names::PINNED, revision.map(Into::into))).await
    }

    /// Pauses drift correction until `end`, for the whole source or for one object. With `None`, corrections resume.
    pub async fn hold(&self, source: &GitSource, object: Option<&str>, end: Option<Timestamp>) -> Result<()> {
        let patch = annotation(names::HOLD_UNTIL, end.map(|end| format!("{end:.0}")));
        let Some(object) = object else { return self.patch_source(source, patch).await };
        let (resource, id, live) = self.locate(source, &self.parse_object(object).await?).await?;
        if source.spec.mode != Mode::Observe && self.shared.key.owner(&id, &live) != Some(id_of(source)) {
            return Err(Error::new(format!(
                "{id} does not belong to {}, which therefore leaves it alone",
                id_of(source)
            )));
        }
        Ok(self.shared.cluster.amend(&resource, &id, &patch).await.map(drop)?)
    }

    /// Stops all work on the source, or starts it again.
    pub async fn suspend(&self, source: &GitSource, suspend: bool) -> Result<()> {
        self.patch_source(source, json!({"spec": {"suspend": suspend}})).await
    }

    /// What rejecting the drift of the source, or of one object, would do.
    pub async fn rejection(
        &self,
        source: &GitSource,
        object: Option<&str>,
        tree: Option<&WorkingTree>,
    ) -> Result<Rejection> {
        if source.spec.mode == Mode::Observe {
            return Err(Error::new(format!(
                "{} only observes; set its mode to Apply or Enforce first",
                id_of(source).name
            )));
        }
        refuse_suspended(source)?;
        let mut drifted = self.drift(source, tree).await.objects;
        let Some(object) = object else { return Ok(Rejection::Correct(drifted)) };
        let argument = self.parse_object(object).await?;
        drifted.retain(|drifted| argument.matches(&(&drifted.object).into()));
        if !drifted.is_empty() {
            return Ok(Rejection::Correct(drifted));
        }
        let (resource, id, live) = self.locate(source, &argument).await?;
        match self.existing_owner(&id, &live).await? {
            Some(owner) if owner == id_of(source) => Ok(Rejection::Correct(drifted)),
            Some(owner) => Err(Error::new(format!("{id} belongs to the GitSource {owner}"))),
            None if self.shared.key.owner(&id, &live).is_none()
                && !self.unmanaged(source, tree).await?.iter().any(|object| ObjectId::from(object) == id) =>
            {
                Err(Error::new(format!(
                    "{id} is not among this source's unmanaged objects; `mooring orphans` lists those"
                )))
            }
            None => {
                let owners = self
                    .agent(source)?
                    .claim_owners(&[mooring_engine::PruneCandidate { id: id.clone(), resource: resource.clone() }])
                    .await?;
                let loses_data = guard(&id, &live, &owners, &self.shared.namespace).is_some();
                Ok(Rejection::Delete {
                    object: id.to_ref(&resource.api_version),
                    loses_data,
                    live: json!({"metadata": live["metadata"]}),
                })
            }
        }
    }

    /// Carries a rejection out, and waits for the operator. The error names the objects that still differ.
    pub async fn reject(&self, source: &GitSource, rejection: &Rejection) -> Result<()> {
        let ids: Vec<ObjectId> = match rejection {
            Rejection::Correct(drifted) => drifted.iter().map(|drifted| (&drifted.object).into()).collect(),
            Rejection::Delete { object, live, .. } => {
                let id = ObjectId::from(object);
                let resource =
                    self.shared.discovery.catalog().resource(&id.kind, None).ok_or_else(|| format!("{id} is gone"))?;
                self.shared.cluster.delete(&resource, &id, live.uid(), live.resource_version()).await?;
                return Ok(());
            }
        };
        let token = new_token();
        let mut request = token.clone();
        if ids.len() <= MAX_NAMED_OBJECTS {
            request.extend(ids.iter().map(|id| format!(" {}/{}/{}", id.kind, id.namespace, id.name)));
        }
        self.patch_source(source, annotation(names::REJECTED, Some(request))).await?;
        let after =
            self.wait_for_status(source, |status| status.last_handled_rejection.as_ref() == Some(&token)).await?;
        let remaining = after.status.iter().flat_map(|status| &status.drift).flat_map(|drift| &drift.objects);
        let describe = |it: &DriftedObject| {
            format!(
                "{} still differs: {}\n",
                ObjectId::from(&it.object),
                it.message.as_deref().unwrap_or("it was changed again")
            )
        };
        let causes: String =
            remaining.filter(|drifted| ids.contains(&(&drifted.object).into())).map(describe).collect();
        if causes.is_empty() { Ok(()) } else { Err(Error::with_reason(Reason::CorrectionFailed, causes)) }
    }
}
