//! The admission webhook: users' names, warnings, and never being in the way.

use mooring_tests::{Operator, Ran, Source, World, free_port, until};
use serde_json::{Value, json};

use crate::manifests::*;

const ANN: &str = "ann@example.com";
const REGISTRATION: &str =
    "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/mooring-admission-mooring-system";

/// The arguments for listening at one port, while the API server calls another.
fn arguments(listens: u16, is_called: u16) -> String {
    format!("--admission-listen 127.0.0.1:{listens} --admission-url https://127.0.0.1:{is_called}")
}

fn start() -> World {
    let port = free_port();
    World::start(&arguments(port, port))
}

/// Runs kubectl as `user`, and returns its warnings.
fn kubectl(source: &Source, user: &str, arguments: &str) -> String {
    let mut command = source.world.plane.command("kubectl");
    let ran = Ran::of(
        command.args(["-n", &source.name, "--as", user, "--as-group", "system:masters"]).args(arguments.split(' ')),
    );
    ran.exits(0);
    ran.err
}

/// Waits until the API server has loaded all of the registration, which the next write after that shows.
fn wait_for_webhook(source: &Source, operator: &Operator) {
    until("the registration", || operator.metrics(), |metrics| metrics.contains("\nmooring_admission_registered 1"));
    let mut count = 0;
    let write = || {
        count += 1;
        kubectl(
            source,
            "probe",
            &format!("annotate --overwrite gitsource/{} -n mooring-system mooring.dev/approved={count}", source.name),
        );
        source.world.plane.kubectl("get --raw /metrics").contains(r#"name="sources.admission.mooring.dev""#)
    };
    until("the API server to call it", write, |is_called| *is_called);
    source.unannotate("approved");
}

fn users(list: &Value) -> Vec<(&str, &str)> {
    let entries = list.as_array().into_iter().flatten();
    let mut users: Vec<_> =
        entries.map(|it| (it["name"].as_str().unwrap(), it["user"].as_str().unwrap_or("?"))).collect();
    users.sort();
    users
}

#[test]
fn every_kind_of_change_has_its_users_name_which_outlasts_a_restart() {
    let world = start();
    let manifests = config_maps(5) + &deployment("app:1", json!({"replicas": 1}));
    let source = world.source("named").start(&manifests, json!({"mode": "Apply"}));
    wait_for_webhook(&source, &world.operator);
    assert_eq!(kubectl(&source, ANN, "scale deployment/web --replicas=0"), "");
    kubectl(&source, "bob", r#"patch configmap/c0 --type=merge -p {"data":{"colour":null}}"#);
    kubectl(&source, "cy", "delete configmap/c1");
    kubectl(&source, "di", "label configmap/c2 added=1 --field-manager=her-script");
    // A machine's addition, and a person's by a tool that applies under its own name.
    kubectl(&source, "system:serviceaccount:a:b", "label configmap/c3 added=1 --field-manager=an-operator");
    let applied = world.plane.sandbox.write("c4.yaml", config_map("c4", "blue").replace("colour", "theirs"));
    kubectl(&source, "ed", &format!("apply --server-side --field-manager=Terraform -f {}", applied.display()));
    let expected = [("c0", "bob"), ("c1", "cy"), ("c2", "di"), ("web", ANN)];
    assert_eq!(users(&source.sync().0["drift"]["objects"]), expected);
    assert_mentions(
        &source.events().join("\n"),
        &["ann@example.com set spec.replicas to 0", "bob removed data.colour with kubectl-patch", "cy deleted it"],
    );
    assert_mentions(&source.mooring("drift @").exits(2), &["by di with her-script", "deleted by cy"]);

    world.plane.kubectl("delete events -n mooring-system --all");
    world.operator.stop("KILL");
    world.operator.start();
    assert_eq!(users(&source.sync().0["drift"]["objects"]), expected);
    assert_eq!(users(&source.set(json!({"mode": "Enforce"})).corrected(4).0["drift"]["corrected"]), expected);
    assert_eq!(source.get("configmaps/c2")["metadata"]["labels"]["added"], Value::Null);
}

#[test]
fn only_a_change_that_will_be_put_back_gets_a_warning_and_no_secret_value_is_kept() {
    let world = start();
    let secret = "---\n{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {password: from-git}}\n";
    let manifests = config_maps(2) + secret + &deployment("app:1", json!({"replicas": 1}));
    let ignore = json!([{"name": "c1", "paths": ["data.colour"]}]);
    let source = world.source("warned").start(&manifests, json!({"ignore": ignore}));
    wait_for_webhook(&source, &world.operator);
    let paint =
        |name: &str| kubectl(&source, ANN, &format!("patch configmap/{name} --type=merge -p {}", colour("red")));
    let warning = kubectl(&source, ANN, "scale deployment/web --replicas=5");
    assert_mentions(
        &warning,
        &["Warning: Mooring will put this back", "mooring hold mooring-system/warned deployment/web --for 1h"],
    );
    assert_mentions(&source.event("DriftCorrected"), &["ann@example.com set spec.replicas to 5 with kubectl"]);
    assert_mentions(&kubectl(&source, ANN, "label configmap/c0 added=1"), &["Warning"]);
    assert_mentions(
        &kubectl(&source, ANN, r#"patch secret/login -p {"stringData":{"password":"hunter2"}}"#),
        &["Warning"],
    );
    assert_eq!(users(&source.corrected(3).0["drift"]["corrected"]), [("c0", ANN), ("login", ANN), ("web", ANN)]);

    let large = json!({"data": {"large": "x".repeat(300 << 10)}}).to_string();
    let file = world.plane.sandbox.write("large.json", large);
    let warning = kubectl(&source, ANN, &format!("patch configmap/c1 --type=merge --patch-file={}", file.display()));
    assert_mentions(&warning, &["Warning"]);
    assert_eq!(source.corrected(4).0["drift"]["corrected"][0]["user"], ANN);

    assert_eq!(paint("c1"), "");
    assert_eq!(kubectl(&source, ANN, "rollout restart deployment/web"), "");
    source.mooring("hold mooring-system/warned configmap/c0 --for 1h").exits(0);
    assert_eq!(paint("c0"), "");
    source.set(json!({"suspend": true})).reaches("Drifted", "Suspended");
    assert_eq!(kubectl(&source, "bob", r#"patch secret/login -p {"stringData":{"password":"hunter2"}}"#), "");
    let stored = || world.plane.kubectl("get events,gitsources -n mooring-system -o yaml");
    let kept = until("the request to be stored", stored, |text| text.contains("bob")) + &world.operator.log();
    for value in ["hunter2", "aHVudGVyMg", "from-git", "ZnJvbS1naXQ"] {
        assert!(!kept.contains(value), "{value}");
    }
    world.operator.stop("KILL");
    world.operator.start();
    let status =
        source.set(json!({"suspend": false})).wait("a correction", |it| it.names("/drift/corrected").len() == 5);
    assert_eq!(status.0["drift"]["corrected"][0]["user"], "bob");
}

#[test]
fn a_request_that_was_refused_names_nobody() {
    let world = start();
    let source = world.source("refused").start(&config_maps(2), json!({"mode": "Apply"}));
    wait_for_webhook(&source, &world.operator);
    let only_ann =
        r#""matchConditions":[{"name":"ann","expression":"request.userInfo.username == 'ann@example.com'"}],"rules""#;
    source.kubectl_with("apply -f -", &dead_webhook("refused").replace(r#""rules""#, only_ann));
    let as_ann = |arguments: String| {
        Ran::of(
            world
                .plane
                .command("kubectl")
                .args(["-n", "refused", "--as", ANN, "--as-group", "system:masters"])
                .args(arguments.split(' ')),
        )
        .code
    };
    let paint = |name: &str| format!("patch configmap/{name} --type=merge -p {}", colour("red"));
    until("a refusal", || as_ann(paint("c0") + " --dry-run=server"), |code| *code != 0);
    assert_eq!([as_ann(paint("c0")), as_ann(paint("c1"))], [1, 1]);
    kubectl(&source, "bob", &paint("c0"));
    // The control plane's requests do not reach the webhook.
    kubectl(&source, "system:kube-controller-manager", &(paint("c1") + " --field-manager=kube-controller-manager"));
    assert_eq!(users(&source.sync().0["drift"]["objects"]), [("c0", "bob"), ("c1", "?")]);
}

#[test]
fn a_standby_and_another_shard_pass_on_names_and_warn() {
    for (first, second) in [("--leader-elect", "--leader-elect"), ("--selector team!=b", "--selector team=b")] {
        let called = free_port();
        let world = World::start(&format!("{first} {}", arguments(free_port(), called)));
        let source = world.source("passed-on").start(&config_maps(2), json!({"approval": "Automatic"}));
        let _other = world.another_operator("other", &format!("{second} {}", arguments(called, called)));
        wait_for_webhook(&source, &world.operator);
        assert_mentions(&kubectl(&source, ANN, "label configmap/c0 added=1 --field-manager=her-script"), &["Warning"]);
        assert_mentions(&kubectl(&source, "bob", "delete configmap/c1 --wait=false"), &["Warning"]);
        assert_eq!(users(&source.corrected(2).0["drift"]["corrected"]), [("c0", ANN), ("c1", "bob")], "{first}");
    }
}

#[test]
fn history_says_who_approved_and_who_pinned() {
    let world = start();
    let source = world.source("steered").start(&config_maps(1), json!({}));
    wait_for_webhook(&source, &world.operator);
    let first = source.set(json!({"approval": "Manual"})).sync().0["syncedRevision"].as_str().unwrap().to_owned();
    let second = source.push(&config_maps(2));
    source.stops_at(&second, "AwaitingApproval");
    let annotate = |user, text| {
        kubectl(&source, user, &format!("annotate gitsource/steered -n mooring-system mooring.dev/{text}"))
    };
    annotate(ANN, format!("approved={second}"));
    source.synced(&second);
    annotate("bob", format!("pinned={first}"));
    let status = source.wait("the pin", |status| status.0["history"][0]["pinnedBy"] == "bob");
    assert_eq!(status.0["history"][0]["revision"], first);
    assert_eq!(status.0["history"][1]["approvedBy"], ANN);
    assert_mentions(&source.mooring("history @").exits(0), &["(pinned by bob)", "(approved by ann@example.com)"]);

    kubectl(&source, "cy", r#"patch gitsource/steered -n mooring-system --type=merge -p {"spec":{"prune":false}}"#);
    let status = source.wait("the change of spec", |status| status.0["activity"][0]["fields"] == json!(["prune"]));
    assert_eq!([0, 1, 2].map(|at| &status.0["activity"][at]["user"]), ["cy", "bob", ANN]);
}

#[test]
fn the_registration_goes_when_the_webhook_is_out_of_reach_turned_off_or_uninstalled() {
    let world = start();
    let api = &world.plane.api;
    let webhooks = || api.get(REGISTRATION)["webhooks"].as_array().map_or(0, Vec::len);
    let has_webhooks = |count| until("the registration", webhooks, |now| *now == count);
    let source = world.source("unreached").start(&config_maps(1), json!({}));
    wait_for_webhook(&source, &world.operator);
    world.operator.stop("KILL");
    assert_eq!(kubectl(&source, ANN, "label configmap/c0 added=1"), "");

    let elsewhere = world.another_operator(
        "elsewhere",
        &format!("--admission-listen 127.0.0.1:{} --admission-url https://absent.mooring-system.svc", free_port()),
    );
    until("the log to say so", || elsewhere.log(), |log| log.contains("cannot reach the admission webhook"));
    assert!(webhooks() <= 1, "only the next probe may be registered");
    drop(elsewhere);

    world.operator.start();
    has_webhooks(4);
    world.operator.stop("TERM");
    let off = world.another_operator("off", "");
    has_webhooks(0);
    drop(off);

    let chart = mooring_tests::tools::root().join("charts/mooring");
    let arguments = "template mooring -n mooring-system --set admission.enabled=true -s templates/admission.yaml";
    let role = mooring_tests::tools::output(world.plane.command("helm").args(arguments.split(' ')).arg(chart), "");
    world.plane.kubectl_with("apply -f -", &role);
    world.operator.start();
    has_webhooks(4);
    world.operator.stop("TERM");
    world.plane.kubectl_with("delete -f -", &role);
    has_webhooks(0);
}

#[test]
fn a_persons_scaling_to_zero_is_told_from_an_autoscalers_and_an_object_that_is_left_alone_gets_no_warning() {
    let world = start();
    let workload = deployment("app:1", json!({"replicas": 1}));
    let source = world.source("stopped").start(&(config_maps(1) + &workload), json!({}));
    wait_for_webhook(&source, &world.operator);
    let scale = |user, count: u32| {
        kubectl(
            &source,
            user,
            &format!(
                r#"patch deployment/web --subresource=scale --field-manager=scaler -p {{"spec":{{"replicas":{count}}}}}"#
            ),
        );
        source.sync()
    };
    let scaler = "system:serviceaccount:keda:operator";
    scale(scaler, 4);
    assert_eq!(scale(scaler, 0).0["drift"], json!({"count": 0}));
    scale(scaler, 4);
    kubectl(&source, ANN, "scale deployment/web --replicas=0");
    assert_eq!(users(&source.corrected(1).0["drift"]["corrected"]), [("web", ANN)]);

    source.synced(&source.push(&(annotated(&config_maps(1), "mooring.dev/apply", "never") + &workload)));
    assert_eq!(kubectl(&source, ANN, "label configmap/c0 added=1"), "");
}
