//! Charts, bases and packages from real servers.

use mooring_tests::{Publisher, Registry, Repository, World};
use serde_json::json;

use crate::manifests::*;

/// Packages a chart with one ConfigMap, whose colour is its version.
fn package(publisher: &Publisher, name: &str, version: &str) -> std::path::PathBuf {
    let template = config_map("{{ .Chart.Name }}", "v{{ .Chart.Version }}");
    publisher.package(name, version, &[("values.yaml", "{}"), ("templates/a.yaml", &template)])
}

/// A chart repository with `db` 1.0.0 and 1.1.0, and its URL.
fn chart_repository() -> (Repository, String) {
    let (publisher, server) = (Publisher::default(), Repository::default());
    package(&publisher, "db", "1.0.0");
    package(&publisher, "db", "1.1.0");
    publisher.serve(&server);
    let url = server.files_url();
    (server, url)
}

#[test]
fn the_version_for_a_wrappers_range_outlasts_a_restart_and_a_new_one_waits_for_approval() {
    let (world, publisher, server) = (World::start(""), Publisher::default(), Repository::default());
    package(&publisher, "db", "1.0.0");
    publisher.serve(&server);
    let source = world.source("wrapper");
    let wanted = json!([{"name": "db", "version": "1.x", "repository": server.files_url()}]);
    let revision =
        source.repository.write("Chart.yaml", format!("{}dependencies: {wanted}", chart_file("web", "1.0.0"))).commit();
    source.create(json!({})).synced(&revision);
    source.set(json!({"approval": "Manual"})).synced(&revision);

    package(&publisher, "db", "1.1.0");
    publisher.serve(&server);
    world.operator.stop("KILL");
    world.operator.wipe_cache();
    world.operator.start();
    source.edit("configmaps/db", "kubectl-edit", colour("red"));
    assert!(source.corrected(1).is("Synced", "True"));
    assert_eq!(source.get("configmaps/db")["data"]["colour"], "v1.0.0");

    let status = source.sync();
    assert!(status.is("Synced", "AwaitingApproval"), "{status:?}");
    assert_eq!(source.get("configmaps/db")["data"]["colour"], "v1.0.0");
    source.mooring("approve @ --yes").exits(0);
    let status = source.wait("the new version", |it| it.0["release"]["dependencies"][0]["version"] == "1.1.0");
    assert_eq!((&status.0["syncedRevision"], status.0["history"].as_array().unwrap().len()), (&json!(revision), 2));
    assert_eq!(source.get("configmaps/db")["data"]["colour"], "v1.1.0");
}

#[test]
fn dependencies_come_from_a_repository_and_a_registry_with_their_logins_and_are_kept() {
    let source = World::shared().source("dependencies");
    let ((server, url), registry, publisher) = (chart_repository(), Registry::default(), Publisher::default());
    publisher.run(&format!(
        "helm push --plain-http {} {}",
        package(&publisher, "queue", "2.0.0").display(),
        registry.open_url()
    ));
    server.require_login("reader", "chart-password");
    let oci = registry.url_with_login("reader", "chart-password");
    let wanted = json!([{"name": "db", "version": "^1", "repository": url}, {"name": "queue", "version": "2.0.0", "repository": oci}]);
    source.repository.write("Chart.yaml", format!("{}dependencies: {wanted}", chart_file("web", "1.0.0")));
    source.repository.write(
        "Chart.lock",
        json!({"dependencies": [{"name": "db", "version": "1.0.0", "repository": url}]}).to_string(),
    );
    let revision = source.repository.commit();
    let status = source.create(json!({})).stops_at(&revision, "RenderFailed");
    assert_mentions(status.message("Synced"), &["Chart.yaml", "the dependency db", "spec.helm.repositories"]);

    let secret = "-n mooring-system --docker-username=reader --docker-password=chart-password";
    source.world.plane.kubectl(&format!(
        "create secret docker-registry oci-login {secret} --docker-server={}",
        oci.split('/').nth(2).unwrap()
    ));
    source
        .world
        .plane
        .kubectl(&format!("create secret generic chart-login {}", secret.replace("--docker-", "--from-literal=")));
    let logins = json!([{"url": url, "secretRef": {"name": "chart-login"}}, {"url": oci, "secretRef": {"name": "oci-login"}, "plainHttp": true}]);
    source.set(json!({"helm": {"repositories": logins}})).synced(&revision);
    assert_eq!(source.get("configmaps/db")["data"]["colour"], "v1.0.0");
    assert_eq!(source.get("configmaps/queue")["data"]["colour"], "v2.0.0");

    server.set_down(true);
    drop(registry);
    source.synced(&source.repository.write("templates/a.yaml", config_map("a", "blue")).commit());
}

#[test]
fn a_kustomization_gets_remote_bases_files_and_charts_unless_it_is_a_tenants() {
    let (bases, (_charts, charts)) = (Repository::default(), chart_repository());
    bases
        .write("base/kustomization.yaml", "resources: [../a.yaml]")
        .write("a.yaml", config_map("a", "tagged"))
        .commit();
    bases.git("tag --annotate v1 --message=One");
    bases.write("a.yaml", config_map("a", "later")).write("b.yaml", config_map("b", "blue")).commit();
    let resources = [format!("{}//base?ref=v1", bases.url()), format!("{}/b.yaml", bases.files_url())];
    let kustomization =
        json!({"resources": resources, "helmCharts": [{"name": "db", "version": "1.x", "repo": charts}]});

    let source = World::shared().source("remote-bases");
    let revision = source.repository.write("kustomization.yaml", kustomization.to_string()).commit();
    assert_eq!(source.create(json!({})).synced(&revision).0["renderer"], "Kustomize");
    let colours = ["a", "b", "db"].map(|name| source.get(&format!("configmaps/{name}"))["data"]["colour"].take());
    assert_eq!(colours, ["tagged", "blue", "v1.1.0"]);
    let asked = bases.requests().len();
    source.polls(3);

    let tenant = World::shared().tenant("remote-tenant");
    let status = tenant.create(json!({"url": source.repository.url()})).stops_at(&revision, "RenderFailed");
    assert_mentions(status.message("Synced"), &["--allow-remote-inputs"]);
    assert_eq!(bases.requests().len(), asked, "nothing is rendered again while no input changes");
}

#[test]
fn a_vendor_folder_that_is_not_committed_comes_from_the_lock_file() {
    let (library, source) = (Repository::default(), World::shared().source("locked-packages"));
    let locked = library.write("colours/main.libsonnet", "'locked'").commit();
    library.write("colours/main.libsonnet", "'later'").commit();
    let entry = json!({"source": {"git": {"remote": library.url(), "subdir": "colours"}}, "version": locked});
    source
        .repository
        .write("jsonnetfile.json", "{}")
        .write("jsonnetfile.lock.json", json!({"dependencies": [entry]}).to_string());
    let main =
        "{apiVersion: 'v1', kind: 'ConfigMap', metadata: {name: 'a'}, data: {colour: import 'colours/main.libsonnet'}}";
    let revision = source.repository.write("environments/prod/main.jsonnet", main).commit();
    source.create(json!({"path": "environments/prod"})).synced(&revision);
    assert_eq!(source.get("configmaps/a")["data"]["colour"], "locked");
}
