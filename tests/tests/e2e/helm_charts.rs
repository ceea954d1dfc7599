//! `helm.chart`: charts straight from OCI registries and HTTP repositories.

use mooring_tests::{Publisher, Registry, Relay, Repository, Source, World, until};
use serde_json::{Value, json};

use crate::manifests::*;

/// Calls `use_files` with a chart whose ConfigMap has the chart's version and the value `colour`.
fn with_chart<T>(use_files: impl FnOnce(&[(&str, &str)]) -> T) -> T {
    let template = config_map("web", "{{ .Chart.Version }} {{ .Values.colour }}");
    use_files(&[("values.yaml", "colour: blue"), ("values-prod.yaml", "colour: gold"), ("templates/a.yaml", &template)])
}

fn push(publisher: &Publisher, registry: &Registry, version: &str) {
    with_chart(|files| publisher.push(registry, "web", version, files));
}

fn chart(registry: &Registry, version: &str) -> Value {
    json!({"repository": registry.url(), "name": "web", "version": version, "plainHttp": true})
}

fn only_chart(chart: Value) -> Value {
    json!({"url": null, "helm": {"chart": chart}})
}

fn set_chart<'a>(source: &'a Source<'a>, fields: Value) -> &'a Source<'a> {
    source.set(json!({"helm": {"chart": fields}}))
}

#[test]
fn a_range_is_followed_and_its_versions_are_approved_pinned_and_planned_as_commits_are() {
    let (source, publisher, registry) =
        (World::shared().source("chart-range"), Publisher::default(), Registry::default());
    ["1.0.0", "2.0.0"].into_iter().for_each(|version| push(&publisher, &registry, version));
    let status = source.create(only_chart(chart(&registry, "1.x"))).healthy_at("1.0.0");
    let digest = publisher.digest(&registry, "web:1.0.0");
    assert_eq!(status.0["chart"], json!({"name": "web", "version": "1.0.0", "digest": digest}));
    assert_eq!(status.0["url"], format!("{}/web", registry.url()));
    source.mooring("plan --source @").exits(0);
    source.mooring("drift @").exits(0);

    source.set(json!({"approval": "Manual", "helm": {"valuesFiles": ["values-prod.yaml"]}})).synced("1.0.0");
    push(&publisher, &registry, "1.10.0+build.1");
    source.stops_at("1.10.0+build.1", "AwaitingApproval");
    assert_mentions(&source.mooring("plan --source @").exits(2), &["1.10.0+build.1 gold"]);
    assert_eq!(colour_of(&source, "web"), "1.0.0 gold");
    assert_mentions(&source.mooring("approve @ --yes").exits(0), &["1.10.0+build.1 waits"]);
    source.healthy_at("1.10.0+build.1");

    assert_mentions(&source.mooring("history @").exits(0), &["1.10.0+build.1", "web 1.0.0"]);
    source.mooring("rollback @ --yes --wait").exits(0);
    assert_eq!(colour_of(&source, "web"), "1.0.0 gold");
    source
        .annotate("pinned", "2.0.0")
        .wait("a version that never ran", |status| status.0["chart"]["version"] == "2.0.0");
    source.annotate("pinned", "9.9.9").says("has no version 9.9.9");
}

#[test]
fn with_values_in_git_the_revision_stays_the_commit_and_a_failed_version_is_rolled_back() {
    let (world, publisher, registry) = (World::start(""), Publisher::default(), Registry::default());
    let source = world.source("chart-and-git");
    push(&publisher, &registry, "1.0.0");
    let commit = source.repository.write("prod/values.yaml", "colour: green").commit();
    let helm = json!({"chart": chart(&registry, "*"), "valuesFiles": ["values.yaml", "later.yaml"]});
    source
        .create(json!({"path": "prod", "helm": helm, "rollbackOnFailure": true}))
        .says("the values file later.yaml does not exist");
    source.set(json!({"helm": {"ignoreMissingValuesFiles": true}})).healthy_at(&commit);
    source.repository.write("prod/later.yaml", "colour: red");
    assert_mentions(&source.mooring("plan --source @").exits(2), &["1.0.0 green", "1.0.0 red"]);
    std::fs::remove_file(source.repository.folder().join("prod/later.yaml")).unwrap();

    push(&publisher, &registry, "1.1.0");
    source.wait("1.1.0", |status| {
        status.0["chart"]["version"] == "1.1.0" && status.0["history"][0]["result"] == "Healthy"
    });
    let failing = job("migrate", "crash:1") + &config_map("web", "broken");
    publisher.push(&registry, "web", "1.2.0", &[("templates/a.yaml", &failing)]);
    let status = source.reaches("Synced", "RolledBack");
    assert_eq!((&status.0["syncedRevision"], &status.0["chart"]["version"]), (&json!(commit), &json!("1.1.0")));
    assert_eq!(colour_of(&source, "web"), "1.1.0 green");

    let writes = source.writes();
    world.operator.stop("KILL");
    world.operator.start();
    assert!(source.sync().is("Synced", "RolledBack"));
    assert_eq!(source.writes(), writes);
    source.mooring("rollback @ --to 1.0.0 --yes --wait").exits(0);
    assert_eq!(colour_of(&source, "web"), "1.0.0 green");
}

#[test]
fn the_version_that_runs_is_enforced_while_its_registry_is_down_and_no_restart_moves_it() {
    let (world, publisher, registry) = (World::start(""), Publisher::default(), Registry::default());
    let source = world.source("chart-outage");
    push(&publisher, &registry, "1.0.0");
    source.create(only_chart(chart(&registry, "1.x"))).synced("1.0.0");
    registry.set_down(true);
    world.operator.stop("KILL");
    world.operator.start();
    fetch_fails(&source, "Unreachable", "503");
    source.edit("configmaps/web", "kubectl-edit", colour("red"));
    source.corrected(1);

    publisher.push(&registry, "web", "1.0.0", &[("templates/a.yaml", &config_map("web", "replaced"))]);
    world.operator.stop("KILL");
    world.operator.wipe_cache();
    registry.set_down(false);
    world.operator.start();
    source.reaches("Ready", "True");
    source.edit("configmaps/web", "kubectl-edit", colour("red"));
    source.corrected(2);
    assert_eq!(colour_of(&source, "web"), "1.0.0 blue");
    source.sync();
    assert_eq!(colour_of(&source, "web"), "replaced");
    source.mooring("rollback @ --yes --wait").exits(0);
    assert_eq!(colour_of(&source, "web"), "1.0.0 blue");

    source
        .unannotate("pinned")
        .set(json!({"url": source.repository.url(), "helm": null}))
        .synced(&source.push(&config_map("web", "Git")));
    let commit = source.repository.git("rev-parse HEAD");
    source.set(only_chart(chart(&registry, "1.x"))).synced("1.0.0");
    source.annotate("pinned", &commit).says("is from what the spec named before");
}

#[test]
fn sources_of_one_chart_share_its_download_and_its_polls() {
    let (publisher, registry) = (Publisher::default(), Registry::default());
    push(&publisher, &registry, "1.0.0");
    let sources = ["1.x", "1.0.0", "*", "^1"]
        .map(|version| (World::shared().source(&format!("sharing-{}", fastrand::u32(..))), version));
    sources.iter().for_each(|(source, version)| _ = source.create(only_chart(chart(&registry, version))));
    sources.iter().for_each(|(source, _)| _ = source.synced("1.0.0"));
    assert_eq!(registry.requests().iter().filter(|request| request.contains("/blobs/")).count(), 1);

    let (before, begun) = (registry.requests().len(), std::time::Instant::now());
    let requests = until("polls", || registry.requests().split_off(before), |requests| requests.len() >= 6);
    assert!(requests.iter().all(|request| request.contains("/tags/list")), "{requests:?}");
    assert!(requests.len() as u64 <= begun.elapsed().as_secs() + 2, "one for each interval: {requests:?}");
}

#[test]
fn a_registry_says_which_of_name_version_login_and_digest_is_wrong() {
    let (source, publisher, registry) =
        (World::shared().source("chart-faults"), Publisher::default(), Registry::default());
    push(&publisher, &registry, "1.0.0");
    source.create(only_chart(chart(&registry, "2.x")));
    fetch_fails(&source, "RefNotFound", "no version in the range 2.x; its newest are: 1.0.0");
    fetch_fails(set_chart(&source, json!({"version": "1.0.1"})), "RefNotFound", "no version 1.0.1");
    set_chart(&source, json!({"version": "one"})).says("spec.helm.chart.version: one is no version range");
    fetch_fails(set_chart(&source, json!({"version": "1.0.0", "name": "wed"})), "RepositoryNotFound", "charts/wed");
    let with_tls = json!({"repository": registry.open_url(), "name": "web", "plainHttp": false});
    fetch_fails(set_chart(&source, with_tls), "Unreachable", "does not speak TLS; set plainHttp");
    registry.set_corrupt(true);
    fetch_fails(
        set_chart(&source, json!({"repository": registry.url(), "plainHttp": true})),
        "VerificationFailed",
        "and should have sha256:",
    );
    registry.url_with_login("reader", "registry-password");
    registry.set_corrupt(false);
    registry.use_tokens();
    fetch_fails(&source, "AuthenticationFailed", "give a login in secretRef");
    fetch_fails(
        set_chart(&source, json!({"secretRef": {"name": "chart-faults"}})),
        "AuthenticationFailed",
        "does not exist",
    );
    source.put_secret("chart-faults", json!({"username": "reader", "password": "wrong-password"}));
    fetch_fails(&source, "AuthenticationFailed", "check the login");
    source.put_secret("chart-faults", json!({"username": "reader", "password": "registry-password\n"})).synced("1.0.0");
    assert!(!source.world.operator.log().contains("registry-password"));

    let tenant = World::shared().tenant("chart-tenant");
    fetch_fails(tenant.create(only_chart(chart(&registry, "1.x"))), "Forbidden", "--allow-remote-inputs");
}

#[test]
fn an_http_repository_works_with_a_private_ca_and_a_login_and_its_archives_are_checked() {
    let (source, publisher, server) =
        (World::shared().source("chart-index"), Publisher::default(), Repository::default());
    with_chart(|files| publisher.package("web", "1.0.0", files));
    publisher.serve(&server);
    server.require_login("reader", "index-password");
    let tls = Relay::tls(&server.address());
    source.create(only_chart(json!({"repository": format!("https://{}/files/deploy", tls.address), "name": "wed"})));
    fetch_fails(&source, "UntrustedServer", "ca.crt");
    source.put_secret("chart-index", json!({"username": "reader", "password": "index-password", "ca.crt": tls.ca}));
    fetch_fails(
        set_chart(&source, json!({"secretRef": {"name": "chart-index"}})),
        "RepositoryNotFound",
        "its repository has: web",
    );
    set_chart(&source, json!({"name": "web"})).synced("1.0.0");

    let index_with = |version: &str, digest: &str| {
        let entry = json!({"version": version, "digest": digest, "urls": [format!("{version}.tgz")]});
        server.write("index.yaml", json!({"apiVersion": "v1", "entries": {"web": [entry]}}).to_string());
    };
    server.write("1.1.0.tgz", "not what was indexed");
    index_with("1.1.0", &"0".repeat(64));
    fetch_fails(&source, "VerificationFailed", "and should have sha256:0000");
    let mut header = tar::Header::new_gnu();
    header.as_old_mut().name[..15].copy_from_slice(b"web/../../hosts");
    header.set_size(0);
    header.set_cksum();
    let mut archive = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    std::io::Write::write_all(&mut archive, header.as_bytes()).unwrap();
    server.write("1.2.0.tgz", archive.finish().unwrap());
    index_with("1.2.0", "");
    assert_mentions(
        source.stops_at("1.2.0", "RenderFailed").message("Synced"),
        &["web 1.2.0", "leads out of its folder"],
    );
    source.edit("configmaps/web", "kubectl-edit", colour("red"));
    source.corrected(1);
    assert_eq!(colour_of(&source, "web"), "1.0.0 blue");
}

#[test]
fn only_a_signed_chart_is_used() {
    let (source, publisher, registry) =
        (World::shared().source("chart-signed"), Publisher::default(), Registry::default());
    push(&publisher, &registry, "1.0.0");
    source.put_secret("chart-signed", json!({"cosign.pub": publisher.key("release")}));
    let mut wanted = chart(&registry, "1.x");
    wanted["verify"] = json!({"secretRef": {"name": "chart-signed"}});
    fetch_fails(source.create(only_chart(wanted)), "VerificationFailed", "has no cosign signature");
    assert!(!registry.requests().iter().any(|request| request.contains("/blobs/")), "nothing is pulled before that");
    publisher.cosign(&registry, "web:1.0.0", "release", "sign");
    source.synced("1.0.0");
}
