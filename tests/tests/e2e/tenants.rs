//! Sources outside the operator's namespace act as a ServiceAccount.

use mooring_tests::World;
use serde_json::json;

use crate::manifests::*;

#[test]
fn a_tenant_can_do_what_its_account_can_and_no_more() {
    let source = World::shared().tenant("team");
    let revision = source.push(&config_maps(1));
    let status = source.create(json!({"serviceAccountName": "deployer"})).reaches("Synced", "Forbidden");
    assert_mentions(status.message("Synced"), &["ServiceAccount team/deployer does not exist"]);
    source.kubectl("create serviceaccount deployer");
    source.wait("the denial", |status| status.message("Synced").contains("system:serviceaccount:team:deployer"));

    source.kubectl("create role maps --verb=get,create,patch,delete --resource=configmaps");
    source.kubectl("create rolebinding maps --role=maps --serviceaccount=team:deployer");
    source.synced(&revision);
    let requests = source.requests_during(|| {
        source.edit("configmaps/c0", "kubectl-edit", colour("red"));
        source.corrected(1);
        source.synced(&source.push(&config_map("other", "blue")));
    });
    let mut about_objects = requests.iter().filter(|request| request.uri.contains("/configmaps/")).peekable();
    assert!(about_objects.peek().is_some() && !source.has("configmaps/c0"));
    assert!(
        about_objects.all(|request| request.impersonated.as_deref() == Some("system:serviceaccount:team:deployer"))
    );

    let beyond = within("default", &config_map("from-team", "blue")) + &config_map("other", "green");
    assert_mentions(
        source.stops_at(&source.push(&beyond), "Forbidden").message("Synced"),
        &["ConfigMap default/from-team"],
    );
    assert_eq!(source.get("configmaps/other")["data"]["colour"], "blue");
}

#[test]
fn a_tenant_learns_nothing_from_shared_watches_about_what_it_may_not_read() {
    let owner = World::shared().source("private").start(&job("private", "crash:1"), json!({}));
    owner.reaches("Healthy", "Failed");
    let curious = World::shared().tenant("curious");
    let revision = curious.push(&(job("private", "app:1") + &job("absent", "app:1")));
    curious.create(json!({"mode": "Observe", "defaultNamespace": "private"})).synced(&revision);
    let status = curious.sync();
    assert!(status.is("Drifted", "CheckFailed") && status.is("Healthy", "Unknown"), "{status:?}");
    assert!(!format!("{status:?}").contains("backoff") && status.0["drift"]["count"] == 0, "{status:?}");
}
