//! The ServiceAccount and the other objects that a source refers to. All are watched, so an idle source reads none.

use std::sync::Arc;

use mooring_api::Reason;
use mooring_cluster::{Catalog, Resource, Scope, WatchKey, WatchState};
use mooring_core::conditions::Finding;
use mooring_core::id::ObjectId;
use mooring_core::object::Object;
use mooring_engine::{Agent, Inputs, Reference, Referenced, TargetError, signers, supplies};
use mooring_git::Remote;

use super::Source;

#[derive(Default)]
pub(super) struct Access {
    references: Vec<Reference>,
    objects: Referenced,
    /// Whether `provisions` may be out of date.
    stale: bool,
    provisions: Option<Provisions>,
}

/// What the references come to.
#[derive(Clone, PartialEq)]
pub(super) struct Provisions {
    pub(super) remote: Result<Remote, Finding>,
    pub(super) inputs: Result<Inputs, TargetError>,
}

impl Access {
    pub(super) fn provisions(&self) -> Option<&Provisions> {
        self.provisions.as_ref()
    }

    /// Forgets what was read: the spec may name other objects now, or another identity to read them as.
    pub(super) fn forget(&mut self) {
        (self.objects, self.provisions) = (Referenced::new(), None);
    }
}

fn watch_of(resource: &Arc<Resource>, id: &ObjectId) -> WatchKey {
    WatchKey { resource: resource.clone(), scope: Scope::Named(id.clone()) }
}

impl Source {
    fn account(&self) -> Option<(WatchKey, ObjectId)> {
        let name = self.agent.as_ref().ok()?.settings.account.as_ref()?;
        let resource = Resource::well_known("v1", "ServiceAccount", "serviceaccounts");
        let id = ObjectId::new(resource.kind.clone(), &self.id.namespace, name);
        Some((watch_of(&resource, &id), id))
    }

    /// Works out what the spec refers to. Returns whether the cluster serves the kinds of all.
    pub(super) fn find_references(&mut self, catalog: &Catalog) -> bool {
        let (references, served) = Reference::all(&self.object.spec, &self.id.namespace, catalog);
        self.access.stale |= references != self.access.references;
        self.access.references = references;
        served
    }

    pub(super) fn reference_watches(&self) -> impl Iterator<Item = WatchKey> {
        let others = self.access.references.iter().map(|reference| watch_of(&reference.resource, &reference.id));
        self.account().map(|(key, _)| key).into_iter().chain(others)
    }

    /// Whether the source's identity exists; `None` while that is not known. The server would not object to
    /// impersonating an account that is gone.
    pub(super) fn account_exists(&self) -> Option<bool> {
        let Some((key, id)) = self.account() else { return Some(true) };
        let subscription = &self.watching.subscription;
        match subscription.get(&key, &id) {
            Some(_) => Some(true),
            None => (subscription.state(&key)? != WatchState::Starting).then_some(false),
        }
    }

    /// Why nothing can be done for the source, if its spec or its account is the cause.
    pub(super) fn impediment(&self) -> Option<Finding> {
        if let Err(finding) = &self.agent {
            return Some(finding.clone());
        }
        let (key, id) = self.account().filter(|_| self.account_exists() == Some(false))?;
        Some(match self.watching.subscription.state(&key) {
            Some(WatchState::Down(error)) => {
                Finding::new(error.reason(), format!("cannot look up {id}: {}", error.show(&self.mask)))
            }
            _ => Finding::new(
                Reason::Forbidden,
                format!("{id} does not exist; create it, or change spec.serviceAccountName"),
            ),
        })
    }

    /// Forgets the objects that are no longer as they were read.
    pub(super) fn notice_references(&mut self) {
        let (subscription, Access { references, objects, stale, .. }) = (&self.watching.subscription, &mut self.access);
        for Reference { resource, id, .. } in references {
            let key = watch_of(resource, id);
            let read =
                objects.get(id).map(|object| object.as_ref().and_then(|object| object.resource_version().parse().ok()));
            let seen = subscription.get(&key, id).and_then(|sighting| sighting.version);
            if read != Some(seen) && subscription.state(&key) == Some(WatchState::Up) {
                objects.remove(id);
                *stale = true;
            }
        }
    }

    /// Fetches and renders at once if a referenced object has changed in something that the source uses.
    pub(super) async fn review_references(&mut self, agent: &Agent) {
        if std::mem::take(&mut self.access.stale) && self.access.provisions.is_some() {
            self.provisions(agent).await;
        }
    }

    /// Reads the objects that are not known, and works out what all of them come to.
    pub(super) async fn provisions(&mut self, agent: &Agent) -> Provisions {
        let discovery = &self.context.clone().shared.discovery;
        if !self.find_references(&discovery.catalog()) {
            // No watch will tell when a kind appears.
            let _ = discovery.refresh().await.map(|catalog| self.find_references(&catalog));
        }
        let (mut failures, Access { references, objects, .. }) = (Vec::new(), &mut self.access);
        // An object that is named twice is read for each, in case the source's own permission is needed.
        let unknown: Vec<_> = references.iter().filter(|reference| !objects.contains_key(&reference.id)).collect();
        let reads = agent.in_bulk(unknown.iter().map(|reference| agent.read(reference)).collect()).await;
        for (Reference { id, .. }, read) in unknown.into_iter().zip(reads) {
            match read {
                Ok(object) => drop(objects.insert(id.clone(), object)),
                Err(error) => failures.push((
                    id.clone(),
                    Finding::new(error.reason(), format!("cannot read {id}: {}", error.show(&self.mask))),
                )),
            }
        }
        failures.iter().for_each(|(id, _)| drop(objects.remove(id)));

        let inputs = match failures.first() {
            Some((_, finding)) => Err(TargetError::Passing(finding.clone())),
            None => {
                let (spec, namespace) = (&self.object.spec, &self.id.namespace);
                let inputs = signers(spec, namespace, objects).and_then(|signers| {
                    Ok(agent
                        .settings
                        .inputs
                        .with(supplies(spec, namespace, &discovery.catalog(), objects)?.into(), signers))
                });
                inputs.map_err(TargetError::Broken)
            }
        };
        let provisions = Provisions { remote: self.remote(&failures), inputs };
        self.access.stale = false;
        if self.access.provisions.replace(provisions.clone()).is_some_and(|before| before != provisions) {
            self.fetcher.restart();
            self.course.detour = None;
        }
        provisions
    }

    /// The repository, with its credentials.
    fn remote(&self, failures: &[(ObjectId, Finding)]) -> Result<Remote, Finding> {
        let (spec, namespace) = (&self.object.spec, &self.id.namespace);
        let needed: Vec<_> = spec
            .secret_ref
            .iter()
            .chain(&spec.proxy_secret_ref)
            .map(|name| Reference::secret(namespace, name).id)
            .collect();
        failures.iter().find(|(id, _)| needed.contains(id)).map_or(Ok(()), |(_, finding)| Err(finding.clone()))?;
        mooring_engine::remote(
            spec,
            namespace,
            &self.access.objects,
            self.context.shared.workbench.allowances.file_urls,
        )
    }
}
