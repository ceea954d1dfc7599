//! Searches every kind for the objects of GitSources that have no status. Concurrent callers share one scan.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use mooring_api::names;
use mooring_cluster::{ApiError, Query};
use mooring_core::id::{GroupKind, ObjectId, SourceId};
use mooring_core::marks::source_label;
use mooring_core::order::Obstacle;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::OnceCell;
use tokio::time::Instant;

use crate::Agent;

/// The most sources to name in a label selector, since proxies limit the length of a URL. With more, all objects that
/// have the source label are listed.
const MAX_SOURCES_IN_SELECTOR: usize = 40;
/// After a scan, the next one waits as long as that scan took, but no longer than this.
const MAX_PAUSE: Duration = Duration::from_secs(1);

type Kinds = HashMap<SourceId, BTreeSet<GroupKind>>;

#[derive(Default)]
pub(crate) struct Scans {
    /// The scan that has not started yet, which more sources can still join.
    next: Mutex<Option<Arc<Scan>>>,
    /// The earliest time for the next scan. It is locked during a scan, so only one runs at a time.
    next_start: tokio::sync::Mutex<Option<Instant>>,
}

#[derive(Default)]
struct Scan {
    sources: Mutex<HashSet<SourceId>>,
    result: OnceCell<Result<Kinds, ApiError>>,
}

impl Scans {
    fn join(&self, source: &SourceId) -> Arc<Scan> {
        let mut next = self.next.lock();
        let scan = next.get_or_insert_default();
        scan.sources.lock().insert(source.clone());
        scan.clone()
    }

    async fn run(&self, scan: &Arc<Scan>, agent: &Agent) -> Result<Kinds, ApiError> {
        let mut next_start = self.next_start.lock().await;
        tokio::time::sleep_until(next_start.unwrap_or_else(Instant::now)).await;
        self.next.lock().take_if(|next| Arc::ptr_eq(next, scan));
        let sources = scan.sources.lock().clone();
        let begun = Instant::now();
        let kinds = kinds_of(&sources, agent).await;
        *next_start = Some(Instant::now() + begun.elapsed().min(MAX_PAUSE));
        kinds
    }
}

async fn kinds_of(sources: &HashSet<SourceId>, agent: &Agent) -> Result<Kinds, ApiError> {
    let Agent { shared, destination, .. } = agent;
    let catalog = destination.discovery.refresh().await?;
    let mut labels = names::SOURCE_LABEL.to_owned();
    if sources.len() <= MAX_SOURCES_IN_SELECTOR {
        labels += &format!(" in ({})", Vec::from_iter(sources.iter().map(source_label)).join(","));
    }
    let query = Query { labels: Some(labels), ..Query::default() };
    let owned = |id: ObjectId, object: &Value| {
        Some((shared.key.owner(&id, object).filter(|owner| sources.contains(owner))?, id.kind))
    };
    let mut searches = Vec::new();
    for resource in catalog.watchable().filter(|resource| resource.namespaced || destination.cluster.reaches("")) {
        searches.push(agent.search(vec![resource.clone()], &query, &owned));
    }
    let mut kinds = Kinds::new();
    for result in shared.at_once(searches).await {
        match result {
            // One unavailable conversion webhook must not block every new source. At worst, objects of that kind are
            // not pruned.
            Err(error) if error.obstacle() == Obstacle::BackendDown => {}
            result => result?.into_iter().for_each(|(owner, kind)| _ = kinds.entry(owner).or_default().insert(kind)),
        }
    }
    Ok(kinds)
}

impl Agent {
    /// The kinds in which the source owns objects. The list requests start after this call, so the result is not stale.
    pub async fn scan(&self) -> Result<BTreeSet<GroupKind>, ApiError> {
        let scans = &self.destination.scans;
        let scan = scans.join(&self.source);
        let kinds = scan.result.get_or_init(|| Box::pin(scans.run(&scan, self))).await;
        Ok(kinds.as_ref().map_err(Clone::clone)?.get(&self.source).cloned().unwrap_or_default())
    }
}
