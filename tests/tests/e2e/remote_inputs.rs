//! Charts, bases and packages from real servers.

use mooring_tests::{Registry, Repository, Sandbox, World, tools};
use serde_json::json;

use crate::manifests::*;

/// Packages a chart with one ConfigMap, whose colour is its version.
fn package(sandbox: &Sandbox, name: &str, version: &str) -> std::path::PathBuf {
    sandbox.write("chart/Chart.yaml", chart_file(name, version));
    sandbox.write("chart/values.yaml", "{}");
    sandbox.write("chart/templates/a.yaml", config_map("{{ .Chart.Name }}", "v{{ .Chart.Version }}"));
    tools::output(helm(sandbox).args(["package", "chart", "--destination=packages"]), "");
    sandbox.path(format!("packages/{name}-{version}.tgz"))
}

fn helm(sandbox: &Sandbox) -> std::process::Command {
    let mut helm = tools::command("helm");
    helm.current_dir(sandbox.path("")).env("HOME", sandbox.path("home"));
    helm
}

/// A chart repository with `db` 1.0.0 and 1.1.0, and its URL.
fn chart_repository() -> (Repository, String) {
    let (sandbox, server) = (Sandbox::default(), Repository::default());
    package(&sandbox, "db", "1.0.0");
    package(&sandbox, "db", "1.1.0");
    tools::output(helm(&sandbox).args(["repo", "index", "packages"]), "");
    for name in ["index.yaml", "db-1.0.0.tgz", "db-1.1.0.tgz"] {
        server.write(name, std::fs::read(sandbox.path("packages").join(name)).unwrap());
    }
    let url = server.files_url();
    (server, url)
}

#[test]
fn dependencies_come_from_a_repository_and_a_registry_with_their_logins_and_are_kept() {
    let source = World::shared().source("dependencies");
    let ((server, url), registry, sandbox) = (chart_repository(), Registry::default(), Sandbox::default());
    let archive = package(&sandbox, "queue", "2.0.0");
    tools::output(helm(&sandbox).args(["push", "--plain-http"]).arg(archive).arg(registry.open_url()), "");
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
