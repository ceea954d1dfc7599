//! OCI artifacts as sources, and their cosign signatures.

use mooring_tests::{Page, Publisher, Registry, Source, World, free_port, until};
use serde_json::{Value, json};

use crate::manifests::*;

/// Pushes one ConfigMap as Flux does, and returns the artifact's digest.
fn push(publisher: &Publisher, registry: &Registry, tag: &str, colour: &str) -> String {
    publisher.sandbox.write("manifests/a.yaml", config_map("a", colour));
    let about = format!("--source=https://git.example/deploy --revision=main@sha1:{colour}");
    publisher.run(&format!(
        "flux push artifact {}/app:{tag} --path=manifests --insecure-registry {about}",
        registry.open_url()
    ));
    publisher.digest(registry, &format!("app:{tag}"))
}

fn create<'a>(source: &'a Source<'a>, registry: &Registry, mut fields: Value) -> &'a Source<'a> {
    fields["url"] = format!("{}/app", registry.url()).into();
    fields["plainHttp"] = true.into();
    source.create(fields)
}

#[test]
fn the_layouts_of_flux_helm_and_oras_need_no_selector() {
    let (source, publisher, registry) = (World::shared().source("layouts"), Publisher::default(), Registry::default());
    fetch_fails(create(&source, &registry, json!({})), "RefNotFound", "has no tag latest");
    source.synced(&push(&publisher, &registry, "latest", "flux"));
    let shows = |tag: &str, renderer: &str| {
        let status =
            source.set(json!({"ref": {"tag": tag}})).synced(&publisher.digest(&registry, &format!("app:{tag}")));
        assert_eq!((colour_of(&source, "a"), &status.0["renderer"]), (tag.to_owned(), &json!(renderer)));
    };
    publisher.push(&registry, "app", "1.0.0", &[("templates/a.yaml", &config_map("a", "{{ .Chart.Version }}"))]);
    shows("1.0.0", "Helm");
    let oras = |tag: &str, paths: &str| {
        publisher
            .run(&format!("oras push --plain-http {} {paths}", Publisher::reference(&registry, &format!("app:{tag}"))))
    };
    publisher.sandbox.write("deploy/kustomization.yaml", "resources: [a.yaml]");
    publisher.sandbox.write("deploy/a.yaml", config_map("a", "folder"));
    oras("folder", "deploy");
    shows("folder", "Kustomize");
    assert_eq!(source.set(json!({"path": "deploy"})).sync().0["renderer"], "Kustomize");
    source.set(json!({"path": null}));
    publisher.sandbox.write("one.yaml", config_map("a", "files"));
    publisher.sandbox.write("more/two.yaml", config_map("b", "files"));
    oras("files", "one.yaml more/two.yaml");
    shows("files", "Plain");
    assert!(source.has("configmaps/b"));
    source.set(json!({"ref": {"tag": null, "branch": "main"}})).says("an artifact has no branches");
}

#[test]
fn a_digest_is_a_revision_for_ranges_webhooks_approval_pins_commands_and_the_page() {
    let address = format!("127.0.0.1:{}", free_port());
    let (world, publisher, registry) =
        (World::start(&format!("--webhook-listen {address}")), Publisher::default(), Registry::default());
    let source = world.source("artifact");
    source.put_secret("mooring-webhook", json!({"token": "hook-token"}));
    let first = push(&publisher, &registry, "v1.0.0", "blue");
    let status = create(&source, &registry, json!({"ref": {"semver": "1.x"}, "interval": "1h"})).healthy_at(&first);
    assert_eq!(
        (&status.0["shortRevision"], &status.0["history"][0]["subject"]),
        (&json!(first[..14]), &json!("main@sha1:blue"))
    );

    source.set(json!({"approval": "Manual"})).synced(&first);
    let second = push(&publisher, &registry, "v1.1.0", "green");
    let event = json!({"events": [{"action": "push", "target": {"repository": "charts/app"}}]}).to_string();
    let agent: ureq::Agent = ureq::Agent::config_builder().proxy(None).build().into();
    let announce =
        || agent.post(format!("http://{address}")).header("Authorization", "Bearer hook-token").send(&event).is_ok();
    until("the webhook", announce, |is_taken| *is_taken);
    source.stops_at(&second, "AwaitingApproval");
    source.annotate("approved", &second[7..14]).healthy_at(&second);

    source.repository.write("a.yaml", config_map("a", "red"));
    assert_mentions(&source.mooring("plan --source @").exits(2), &["green", "red"]);
    source.mooring("drift @").exits(0);
    let (page, browser) = (Page::start(&mut source.command("ui")), crate::page::browser());
    browser
        .open(&format!("{}?source=mooring-system/artifact&view=History", page.url))
        .shows("table.history", &first[..14]);
    browser.click("table.history", "Roll back…").shows("dialog[open]", "main@sha1:blue");
    browser.click("dialog[open]", "Roll back");
    source.wait("the pin", |status| status.is("Synced", "Pinned") && status.0["syncedRevision"] == first);
    assert_eq!(colour_of(&source, "a"), "blue");
    source.set(json!({"ref": {"semver": null, "digest": first}})).unannotate("pinned").synced(&first);
}

#[test]
fn both_of_cosigns_layouts_count_and_nothing_else_does() {
    let (world, publisher, registry) = (World::start(""), Publisher::default(), Registry::default());
    let source = world.source("signed");
    source.put_secret("keys", json!({"cosign.pub": publisher.key("release"), "notes": "not a key"}));
    publisher.key("stranger");
    let first = push(&publisher, &registry, "latest", "blue");
    create(&source, &registry, json!({"verify": {"secretRef": {"name": "keys"}}}));
    fetch_fails(&source, "VerificationFailed", "has no cosign signature");
    publisher.sandbox.write("scan.json", "{}");
    publisher.cosign(
        &registry,
        "app:latest",
        "release",
        "attest --predicate scan.json --type https://example.com/scan",
    );
    fetch_fails(&source, "VerificationFailed", "has no signature by a key");
    publisher.cosign(&registry, "app:latest", "stranger", "sign");
    publisher.cosign(&registry, "app:latest", "stranger", "sign --new-bundle-format=false");
    assert!(source.sync().is("Fetched", "VerificationFailed") && !source.has("configmaps/a"));
    publisher.cosign(&registry, "app:latest", "release", "sign --new-bundle-format=false");
    source.synced(&first);

    // The signatures of one artifact are put where those of the next belong.
    let second = push(&publisher, &registry, "latest", "green");
    let signatures = |digest: &str| Publisher::reference(&registry, &format!("app:{}.sig", digest.replace(':', "-")));
    publisher.run(&format!("crane copy --insecure {} {}", signatures(&first), signatures(&second)));
    fetch_fails(&source, "VerificationFailed", &format!("{second} has no signature by a key"));
    world.operator.stop("KILL");
    world.operator.wipe_cache();
    world.operator.start();
    source.edit("configmaps/a", "kubectl-edit", colour("red"));
    source.corrected(1);
    assert_eq!(colour_of(&source, "a"), "blue");
    publisher.cosign(&registry, "app:latest", "release", "sign");
    source.synced(&second);

    source.put_secret("keys", json!({"cosign.pub": publisher.key("next")}));
    fetch_fails(&source, "VerificationFailed", "has no signature by a key");
}
