//! Several operators: a leader and its standby, and shards.

use mooring_tests::{Operator, Source, World, free_port, until};
use serde_json::json;

use crate::manifests::*;

fn corrections(operator: &Operator) -> usize {
    operator.log().matches("drift corrected").count()
}

fn drift_is_corrected_by(operator: &Operator, source: &Source) {
    let before = corrections(operator);
    source.edit("configmaps/c0", "kubectl-edit", colour("red"));
    until("a correction", || corrections(operator), |now| *now > before);
}

#[test]
fn a_standby_takes_over_and_a_leader_that_has_lost_its_lease_writes_nothing() {
    let (world, hooks) = (World::start("--leader-elect"), format!("127.0.0.1:{}", free_port()));
    let (first, second) =
        (&world.operator, world.another_operator("second", &format!("--leader-elect --webhook-listen {hooks}")));
    let source = world.source("led").start(&config_maps(1), json!({"interval": "1h"}));
    assert!(first.leads() && !second.leads());

    // The push reaches the standby, and the leader fetches.
    let revision = source.put_secret("mooring-webhook", json!({"token": "shared"})).push(&config_maps(2));
    let agent: ureq::Agent = ureq::Agent::config_builder().proxy(None).build().into();
    let body = json!({"project": {"git_http_url": source.repository.url()}}).to_string();
    agent.post(format!("http://{hooks}/")).header("X-Gitlab-Token", "shared").send(body).unwrap();
    source.synced(&revision);

    // The Lease is left free, so the standby need not wait for it to lapse.
    assert!(first.stop("TERM").success());
    let lease = world.plane.api.get("/apis/coordination.k8s.io/v1/namespaces/mooring-system/leases/mooring");
    assert!(lease["spec"]["holderIdentity"].is_null() || lease["spec"]["leaseTransitions"] == 1, "{lease}");
    drift_is_corrected_by(&second, &source);

    first.start();
    second.signal("STOP");
    until("the Lease to lapse", || first.leads(), |leads| *leads);
    source.set(json!({"mode": "Apply"})).sync();
    source.edit("configmaps/c0", "kubectl-edit", colour("mine"));
    let writes = source.writes_during(|| {
        second.signal("CONT");
        assert!(!second.ended().success());
    });
    assert_eq!(writes, []);
    assert_mentions(&second.log(), &["the Lease is lost"]);
}

#[test]
fn a_relabelled_source_changes_shards_once_the_old_one_has_let_go_or_is_dead() {
    let world = World::start("--selector shard!=b");
    let (a, b) = (&world.operator, world.another_operator("b", "--selector shard=b"));
    let relabel = |source: &Source, shard: &str| {
        world
            .plane
            .api
            .merge(&source.path(), "kubectl-label", &json!({"metadata": {"labels": {"shard": shard}}}))
            .unwrap()
    };
    let source = world.source("sharded").start(&config_maps(2), json!({"deletionPolicy": "Delete"}));
    let (uid, holder) = (source.uid("configmaps/c1"), source.sync().0["shard"].take());

    a.signal("STOP");
    relabel(&source, "b");
    let looks = || {
        world
            .plane
            .requests()
            .iter()
            .filter(|it| it.verb == "get" && it.uri.ends_with(holder.as_str().unwrap()))
            .count()
    };
    let before = looks();
    until("two looks at the old Lease", looks, |now| *now >= before + 2);
    assert_eq!(source.wait("any status", |_| true).0["shard"], holder);
    let writes = source.writes_during(|| {
        a.signal("CONT");
        source.wait("the handover", |status| status.0["shard"].is_string() && status.0["shard"] != holder);
        source.sync();
    });
    assert_eq!(writes, []);
    drift_is_corrected_by(&b, &source);
    assert!(corrections(a) == 0 && !a.metrics().contains("sharded"));

    // `dependsOn`, and a move in one commit, across the two.
    let other = world.sibling("dependent", &source);
    let files = |first: String, second: String| {
        source.repository.write("app.yaml", first).write("other/app.yaml", second).commit()
    };
    source.set(json!({"exclude": ["other"]})).sync();
    let revision = files(config_maps(2) + &workload("web", "pending:1"), config_map("own", "blue"));
    other
        .create(json!({"path": "other", "defaultNamespace": "sharded", "dependsOn": [{"name": "sharded"}]}))
        .stops_at(&revision, "DependencyNotReady");
    source.play("1", "shop:1");
    other.synced(&revision);
    other.set(json!({"dependsOn": null})).sync();
    let moved =
        files(config_maps(1) + &workload("web", "pending:1"), config_map("own", "blue") + &config_map("c1", "blue"));
    other.synced(&moved);
    source.synced(&moved);

    b.stop("KILL");
    relabel(&source, "a");
    source.wait("the takeover", |status| status.0["shard"] == holder);
    drift_is_corrected_by(a, &source);
    assert_eq!(source.uid("configmaps/c1"), uid);
}
