//! Secret values appear nowhere.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use mooring_tests::{World, until};
use serde_json::{Value, json};

use crate::manifests::*;

const PLANTED: [&str; 8] = [
    "as-data-7f3a",
    "as-string-91c2",
    "applied-55d0",
    "edited-c4e8",
    "8675309421",
    "nested-2b6f",
    "not base64 e19d",
    "misspelt-0a7c",
];

fn secret(name: &str, field: &str, value: Value) -> String {
    document(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, field: {"key": value}}))
}

#[test]
fn no_planted_value_reaches_status_events_log_or_metrics() {
    let [data, string, applied, edited, number, nested, not_base64, misspelt] = PLANTED;
    let source = World::shared().source("planted");
    source.kubectl_with("apply -f -", &secret("b", "stringData", json!(applied)));
    let good =
        secret("a", "data", json!(STANDARD.encode(data))) + &secret("b", "stringData", json!(string)) + &config_maps(1);
    let revision = source.push(&good);
    let mut shown = vec![source.create(json!({"mode": "Observe"})).synced(&revision)];
    shown.push(source.set(json!({"mode": "Apply"})).reaches("Drifted", "False"));

    source.edit("secrets/a", "kubectl-edit", json!({"stringData": {"key": edited, "added": edited}}));
    source.kubectl_with("apply -f -", &secret("b", "stringData", json!(applied)));
    source.edit("configmaps/c0", "kubectl-edit", colour(&format!("postgres://app:{data}@db/{string}")));
    shown.push(source.wait("the drift", |status| status.0["drift"]["count"] == 3));
    assert_mentions(
        shown[2].message("Drifted"),
        &["data.key was changed by kubectl-edit", "data.added", "postgres://app:***@db/***"],
    );
    let metrics = source.world.operator.metrics();
    shown.push(source.set(json!({"mode": "Enforce"})).corrected(3));

    let mistyped = [
        secret("c", "stringData", json!(number.parse::<u64>().unwrap())),
        secret("d", "stringData", json!({"inner": nested})),
        secret("e", "data", json!(not_base64)),
        secret("f", "stringdata", json!(misspelt)),
        // The server does echo this one.
        deployment("app:1", json!({"strategy": {"type": string}})),
    ];
    shown.push(source.stops_at(&source.push(&(good + &mistyped.concat())), "Rejected"));
    assert_mentions(
        shown[4].message("Synced"),
        &["planted/c", "planted/d", "planted/e", "planted/f", "spec.strategy", "***"],
    );
    shown.push(source.stops_at(
        &source.push(&format!("apiVersion: v1\nkind: Secret\nstringData:\n  key: *{data}\n")),
        "RenderFailed",
    ));

    let events =
        until("the Events", || source.events(), |events| events.iter().any(|event| event.starts_with("RenderFailed")));
    let everything = format!("{shown:?}{events:?}{metrics}{}", source.world.operator.log());
    for value in PLANTED {
        assert!(!everything.contains(value) && !everything.contains(&STANDARD.encode(value)), "{value} is shown");
    }
}
