//! Looking through every kind for the objects of GitSources that have no status. Those that ask together share the lists.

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

/// For more sources than this, all marked objects are listed, since proxies limit the length of a URL.
const NAMED: usize = 40;
/// After a scan the API server gets as long a rest, up to this.
const LONGEST_REST: Duration = Duration::from_secs(1);

type Kinds = HashMap<SourceId, BTreeSet<GroupKind>>;

#[derive(Default)]
pub(crate) struct Scans {
    /// The scan that has not begun, and so can still be joined.
    next: Mutex<Option<Arc<Scan>>>,
    /// Held during a scan. Has when the next may begin.
    turn: tokio::sync::Mutex<Option<Instant>>,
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

    async fn carry_out(&self, scan: &Arc<Scan>, agent: &Agent) -> Result<Kinds, ApiError> {
        let mut turn = self.turn.lock().await;
        tokio::time::sleep_until(turn.unwrap_or_else(Instant::now)).await;
        self.next.lock().take_if(|next| Arc::ptr_eq(next, scan));
        let (sources, begun) = (scan.sources.lock().clone(), Instant::now());
        let kinds = kinds_of(&sources, agent).await;
        *turn = Some(Instant::now() + begun.elapsed().min(LONGEST_REST));
        kinds
    }
}

async fn kinds_of(sources: &HashSet<SourceId>, agent: &Agent) -> Result<Kinds, ApiError> {
    let Agent { shared, destination, .. } = agent;
    let catalog = destination.discovery.refresh().await?;
    let mut labels = names::SOURCE_LABEL.to_owned();
    if sources.len() <= NAMED {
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
            // One dead conversion webhook must not stop every new source. What it hides is only left standing.
            Err(error) if error.obstacle() == Obstacle::BackendDown => {}
            result => result?.into_iter().for_each(|(owner, kind)| _ = kinds.entry(owner).or_default().insert(kind)),
        }
    }
    Ok(kinds)
}

impl Agent {
    /// The kinds in which the source owns objects, by lists that begin after this call.
    pub async fn scan(&self) -> Result<BTreeSet<GroupKind>, ApiError> {
        let scans = &self.destination.scans;
        let scan = scans.join(&self.source);
        let kinds = scan.result.get_or_init(|| Box::pin(scans.carry_out(&scan, self))).await;
        Ok(kinds.as_ref().map_err(Clone::clone)?.get(&self.source).cloned().unwrap_or_default())
    }
}
