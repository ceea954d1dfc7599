//! Taking in a changed GitSource.

use std::sync::Arc;

use kube::ResourceExt;
use mooring_api::{GitSource, Mode, names};
use mooring_cluster::{ApiError, Run};
use mooring_core::conditions::Finding;
use mooring_core::drift::Hold;
use mooring_core::id::{ObjectId, SourceId};
use mooring_core::object::Object;
use mooring_engine::{Agent, Settings};
use mooring_git::RepositoryId;
use serde_json::{Value, json};

use super::Source;
use crate::context::Context;

impl Source {
    pub(super) fn agent_for(context: &Context, id: &SourceId, object: &GitSource) -> Result<Arc<Agent>, Finding> {
        let settings = Settings::new(id, &object.spec, &context.shared.namespace)?;
        Ok(Arc::new(Agent::new(context.shared.clone(), id.clone(), settings)))
    }

    pub(super) fn annotation(&self, name: &str) -> Option<&str> {
        self.object.annotations().get(name).map(String::as_str)
    }

    pub(super) fn source_hold(&self) -> Hold {
        Hold::parse(self.annotation(names::HOLD_UNTIL))
    }

    /// Takes a version from the watch, unless the answer to one of the task's own writes was later.
    pub(super) fn take_update(&mut self, object: Arc<GitSource>) {
        if self.publisher.is_news(&object) {
            self.adopt_version(object);
        } else if object.metadata.resource_version == self.object.metadata.resource_version {
            // The same, and the directory holds this copy anyway.
            self.object = object;
        }
    }

    pub(super) fn adopt_version(&mut self, object: Arc<GitSource>) {
        let hold = self.source_hold();
        let before = std::mem::replace(&mut self.object, object);
        if before.spec != self.object.spec {
            self.agent = Self::agent_for(&self.context, &self.id, &self.object);
            self.take_spec(Some(&before));
        }
        self.status.observed_generation = self.object.metadata.generation.unwrap_or_default();
        if hold != self.source_hold() {
            self.ledger.suspect_drifted(|_| true);
        }
    }

    /// Drops what the spec has made stale since `before`, which is `None` when the task starts.
    pub(super) fn take_spec(&mut self, before: Option<&GitSource>) {
        let object = self.object.clone();
        let (spec, generation) = (&object.spec, object.metadata.generation.unwrap_or_default());
        if before.is_some() || self.status.observed_generation != generation {
            self.publisher.distrust_conditions();
        }
        self.status.observed_generation = generation;
        self.watching.invalidate();
        self.fetcher.restart();
        self.fetcher.listen(RepositoryId::of(&spec.url).map(|id| self.context.triggers.listen(id.path)));
        self.access.forget();
        self.course.detour = None;
        let Some(before) = before.map(|before| &before.spec) else { return };

        let same_origin = (&before.url, &before.git_ref) == (&spec.url, &spec.git_ref);
        if !same_origin || before.secret_ref != spec.secret_ref {
            self.fetcher.forget_result();
        }
        let inputs = self.agent.as_ref().ok().map(|agent| &agent.settings.inputs).filter(|_| same_origin);
        // The variables are among the supplies, which are not known yet.
        let same_vars = (&before.vars, &before.vars_from, &before.decryption, &before.verify)
            == (&spec.vars, &spec.vars_from, &spec.decryption, &spec.verify);
        self.syncer.replan_if_rendered_with(inputs.filter(|_| same_vars));
        if (before.mode == Mode::Observe) != self.observes() {
            // What was only compared has not been applied, and the other way round nothing is held any more.
            self.ledger.clear();
            self.restore.give_up();
        } else if before.service_account_name != spec.service_account_name || before.suspend != spec.suspend {
            self.ledger.distrust();
            self.trial.restart_clock();
        } else if before.health_checks != spec.health_checks {
            self.ledger.distrust();
        } else if before.ignore != spec.ignore {
            self.ledger.audit_all();
        }
        self.ledger.suspect_drifted(|_| true);
    }

    pub(super) fn object_id(&self) -> ObjectId {
        self.context.shared.object_id(&self.id)
    }

    /// Changes the GitSource's metadata, provided that it is still as last seen.
    pub(super) async fn patch_metadata(&mut self, operation: Value) -> Result<(), ApiError> {
        let shared = &self.context.shared;
        let version =
            json!({"op": "replace", "path": "/metadata/resourceVersion", "value": self.object.resource_version()});
        let patched = shared
            .cluster
            .patch(&shared.git_sources, &self.object_id(), &json!([version, operation]), Run::Real)
            .await?;
        self.take_own_write(patched);
        Ok(())
    }

    /// Takes the GitSource as one of the task's own writes returned it.
    pub(super) fn take_own_write(&mut self, mut written: Value) {
        self.publisher.saw(Object::resource_version(&written));
        written["metadata"]["managedFields"].take();
        if let Ok(object) = serde_json::from_value(written) {
            self.adopt_version(Arc::new(object));
        }
    }
}
