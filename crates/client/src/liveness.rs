//! Whether status can be believed: the API server has to answer, and an operator has to look after the source.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use mooring_api::{GitSource, Reason, names};
use mooring_cluster::Resource;
use mooring_core::id::{ObjectId, SourceId};
use mooring_core::mask::Mask;
use mooring_core::presence::{Presence, lease_of, presence};
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::Value;
use tokio::time::{sleep, timeout};

use crate::error::{Error, Result};
use crate::{Session, id_of};

/// An API server that takes longer than this to return one small object counts as not answering.
const PATIENCE: Duration = Duration::from_secs(10);
/// How long a Lease that was read is used again, so that a command over many sources reads it once.
const REUSE: Duration = Duration::from_secs(2);

/// Why a status may be out of date.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Staleness {
    /// The cause in a few words.
    pub title: &'static str,
    /// The details, and what to do.
    pub message: String,
    /// When the status was last known to be current.
    pub since: Option<Timestamp>,
}

/// What a request for a Lease has shown.
#[derive(Debug)]
enum Reading {
    /// The Lease if it exists, the time by the server's clock, and the time by the caller's.
    Read(Option<Value>, Timestamp, Timestamp),
    Denied,
    Unanswered(String),
}

/// The Leases that a session has read lately.
#[derive(Default)]
pub(crate) struct Leases {
    readings: Mutex<BTreeMap<String, (Instant, Arc<Reading>)>>,
    last_answer: Mutex<Option<Timestamp>>,
}

/// The state of the API server and of the operators, at one time.
#[derive(Debug, Default)]
pub struct Liveness {
    readings: BTreeMap<String, Arc<Reading>>,
    last_answer: Option<Timestamp>,
    operator_namespace: String,
}

impl Liveness {
    /// Why nothing that was read from the cluster is current, if the API server does not answer.
    pub fn outage(&self) -> Option<Staleness> {
        self.readings.values().find_map(|reading| match &**reading {
            Reading::Unanswered(cause) => Some(Staleness {
                title: "The API server does not answer",
                message: cause.clone(),
                since: self.last_answer,
            }),
            _ => None,
        })
    }

    /// Why the status of `source` may be out of date. A source that has no status yet has none to doubt.
    pub fn staleness(&self, source: &GitSource) -> Option<Staleness> {
        self.outage().or_else(|| self.missing_operator(source))
    }

    /// Each reason why no operator looks after some of `sources`, with the sources that it concerns.
    pub fn missing_operators(&self, sources: &[Arc<GitSource>]) -> Vec<(Staleness, Vec<SourceId>)> {
        let mut by_message = BTreeMap::new();
        for source in sources {
            if let Some(cause) = self.missing_operator(source) {
                by_message.entry(cause.message.clone()).or_insert((cause, Vec::new())).1.push(id_of(source));
            }
        }
        by_message.into_values().collect()
    }

    fn missing_operator(&self, source: &GitSource) -> Option<Staleness> {
        let status = source.status.as_ref().filter(|status| !status.conditions.is_empty())?;
        let Reading::Read(lease, server_time, own_time) = &**self.readings.get(lease_of(source))? else { return None };
        let name = format!("{}/{}", self.operator_namespace, lease_of(source));
        let namespace = id_of(source).namespace;
        let last_change = status.conditions.iter().map(|condition| condition.last_transition_time.0).max();
        let (message, since) = match presence(lease.as_ref(), &namespace, *server_time) {
            Presence::Running => return None,
            Presence::Stopped(age) => (
                format!(
                    "The Lease {name} is not being renewed. Nothing is applied, and drift is neither reported nor corrected."
                ),
                own_time.checked_sub(age).ok(),
            ),
            Presence::Elsewhere => (format!("The operator does not watch the namespace {namespace}."), last_change),
            Presence::NoLease => (
                format!(
                    "There is no Lease {name}. If the operator runs in another namespace, set MOORING_NAMESPACE to that."
                ),
                last_change,
            ),
        };
        Some(Staleness { title: "No operator is running", message, since })
    }

    /// Why it cannot be told whether an operator is running, if it cannot.
    pub fn caveat(&self) -> Option<String> {
        self.readings.values().any(|reading| matches!(**reading, Reading::Denied)).then(|| {
            format!(
                "you may not get Leases in {}, so it is not known whether status is current",
                self.operator_namespace
            )
        })
    }
}

fn silence() -> String {
    format!("there was no answer within {} seconds", PATIENCE.as_secs())
}

impl Session {
    /// Reads the Leases of the operators of `sources`. It takes ten seconds at most.
    pub async fn liveness(&self, sources: &[&GitSource]) -> Liveness {
        let mut names = BTreeSet::from_iter(sources.iter().map(|source| lease_of(source).to_owned()));
        if names.is_empty() {
            // Any request shows whether the API server answers.
            names.insert(names::STANDALONE_LEASE.to_owned());
        }
        let readings = futures::future::join_all(names.iter().map(|name| self.read_lease(name))).await;
        Liveness {
            readings: names.into_iter().zip(readings).collect(),
            last_answer: *self.leases.last_answer.lock(),
            operator_namespace: self.shared.namespace.clone(),
        }
    }

    pub(crate) async fn staleness(&self, source: &GitSource) -> Option<Staleness> {
        self.liveness(&[source]).await.staleness(source)
    }

    async fn read_lease(&self, name: &str) -> Arc<Reading> {
        if let Some((_, reading)) = self.leases.readings.lock().get(name).filter(|(read, _)| read.elapsed() < REUSE) {
            return reading.clone();
        }
        let resource = Resource::well_known("coordination.k8s.io/v1", "Lease", "leases");
        let id = ObjectId::new(resource.kind.clone(), &self.shared.namespace, name);
        let reading = Arc::new(match timeout(PATIENCE, self.shared.cluster.get_with_time(&resource, &id)).await {
            Ok(Ok((lease, server_time))) => Reading::Read(lease, server_time, Timestamp::now()),
            Ok(Err(error)) if error.reason() == Reason::Forbidden => Reading::Denied,
            Ok(Err(error)) => Reading::Unanswered(error.show(&Mask::default())),
            Err(_) => Reading::Unanswered(silence()),
        });
        if !matches!(*reading, Reading::Unanswered(_)) {
            *self.leases.last_answer.lock() = Some(Timestamp::now());
        }
        self.leases.readings.lock().insert(name.to_owned(), (Instant::now(), reading.clone()));
        reading
    }

    /// Awaits `work`, which may take long, but gives up once the API server stops answering altogether.
    pub(crate) async fn unless_silent<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let silent = async {
            sleep(REUSE).await;
            while timeout(PATIENCE, self.shared.cluster.version()).await.is_ok() {
                sleep(REUSE).await;
            }
        };
        tokio::select! {
            result = work => result,
            () = silent => {
                let message = format!("the API server at {} does not answer: {}", self.server(), silence());
                Err(Error::with_reason(Reason::ClusterUnavailable, message))
            }
        }
    }
}
