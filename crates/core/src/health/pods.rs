//! What keeps a workload's Pods from running.

use serde_json::Value;

use crate::id::GroupKind;
use crate::object::Object;

/// The label selector of a workload's Pods.
pub fn pod_selector(kind: &GroupKind, workload: &Value) -> Option<String> {
    if !kind.has_pods() {
        return None;
    }
    let labels = workload["spec"]["selector"]["matchLabels"].as_object().into_iter().flatten();
    let labels = labels.map(|(name, value)| format!("{name}={}", value.text("")));
    let expressions = workload.list("/spec/selector/matchExpressions").iter().map(|term| {
        let (key, values) =
            (term.text("/key"), Vec::from_iter(term.list("/values").iter().map(|value| value.text(""))));
        match term.text("/operator") {
            "Exists" => key.to_owned(),
            "DoesNotExist" => format!("!{key}"),
            operator => format!("{key} {} ({})", operator.to_ascii_lowercase(), values.join(",")),
        }
    });
    Some(Vec::from_iter(labels.chain(expressions)).join(",")).filter(|selector| !selector.is_empty())
}

/// What is wrong with a Pod, if it says. Counts and the Pod's name are left out, so the words stay while the cause does.
pub fn pod_trouble(pod: &Value) -> Option<String> {
    let unscheduled =
        pod.list("/status/conditions").iter().find(|c| c["type"] == "PodScheduled" && c["status"] == "False");
    let mut containers = pod.list("/status/initContainerStatuses").iter().chain(pod.list("/status/containerStatuses"));
    unscheduled
        .map(|condition| format!("no node fits: {}", condition.text("/message")))
        .or_else(|| containers.find_map(container_trouble))
}

fn container_trouble(status: &Value) -> Option<String> {
    let end = |state: &Value| {
        let code = state["terminated"]["exitCode"].as_i64().filter(|code| *code != 0)?;
        let reason = Some(state.text("/terminated/reason")).filter(|reason| !matches!(*reason, "" | "Error"));
        Some(format!("exit code {code}{}", reason.map(|reason| format!(" ({reason})")).unwrap_or_default()))
    };
    let cause = match status.text("/state/waiting/reason") {
        "ErrImagePull" | "ImagePullBackOff" | "ErrImageNeverPull" | "InvalidImageName" => {
            format!("cannot pull the image {}", status.text("/image"))
        }
        "CrashLoopBackOff" => {
            end(&status["lastState"]).map_or("keeps crashing".into(), |end| format!("keeps crashing with {end}"))
        }
        "" if status["state"]["running"].is_object() && status["ready"] == false => {
            "is running but not ready".to_owned()
        }
        "" => format!("ended with {}", end(&status["state"])?),
        "ContainerCreating" | "PodInitializing" => return None,
        reason => format!("cannot start ({reason}): {}", status.text("/state/waiting/message")),
    };
    Some(format!("container {} {cause}", status.text("/name")))
}
