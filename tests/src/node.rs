//! A stand-in for a node. It runs nothing, and reports on each Pod as the name of its first image says.
//!
//! | The image's name has | The Pod |
//! |---|---|
//! | `pending` | is left as it is |
//! | `unpullable` | stays pending, and says that its image cannot be pulled |
//! | `crash` | fails if it may not restart, else crashes over and over |
//! | anything else | succeeds if it is meant to end, else becomes ready |

use std::sync::{Arc, Weak};
use std::time::Duration;

use serde_json::{Value, json};

use crate::Api;

/// Reports on Pods for as long as it lives.
pub(crate) struct Node {
    _alive: Arc<()>,
}

impl Node {
    pub(crate) fn start(api: Api) -> Self {
        let alive = Arc::new(());
        let still = Arc::downgrade(&alive);
        std::thread::spawn(move || {
            while Weak::strong_count(&still) > 0 {
                api.list("/api/v1/pods?fieldSelector=status.phase%3DPending").iter().for_each(|pod| report(&api, pod));
                std::thread::sleep(Duration::from_millis(200));
            }
        });
        Self { _alive: alive }
    }
}

fn report(api: &Api, pod: &Value) {
    let container = &pod["spec"]["containers"][0];
    let (image, policy) = (container["image"].as_str().unwrap(), pod["spec"]["restartPolicy"].as_str().unwrap());
    let (phase, ready, state) = match (image.contains("crash"), policy) {
        _ if image.contains("pending") => return,
        _ if image.contains("unpullable") => ("Pending", false, json!({"waiting": {"reason": "ImagePullBackOff"}})),
        (true, "Never") => ("Failed", false, json!({"terminated": {"exitCode": 1}})),
        (true, _) => ("Running", false, json!({"waiting": {"reason": "CrashLoopBackOff"}})),
        (false, "Always") => ("Running", true, json!({"running": {}})),
        (false, _) => ("Succeeded", false, json!({"terminated": {"exitCode": 0}})),
    };
    let status = json!({"status": {
        "phase": phase,
        "conditions": [{"type": "Ready", "status": if ready { "True" } else { "False" }, "lastTransitionTime": pod["metadata"]["creationTimestamp"]}],
        "containerStatuses": [{"name": container["name"], "image": image, "imageID": "", "ready": ready, "restartCount": 0, "state": state}],
    }});
    let [namespace, name] = ["namespace", "name"].map(|field| pod["metadata"][field].as_str().unwrap());
    // The Pod may be gone by now.
    let _ = api.merge(&format!("/api/v1/namespaces/{namespace}/pods/{name}/status"), "stand-in-node", &status);
}
