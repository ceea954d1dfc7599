//! Reading a source's objects by paged lists, which takes a hundredth of the requests.

use std::collections::BTreeMap;
use std::sync::Arc;

use mooring_api::names;
use mooring_cluster::{ApiError, Query, Resource};
use mooring_core::id::GroupKind;
use mooring_core::manifest::Manifest;
use mooring_core::marks::source_label;
use mooring_core::observed::ObservedObject;
use serde_json::Value;

use crate::diff::never_by_hand;
use crate::{Agent, DiffRequest};

/// Fewer objects than this are read one by one, since a list has the API server go through all of their kind.
const WORTH_A_LIST: usize = 8;

/// One page of a list, which has yet to be read.
#[derive(Clone)]
pub struct Page {
    resource: Arc<Resource>,
    query: Query,
    token: String,
}

/// An object that is in sync.
#[non_exhaustive]
pub struct Settled {
    /// Its fingerprint and health, as a watch would report them.
    pub observed: ObservedObject,
    /// True if an autoscaler controls its replica count.
    pub autoscaled: bool,
    /// See [`crate::Assessment::never_by_hand`].
    pub never_by_hand: Option<&'static str>,
}

impl Page {
    /// The kind of its objects.
    pub fn kind(&self) -> &GroupKind {
        &self.resource.kind
    }
}

impl Agent {
    /// The first pages of the lists that are worth making for these objects, with those of Secrets last.
    pub fn lists_for<'a>(&self, manifests: impl Iterator<Item = &'a Manifest>) -> Vec<Page> {
        // A ServiceAccount is rarely allowed to list in all namespaces.
        let by_namespace = self.settings.account.is_some() || !self.cluster.reaches("");
        let mut groups = BTreeMap::<_, (&Manifest, usize, bool)>::new();
        for manifest in manifests {
            let id = &manifest.id;
            let group = (id.kind.is_secret(), &id.kind, &manifest.api_version, by_namespace.then_some(&id.namespace));
            let (first, count, has_one_namespace) = groups.entry(group).or_insert((manifest, 0, true));
            *count += 1;
            *has_one_namespace &= first.id.namespace == id.namespace;
        }
        let labels = Some(format!("{}={}", names::SOURCE_LABEL, source_label(&self.source)));
        let first_page = |(first, _, has_one_namespace): (&Manifest, usize, bool)| {
            let namespace = if has_one_namespace { first.id.namespace.to_string() } else { String::new() };
            let query = Query { namespace, labels: labels.clone(), ..Query::default() };
            Some(Page { resource: self.resource(first).ok()?, query, token: String::new() })
        };
        groups.into_values().filter(|(_, count, _)| *count >= WORTH_A_LIST).filter_map(first_page).collect()
    }

    /// The objects of a page, each parsed only when it is taken, and the page after it.
    pub async fn read_page(&self, page: Page) -> Result<(impl Iterator<Item = Value> + use<>, Option<Page>), ApiError> {
        let _permit = self.place_in_bulk().await;
        let (objects, token) = self.cluster.list_page(&page.resource, &page.query, &page.token).await?;
        let resource = page.resource.clone();
        // The items of a built-in kind's list have neither.
        let typed = objects.filter(Value::is_object).map(move |mut object| {
            object["apiVersion"] = resource.api_version.as_str().into();
            object["kind"] = (*resource.kind.kind).into();
            object
        });
        Ok((typed, token.map(|token| Page { token, ..page })))
    }

    /// What is to be known of an object from a list, if that plainly has not drifted.
    pub async fn settle(&self, request: DiffRequest<'_>, live: &Value) -> Option<Settled> {
        let manifest = request.manifest;
        let resource = self.resource(manifest).ok().filter(|_| live["apiVersion"] == *manifest.api_version)?;
        self.learn_secrets(manifest, live, request.mask);
        let autoscaled = self.without_dry_run(request, &resource, live)?;
        Some(Settled {
            observed: self.observe(&resource, live).await,
            autoscaled,
            never_by_hand: never_by_hand(live, manifest),
        })
    }
}
