//! Dry-running one changed object, and then writing it.
//!
//! Thousands of these futures wait at once, so all but the path of a new object is boxed.

use std::sync::Arc;

use mooring_api::{DeletionGuard, names};
use mooring_cluster::{ApiError, Resource, Run};
use mooring_core::drift::Purpose;
use mooring_core::manifest::Manifest;
use mooring_core::marks::Digest;
use mooring_core::mask::Mask;
use mooring_core::object::Object;
use mooring_core::observed::ObservedObject;
use serde_json::Value;

use crate::diff::ATTEMPTS;
use crate::{Agent, Assessment, DiffRequest, Problem, Verdict, Written};

/// An object whose manifest is not known to have been applied.
#[derive(Clone)]
pub struct Change {
    /// What Git says now.
    pub manifest: Arc<Manifest>,
    /// What was applied before, if that is known.
    pub previous: Option<Arc<Manifest>>,
    /// Whether the object is thought to exist. That only saves a request.
    pub exists: bool,
    /// Whether an autoscaler held its replica count at the last look.
    pub autoscaled: bool,
}

impl Change {
    pub(crate) fn request<'a>(&'a self, mask: &'a Mask) -> DiffRequest<'a> {
        let previous = self.previous.as_deref();
        DiffRequest { manifest: &self.manifest, purpose: Purpose::Commit, previous, autoscaled: self.autoscaled, mask }
    }
}

/// What a change comes to. It has passed its dry run.
pub enum Action {
    /// Nothing: the manifest was applied already.
    Keep,
    /// Create the object.
    Create,
    /// Change or adopt it. Without the assessment, which takes memory, it is judged again.
    Update(Option<Box<Assessment>>),
    /// Delete it and create it. Has why that needs approval.
    Replace(Option<DeletionGuard>),
}

impl Action {
    /// Whether more would change than which source the object belongs to.
    pub fn is_news(&self, manifest: &Manifest) -> bool {
        match self {
            Self::Keep => false,
            Self::Update(Some(found)) => found.sighting.digest != Some(manifest.digest),
            Self::Create | Self::Update(None) | Self::Replace(_) => true,
        }
    }
}

impl Agent {
    async fn dry_run(&self, resource: &Resource, manifest: &Manifest) -> Result<Value, ApiError> {
        self.cluster.apply(resource, &manifest.id, &self.marked(manifest), Run::Dry).await
    }

    /// Dry-runs a change.
    pub async fn check(&self, change: &Change, mask: &Mask) -> Result<Action, Problem> {
        let (request, manifest) = (change.request(mask), &*change.manifest);
        let resource = self.resource(manifest)?;
        let dry_run = async || self.dry_run(&resource, manifest).await;
        // For a new object one request is enough: the answer has no resource version.
        if !change.exists && manifest.unsendable().is_none() {
            match dry_run().await {
                Ok(merged) if merged.resource_version().is_empty() => return Ok(Action::Create),
                Err(error) if !error.is_invalid() => return Err(request.problem(&error)),
                _ => {}
            }
        }
        let verdict = match Box::pin(self.diff(request)).await {
            Err(refusal) => return Box::pin(self.consider_replacing(request, refusal)).await.map(Action::Replace),
            Ok(verdict) => verdict,
        };
        match verdict {
            Verdict::Missing => dry_run().await.map(|_| Action::Create).map_err(|error| request.problem(&error)),
            Verdict::Found(found) => {
                let applied = found.live.annotation(names::DIGEST).and_then(Digest::parse) == Some(manifest.digest);
                Ok(if applied && !found.adopting { Action::Keep } else { Action::Update(Some(found)) })
            }
        }
    }

    /// What the server would store for an object that does not exist.
    pub async fn foresee(&self, manifest: &Manifest, mask: &Mask) -> Result<Value, Problem> {
        let merged = self.dry_run(&*self.resource(manifest)?, manifest).await;
        merged.map_err(|error| Problem::api(manifest, &error, mask))
    }

    /// Writes a change. Returns how a watch will show the object, unless it is left to be compared again.
    pub async fn carry_out(
        &self,
        change: &Change,
        mut action: Action,
        mask: &Mask,
    ) -> Result<Option<ObservedObject>, Problem> {
        let request = change.request(mask);
        for _ in 0..ATTEMPTS {
            let (written, clean) = match action {
                Action::Keep => return Ok(None),
                Action::Create => (self.create(request).await?, true),
                Action::Update(Some(found)) => (Box::pin(self.repair(request, &found)).await?, found.refusal.is_none()),
                Action::Update(None) => (Written::Outdated, false),
                Action::Replace(_) => (Box::pin(self.replace(request)).await?, true),
            };
            if let Written::Done(sighting) = written {
                return Ok(clean.then_some(sighting));
            }
            action = match Box::pin(self.diff(request)).await? {
                Verdict::Missing => Action::Create,
                Verdict::Found(found) => Action::Update(Some(found)),
            };
        }
        Err(request.problem(&ApiError::contended()))
    }
}
