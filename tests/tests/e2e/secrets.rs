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

#[test]
fn earlier_values_stay_masked_through_rotations_a_plain_commit_and_restarts() {
    let world = World::start("");
    let source = world.source("rotated");
    source.put_secret("inputs", json!({"PASSWORD": "first-4c1d"}));
    let manifests = |value: &str| config_map("a", value) + &config_map("b", "blue");
    let source = source
        .start(&manifests("db://u:${vars.PASSWORD}@db"), json!({"varsFrom": [{"secretRef": {"name": "inputs"}}]}));
    source.set(json!({"mode": "Observe"})).says("Compared");
    let assert_hidden = |count: u64| {
        let status = source.sync();
        assert_eq!(status.0["drift"]["count"], count);
        let commands = ["drift @", "plan --source @"].map(|command| format!("{:?}", source.mooring(command)));
        for shown in [format!("{status:?}"), source.events().concat(), world.operator.log(), commands.concat()] {
            assert!(!shown.contains("first-4c1d"), "{shown}");
        }
    };
    for value in ["second-9e2a", "third-77b0"] {
        source.put_secret("inputs", json!({"PASSWORD": value})).reaches("Drifted", "True");
        assert_hidden(1);
    }
    source.edit("configmaps/b", "kubectl-edit", colour("was first-4c1d"));
    source.wait("the pasted value", |status| status.message("Drifted").contains("was ***"));
    source.edit("configmaps/b", "kubectl-edit", colour("blue"));

    source.synced(&source.push(&manifests("no-password")));
    world.operator.stop("KILL");
    world.operator.start();
    assert_hidden(1);
}

#[test]
fn a_value_that_was_put_into_a_secret_by_hand_is_masked_everywhere_also_after_a_restart() {
    let world = World::start("");
    let manifests = config_maps(40) + &secret("login", "stringData", json!("from-git-31aa"));
    let source = world.source("by-hand").start(&manifests, json!({"mode": "Apply"}));
    source.edit("secrets/login", "kubectl-edit", json!({"stringData": {"key": "by-hand-62fe"}}));
    source.reaches("Drifted", "True");
    source.edit("configmaps/c0", "kubectl-edit", colour("db://u:by-hand-62fe@db\nand a second line"));
    source.wait("both", |status| status.0["drift"]["count"] == 2);
    world.operator.stop("KILL");
    world.operator.start();
    let drift = source.mooring("drift @").exits(2);
    for shown in [format!("{:?}", source.sync()), source.events().concat(), world.operator.log(), drift] {
        assert!(!shown.contains("by-hand-62fe") && shown.contains("db://u:***@db"), "{shown}");
    }
}

#[test]
fn no_column_of_kubectl_shows_a_login_in_the_url() {
    let source = World::shared().source("login-in-url");
    source.push(&config_maps(1));
    source
        .create(json!({"url": source.repository.url().replace("://", "://ann:in-url-5d3c@")}))
        .wait("a status", |_| true);
    let table = source.world.plane.kubectl("-n mooring-system get gitsource login-in-url -o wide");
    assert_mentions(&table, &[&source.repository.url()]);
    assert!(!table.contains("in-url-5d3c"), "{table}");
}
