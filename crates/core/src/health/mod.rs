//! Whether an object has reached what its spec asks for, by the rules of kstatus.

mod checks;
mod pods;

use jiff::{SignedDuration, Timestamp};
use mooring_api::{Reason, ReasonClass};
use serde_json::Value;

use crate::id::GroupKind;
use crate::object::Object;

#[allow(deprecated)]
pub use crate::deprecated::Ailment;
pub use checks::HealthChecks;
pub use pods::{pod_selector, pod_trouble};

/// How long a Pod may be unschedulable before it counts as failed.
const SCHEDULING_GRACE: SignedDuration = SignedDuration::from_secs(15);

/// Why an object is not current.
#[derive(Clone, Debug, PartialEq)]
pub struct Unhealthy {
    /// The cause. It may quote the object, so it has to be masked.
    pub message: String,
    /// From when on the object counts as failed and not as progressing.
    pub fails_at: Option<Timestamp>,
}

impl Unhealthy {
    /// An object that may yet become current.
    pub fn progressing(message: impl Into<String>) -> Self {
        Self { message: message.into(), fails_at: None }
    }

    fn failed(message: impl Into<String>) -> Self {
        Self { message: message.into(), fails_at: Some(Timestamp::MIN) }
    }

    /// Whether the object's controller has yet to look at it, so that its Pods cannot tell anything.
    pub fn is_unseen(&self) -> bool {
        self.message == UNSEEN
    }

    /// Whether the object has failed by `now`.
    pub fn has_failed(&self, now: Timestamp) -> bool {
        self.fails_at.is_some_and(|time| time <= now)
    }
}

/// `Ok` if the object is current.
pub fn assess(kind: &GroupKind, object: &Value) -> Result<(), Unhealthy> {
    let state = State(object);
    state.is_up_to_date()?;
    if kind.is_git_source() {
        return git_source(&state);
    }
    if let Some(condition) = state.condition("Reconciling", "True") {
        return Err(Unhealthy::progressing(explain(condition)));
    }
    state.fail_on("Stalled", "True")?;
    match kind.parts() {
        ("apps", "Deployment") => deployment(&state),
        ("apps", "StatefulSet") => stateful_set(&state),
        ("apps", "DaemonSet") => daemon_set(&state),
        ("apps", "ReplicaSet") => replica_set(&state),
        ("batch", "Job") => job(&state),
        ("", "Pod") => pod(&state),
        ("", "PersistentVolumeClaim") => require(object.text("/status/phase") == "Bound", "is not bound to a volume"),
        ("", "Service") => require(
            object.text("/spec/type") != "LoadBalancer" || !object.text("/spec/clusterIP").is_empty(),
            "has no cluster IP",
        ),
        _ if kind.is_crd() => definition(&state),
        _ => match state.condition("Ready", "False").or_else(|| state.condition("Ready", "Unknown")) {
            Some(condition) => Err(Unhealthy::progressing(explain(condition))),
            None => Ok(()),
        },
    }
}

/// `Ok` unless the object is meant to end, and has not ended well. What comes after it waits for that too.
pub fn completion(kind: &GroupKind, object: &Value) -> Result<(), Unhealthy> {
    let state = State(object);
    match (kind.parts(), object.text("/status/phase")) {
        (("batch", "Job"), _) => {
            state.fail_on("Failed", "True")?;
            require(
                ["Complete", "Suspended"].iter().any(|type_| state.condition(type_, "True").is_some()),
                "has not finished",
            )
        }
        (_, "Succeeded") => Ok(()),
        _ if !is_meant_to_end(kind, object) => Ok(()),
        (_, "Failed" | "Error") => Err(Unhealthy::failed(
            pod_trouble(object).map_or("has failed".into(), |cause| format!("has failed: {cause}")),
        )),
        _ => Err(Unhealthy::progressing("has not finished")),
    }
}

/// Whether the object runs once.
pub fn is_meant_to_end(kind: &GroupKind, object: &Value) -> bool {
    match kind.parts() {
        ("", "Pod") => matches!(object.text("/spec/restartPolicy"), "Never" | "OnFailure"),
        parts => matches!(parts, ("batch", "Job") | ("argoproj.io", "Workflow")),
    }
}

const UNSEEN: &str = "waits for its controller to see the latest change";

struct State<'a>(&'a Value);

impl State<'_> {
    fn status(&self, field: &str) -> Option<i64> {
        self.0["status"][field].as_i64()
    }

    fn is_up_to_date(&self) -> Result<(), Unhealthy> {
        require(!self.0.is_terminating(), "is being deleted")?;
        let generations = self.0["metadata"]["generation"].as_i64().zip(self.status("observedGeneration"));
        require(generations.is_none_or(|(generation, observed)| generation == observed), UNSEEN)
    }

    fn replicas(&self) -> i64 {
        self.0["spec"]["replicas"].as_i64().unwrap_or(1)
    }

    fn condition(&self, type_: &str, status: &str) -> Option<&Value> {
        self.0.list("/status/conditions").iter().find(|c| c["type"] == type_ && c["status"] == status)
    }

    fn fail_on(&self, type_: &str, status: &str) -> Result<(), Unhealthy> {
        self.condition(type_, status).map_or(Ok(()), |condition| Err(Unhealthy::failed(explain(condition))))
    }

    /// Requires each of these status counters to have reached `wanted`.
    fn reached(&self, wanted: i64, counters: &[(&str, &str)]) -> Result<(), Unhealthy> {
        counters.iter().try_for_each(|(field, word)| {
            let have = self.status(field).unwrap_or(0);
            require(have >= wanted, &format!("has {have} of {wanted} Pods {word}"))
        })
    }

    fn no_surplus(&self) -> Result<(), Unhealthy> {
        require(self.status("replicas").unwrap_or(0) <= self.replicas(), "waits for old Pods to end")
    }
}

fn require(met: bool, otherwise: &str) -> Result<(), Unhealthy> {
    if met { Ok(()) } else { Err(Unhealthy::progressing(otherwise)) }
}

fn explain(condition: &Value) -> String {
    let cause = [condition.text("/message"), condition.text("/reason")].into_iter().find(|text| !text.is_empty());
    let head = format!("reports {}={}", condition.text("/type"), condition.text("/status"));
    cause.map_or(head.clone(), |cause| format!("{head}: {cause}"))
}

fn deployment(state: &State) -> Result<(), Unhealthy> {
    require(state.0["status"].as_object().is_some_and(|status| !status.is_empty()), UNSEEN)?;
    let progress = state.0.list("/status/conditions").iter().find(|c| c["type"] == "Progressing");
    if let Some(condition) = progress.filter(|c| c["reason"] == "ProgressDeadlineExceeded") {
        return Err(Unhealthy::failed(explain(condition)));
    }
    if let Some(condition) = state.condition("ReplicaFailure", "True") {
        return Err(Unhealthy::progressing(explain(condition)));
    }
    state.reached(state.replicas(), &[("replicas", "created"), ("updatedReplicas", "updated")])?;
    state.no_surplus()?;
    state.reached(state.replicas(), &[("availableReplicas", "available"), ("readyReplicas", "ready")])?;
    // Without a deadline the controller never reports progress.
    let no_deadline = state.0["spec"]["progressDeadlineSeconds"].as_i64().is_none_or(|s| s == i64::from(i32::MAX));
    let rolled_out = progress.is_some_and(|c| c["status"] == "True" && c["reason"] == "NewReplicaSetAvailable");
    require(no_deadline || rolled_out, "waits for its new ReplicaSet")?;
    require(state.condition("Available", "True").is_some(), "is not available")
}

fn stateful_set(state: &State) -> Result<(), Unhealthy> {
    if state.0.text("/spec/updateStrategy/type") == "OnDelete" {
        return Ok(());
    }
    state.reached(state.replicas(), &[("replicas", "created"), ("readyReplicas", "ready")])?;
    state.no_surplus()?;
    if let Some(partition) = state.0["spec"]["updateStrategy"]["rollingUpdate"]["partition"].as_i64() {
        return state.reached(state.replicas().saturating_sub(partition), &[("updatedReplicas", "updated")]);
    }
    state.reached(state.replicas(), &[("currentReplicas", "current")])?;
    require(state.0["status"]["currentRevision"] == state.0["status"]["updateRevision"], "is rolling out")
}

fn daemon_set(state: &State) -> Result<(), Unhealthy> {
    let (Some(_), Some(wanted)) = (state.status("observedGeneration"), state.status("desiredNumberScheduled")) else {
        return Err(Unhealthy::progressing(UNSEEN));
    };
    let counters = [
        ("currentNumberScheduled", "scheduled"),
        ("updatedNumberScheduled", "updated"),
        ("numberAvailable", "available"),
        ("numberReady", "ready"),
    ];
    state.reached(wanted, &counters)
}

fn replica_set(state: &State) -> Result<(), Unhealthy> {
    if let Some(condition) = state.condition("ReplicaFailure", "True") {
        return Err(Unhealthy::progressing(explain(condition)));
    }
    let counters =
        [("fullyLabeledReplicas", "labelled"), ("availableReplicas", "available"), ("readyReplicas", "ready")];
    state.reached(state.replicas(), &counters)?;
    state.no_surplus()
}

fn job(state: &State) -> Result<(), Unhealthy> {
    state.fail_on("Failed", "True")?;
    let settled = ["Complete", "Suspended"].iter().any(|type_| state.condition(type_, "True").is_some());
    require(settled || !state.0.text("/status/startTime").is_empty(), "has not started")
}

fn pod(state: &State) -> Result<(), Unhealthy> {
    match state.0.text("/status/phase") {
        "Succeeded" | "Failed" => Ok(()),
        "Running" if state.condition("Ready", "True").is_some() => Ok(()),
        "Running" => {
            let statuses = state.0.list("/status/containerStatuses");
            Err(match statuses.iter().find(|c| c.text("/state/waiting/reason") == "CrashLoopBackOff") {
                Some(container) => {
                    Unhealthy::failed(format!("keeps crashing in container {}", container.text("/name")))
                }
                None => Unhealthy::progressing("is running but not ready"),
            })
        }
        _ => Err(match state.condition("PodScheduled", "False").filter(|c| c["reason"] == "Unschedulable") {
            Some(condition) => {
                let created = state.0.text("/metadata/creationTimestamp").parse::<Timestamp>().ok();
                let fails_at = created.and_then(|time| time.checked_add(SCHEDULING_GRACE).ok());
                Unhealthy { message: explain(condition), fails_at }
            }
            None => Unhealthy::progressing(
                pod_trouble(state.0).map_or("is pending".into(), |cause| format!("is pending: {cause}")),
            ),
        }),
    }
}

fn definition(state: &State) -> Result<(), Unhealthy> {
    state.fail_on("NamesAccepted", "False")?;
    if state.condition("Established", "False").is_some_and(|c| c["reason"] != "Installing") {
        state.fail_on("Established", "False")?;
    }
    require(state.condition("Established", "True").is_some(), "is not established")
}

/// What a child source waits for may yet come from its parent, and what a person holds up is no fault of the parent's.
fn git_source(state: &State) -> Result<(), Unhealthy> {
    let unmet = |type_| {
        state
            .0
            .list("/status/conditions")
            .iter()
            .find(|c| c["type"] == type_ && c["status"] != "True")
            .map(|c| c.text("/reason"))
    };
    let synced = unmet("Synced")
        .filter(|reason| !matches!(ReasonClass::of(reason), ReasonClass::Paused | ReasonClass::AppliedAndPaused));
    let reasons = [
        synced,
        unmet("Healthy").filter(|reason| Reason::parse(reason) != Some(Reason::NoRevision) || synced.is_some()),
    ];
    let mut reasons = reasons.into_iter().flatten().filter(|_| state.0["spec"]["suspend"] != true);
    // Any other failure of the child may be mended by what its parent has yet to apply.
    let is_final =
        |reason: &&str| matches!(Reason::parse(reason), Some(Reason::Failed | Reason::HookFailed | Reason::RolledBack));
    match reasons.clone().find(is_final) {
        Some(reason) => Err(Unhealthy::failed(format!("is not ready ({reason})"))),
        None => reasons.next().map_or(Ok(()), |reason| Err(Unhealthy::progressing(format!("is not ready ({reason})")))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_case_has_the_health_that_it_states() {
        let cases: Vec<Value> = serde_json::from_str(include_str!("../../tests/health.json")).unwrap();
        let now = "2030-01-01T00:00:10Z".parse().unwrap();
        for case in cases {
            let found = match assess(&GroupKind::parse(case.text("/kind")), &case["object"]) {
                Ok(()) => "current".to_owned(),
                Err(ailment) if ailment.has_failed(now) => format!("failed: {}", ailment.message),
                Err(ailment) => format!("progressing: {}", ailment.message),
            };
            assert_eq!(found, case.text("/expect"), "{case}");
        }
    }
}
