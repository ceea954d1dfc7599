//! The ServiceAccount and the Git credentials that a source refers to. Both are watched, so an idle source reads neither.

use std::sync::Arc;

use mooring_api::Reason;
use mooring_cluster::{Resource, Scope, WatchKey, WatchState};
use mooring_core::conditions::Finding;
use mooring_core::id::ObjectId;
use mooring_core::mask::{Mask, decode_base64};
use mooring_core::object::Object;
use mooring_engine::git_finding;
use mooring_git::{Credentials, Remote};
use serde_json::Value;

use super::Source;

#[derive(Default)]
pub(super) struct Access {
    /// What the Secret held, and at which version; none for a Secret that does not exist.
    credentials: Option<(Option<u64>, Result<Credentials, Finding>)>,
}

impl Access {
    pub(super) fn forget_credentials(&mut self) {
        self.credentials = None;
    }
}

impl Source {
    fn reference(&self, resource: Arc<Resource>, name: &str) -> (WatchKey, ObjectId) {
        let id = ObjectId::new(resource.kind.clone(), &self.id.namespace, name);
        (WatchKey { resource, scope: Scope::Named(id.clone()) }, id)
    }

    fn account(&self) -> Option<(WatchKey, ObjectId)> {
        let name = self.agent.as_ref().ok()?.settings.account.as_ref()?;
        Some(self.reference(Resource::well_known("v1", "ServiceAccount", "serviceaccounts"), name))
    }

    fn secret(&self) -> Option<(WatchKey, ObjectId)> {
        Some(
            self.reference(
                Resource::well_known("v1", "Secret", "secrets"),
                &self.object.spec.secret_ref.as_ref()?.name,
            ),
        )
    }

    pub(super) fn reference_watches(&self) -> impl Iterator<Item = WatchKey> + use<> {
        self.account().into_iter().chain(self.secret()).map(|(key, _)| key)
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

    /// Fetches at once if the Secret is no longer the one that was read.
    pub(super) fn notice_credentials(&mut self) {
        let (Some((key, id)), Some((read, _))) = (self.secret(), &self.access.credentials) else { return };
        let seen = self.watching.subscription.get(&key, &id).and_then(|sighting| sighting.version);
        if seen != *read && self.watching.subscription.state(&key) == Some(WatchState::Up) {
            self.access.forget_credentials();
            self.fetcher.restart();
        }
    }

    /// The repository, with its credentials.
    pub(super) async fn remote(&mut self) -> Result<Remote, Finding> {
        let credentials = match (self.secret(), &self.access.credentials) {
            (None, _) => None,
            (Some(_), Some((_, known))) => Some(known.clone()?),
            (Some((key, id)), None) => {
                let unreadable = |cause| {
                    Finding::new(Reason::AuthenticationFailed, format!("{id}, named in spec.secretRef, {cause}"))
                };
                let secret = self.context.shared.cluster.get(&key.resource, &id).await;
                let secret = secret.map_err(|error| {
                    Finding::new(error.reason(), format!("cannot read {id}: {}", error.show(&self.mask)))
                })?;
                let version = secret.as_ref().and_then(|secret| secret.resource_version().parse().ok());
                let read = secret.as_ref().ok_or("does not exist").and_then(credentials_in).map_err(unreadable);
                Some(self.access.credentials.insert((version, read)).1.clone()?)
            }
        };
        let remote = Remote::new(&self.object.spec.url, credentials, self.context.allow_file_urls);
        remote.map_err(|error| git_finding(&error, &Mask::default()))
    }
}

fn credentials_in(secret: &Value) -> Result<Credentials, &'static str> {
    // `echo` and editors leave a line end, which no password has.
    let entry = |key: &str| {
        let text = String::from_utf8(decode_base64(secret["data"][key].as_str()?)?).ok()?;
        Some(text.trim_end_matches(['\r', '\n']).to_owned())
    };
    let password = entry("password").ok_or("has no key password; put the password or token there, beside username")?;
    // Servers that take a token do not mind the name.
    Ok(Credentials { username: entry("username").unwrap_or_else(|| "git".to_owned()), password })
}
