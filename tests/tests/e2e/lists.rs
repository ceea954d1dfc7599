//! Restarts and audits that compare by lists.

use mooring_tests::{Request, Source, World, until};
use serde_json::json;

use crate::manifests::*;

fn about_config_maps(requests: Vec<Request>, verb: &str) -> Vec<Request> {
    requests.into_iter().filter(|request| request.verb == verb && request.uri.contains("/configmaps")).collect()
}

/// Edits two objects while the operator is down. Returns its requests until it has corrected the one that drifted.
fn restart(source: &Source) -> Vec<Request> {
    let world = source.world;
    world.operator.stop("TERM");
    source.edit("configmaps/c7", "kubectl-edit", colour("red"));
    source.edit("configmaps/c8", "an-operator", json!({"data": {"theirs": "1"}}));
    world.requests_during(|| {
        world.operator.start();
        assert_eq!(source.corrected(1).names("/drift/corrected"), ["c7"]);
    })
}

#[test]
fn a_restart_reads_and_dry_runs_only_what_the_lists_leave_in_doubt() {
    let world = World::start("");
    let requests = restart(&world.source("listed").start(&config_maps(250), json!({})));
    assert_eq!(about_config_maps(requests.clone(), "get").len(), 1);
    assert!(about_config_maps(requests, "patch").iter().all(|request| request.uri.contains("/c7?")));
}

#[test]
fn an_identity_that_may_not_list_reads_each_object() {
    let world = World::start("");
    let source = world.tenant("unlisted");
    source.kubectl("create role deploy --verb=get,create,patch --resource=configmaps");
    source.kubectl("create rolebinding deploy --role=deploy --serviceaccount=unlisted:default");
    let requests = restart(&source.start(&config_maps(20), json!({})));
    assert_eq!(about_config_maps(requests, "get").len(), 20);
}

#[test]
fn the_periodic_audit_takes_a_request_for_each_page() {
    let world = World::start("--audit-interval 1s");
    let _source = world.source("audited").start(&config_maps(150), json!({}));
    let mut audit = world.plane.audit();
    let mut requests = Vec::new();
    let pages = || {
        requests.extend(audit.take());
        about_config_maps(requests.clone(), "list").len()
    };
    until("three audits", pages, |pages| *pages >= 6);
    assert_eq!(about_config_maps(requests.clone(), "get"), []);
    assert_eq!(about_config_maps(requests, "patch"), []);
}
