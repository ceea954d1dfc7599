//! Objects that no source looks after.

use mooring_tests::{World, until};
use serde_json::json;

use crate::manifests::*;

#[test]
fn strays_are_listed_and_counted_without_what_kubernetes_makes() {
    let service = document(
        json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web"}, "spec": {"selector": {"app": "web"}, "ports": [{"port": 80}]}}),
    );
    let source = World::shared()
        .source("strays")
        .start(&(workload("web", "shop:1") + &service), json!({"reportUnmanaged": true}));
    let gone =
        World::shared().source("strays-gone").start(&config_map("left", "red"), json!({"defaultNamespace": "strays"}));
    let observer = World::shared()
        .source("strays-seen")
        .start(&config_map("seen", "red"), json!({"defaultNamespace": "strays", "mode": "Observe"}));
    source.kubectl_with("create -f -", &config_map("seen", "red"));
    source.kubectl("create configmap scratch");
    gone.delete();
    until(
        "Pods and endpoints",
        || source.kubectl("get pods,endpointslices -o name"),
        |names| names.lines().count() == 2,
    );
    let found = source.mooring("orphans -n strays -o json").json();
    let names = |list: &str| Vec::from_iter(found[list].as_array().unwrap().iter().map(|it| it["name"].clone()));
    assert_eq!((names("orphaned"), names("unmanaged")), (vec![json!("left")], vec![json!("scratch")]), "{found}");
    assert_eq!(source.sync().names("/unmanaged/objects"), ["scratch"]);
    assert_eq!(source.metric("mooring_unmanaged_objects", &[]), Some(1.0));
    assert_mentions(&observer.mooring("status @").exits(0), &["ConfigMap   strays      seen   Healthy"]);

    assert_mentions(&source.mooring("reject @ cm/scratch").exits(1), &["nothing can bring it back", "--yes"]);
    assert_mentions(&source.mooring("reject @ sa/default --yes").exits(1), &["not among"]);
    assert!(source.has("configmaps/scratch"));
    source.mooring("reject @ cm/scratch --yes").exits(0);
    assert_eq!(source.sync().0["unmanaged"], json!({"count": 0}));
    source.set(json!({"reportUnmanaged": false})).wait("the count to go", |status| status.0["unmanaged"].is_null());
}
