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

#[test]
fn no_mark_field_or_cache_takes_a_tenant_beyond_its_account() {
    let victim = World::shared().source("victim");
    victim.repository.require_login("git", "victims-token");
    victim.put_secret("victim", json!({"username": "git", "password": "victims-token"}));
    let victim = victim.start(&config_map("prize", "victims-colour"), json!({"secretRef": {"name": "victim"}}));
    let tenant = World::shared()
        .tenant("forger")
        .as_admin()
        .start(&config_maps(1), json!({"deletionPolicy": "Delete", "adopt": true}));

    // Marks that are true of one object, copied onto one that the tenant may not touch.
    let marks = tenant.get("configmaps/c0")["metadata"].take();
    victim.kubectl("create configmap c0");
    victim.edit(
        "configmaps/c0",
        "kubectl-edit",
        json!({"metadata": {"labels": marks["labels"], "annotations": marks["annotations"]}}),
    );
    let mut seen = format!("{:?}", tenant.sync());
    seen +=
        &format!("{:?}", tenant.stops_at(&tenant.push(&within("victim", &config_map("prize", "taken"))), "Forbidden"));

    let lookup = config_map("c0", r#"{{ (lookup "v1" "ConfigMap" "victim" "prize").data.colour }}"#);
    let revision = tenant
        .repository
        .remove("app.yaml")
        .write("Chart.yaml", chart_file("a", "1.0.0"))
        .write("templates/a.yaml", lookup)
        .commit();
    seen += &format!("{:?}", tenant.set(json!({"helm": {"lookup": true}})).stops_at(&revision, "RenderFailed"));

    // The victim's commit is in the cache, and its Secret in the operator's namespace.
    let cached = json!({"url": victim.repository.url(), "ref": {"commit": victim.repository.git("rev-parse HEAD")}});
    tenant.set(cached).reaches("Fetched", "AuthenticationFailed");
    tenant
        .set(json!({"secretRef": {"name": "victim"}}))
        .wait("no Secret", |status| status.message("Fetched").contains("forger/victim"));
    tenant
        .set(json!({"url": format!("file://{}", victim.repository.folder().display()), "secretRef": null}))
        .reaches("Fetched", "InvalidSpec");
    tenant.set(json!({"dependsOn": [{"name": "a", "namespace": "victim"}]})).reaches("Synced", "InvalidSpec");
    tenant.set(json!({"dependsOn": null})).delete();
    assert!(!(seen + &tenant.events().concat()).contains("victims-"));
    assert!(victim.has("configmaps/c0") && victim.get("configmaps/prize")["data"]["colour"] == "victims-colour");
}

#[test]
fn a_tenant_whose_servers_hang_holds_up_no_other() {
    let (world, servers) = (World::shared(), [(); 24].map(|()| std::net::TcpListener::bind("127.0.0.1:0").unwrap()));
    let greedy = world.tenant("greedy");
    for (index, server) in servers.iter().enumerate() {
        let spec = json!({"url": format!("http://{}/a.git", server.local_addr().unwrap())});
        let source = json!({"apiVersion": "mooring.dev/v1alpha1", "kind": "GitSource", "metadata": {"name": format!("hangs-{index}")}, "spec": spec});
        world.plane.api.create("/apis/mooring.dev/v1alpha1/namespaces/greedy/gitsources", &source);
        server.set_nonblocking(true).unwrap();
    }
    let mut calls = Vec::new();
    let mut count = || {
        calls.extend(servers.iter().filter_map(|server| server.accept().ok()));
        calls.len()
    };
    mooring_tests::until("its share of the fetches", &mut count, |count| *count >= 8);
    world.tenant("modest").as_admin().start(&config_maps(1), json!({})).polls(3);
    assert_eq!(count(), 8);
    greedy.kubectl("delete gitsources --all");
}

#[test]
fn input_that_would_take_too_long_is_refused_with_its_cause() {
    let source = World::shared().tenant("costly").as_admin();
    let mut data = serde_json::Value::from_iter((0..3000).map(|key| (format!("key-{key}"), "")));
    data["text"] = "x".repeat(400_000).into();
    let large = document(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "large"}, "data": data}));
    let check = json!({"kind": "ConfigMap", "healthy": "data.all(a, data.all(b, data.text + a != b))"});
    let source = source.start(&large, json!({"healthChecks": [check]}));
    assert_mentions(source.reaches("Healthy", "Failed").message("Healthy"), &["costly/large", "costs too much"]);

    let rule = json!({"paths": vec![format!("data.*{}", "a".repeat(400)); 64]});
    source.set(json!({"healthChecks": null, "ignore": [rule]}));
    assert_mentions(
        source.reaches("Drifted", "CheckFailed").message("Drifted"),
        &["costly/large", "spec.ignore takes too long"],
    );

    let sum = |name: &str| vec![name; 30].join("+");
    let when = format!("[vars.TEXT].map(a, {}).map(b, {}).size() == 1", sum("a"), sum("b"));
    source.set(json!({"ignore": null, "vars": {"TEXT": "x".repeat(100_000)}}));
    let status = source.stops_at(&source.push(&annotated(&config_maps(1), "mooring.dev/when", &when)), "RenderFailed");
    assert_mentions(status.message("Synced"), &["app.yaml", "mooring.dev/when", "costs too much"]);
}
