//! The page and `mooring status` show what is so, and say when they cannot know.

use mooring_tests::{Page, Ran, World, until};
use serde_json::json;

use crate::manifests::*;
use crate::page::{at, browser};

#[test]
fn the_loss_of_the_operator_or_of_the_api_server_is_said() {
    let world = World::start("");
    let source = world.source("alone").start(&(config_map("a", "blue") + &workload("web", "app:1")), json!({}));
    source.reaches("Ready", "True");
    assert!(!source.mooring("status").exits(0).contains("warning"));
    world.operator.stop("KILL");
    source.kubectl("delete deployment web");
    source.edit("configmaps/a", "kubectl-edit", colour("red"));
    let printed = until("the warning", || source.mooring("status").exits(0), |printed| printed.contains("warning"));
    assert_mentions(&printed, &["No operator is running", "last known to be current", "Unknown"]);
    let status = source.mooring("status @ -o json").json();
    assert_eq!(status["stale"]["title"], "No operator is running");
    assert_eq!([0, 1].map(|row| &status["objects"][row]["drifted"]), [true, true]);
    assert_mentions(&source.mooring("drift @").exits(2), &["Deployment alone/web is missing"]);

    let (page, browser) = (Page::start(&mut source.command("ui")), browser());
    browser.open(&page.url).shows("tbody tr", "Out of date");
    browser.open(&at(&page, &source, "List")).shows(".notice", "last known to be current");
    browser.shows(".objects tr", "Missing Deployment web");
    browser.click(".tabs", "Drift").shows("#drift", "not in the cluster");
    browser.click(".head", "Refresh now").shows("#toast:has(.wary)", "nothing happens for now");
    browser.shows(".notice", "A request to fetch and compare waits");
    browser.click(".notice", "Withdraw").shows("#toast", "Withdrew");

    world.operator.start();
    browser.shows(".head", "Ready");
    world.plane.freeze_api_server(|| {
        let status = std::thread::scope(|scope| {
            let status = scope.spawn(|| source.mooring("status"));
            browser.shows(".notice", "The API server does not answer");
            status.join().unwrap()
        });
        assert_mentions(&status.exits(1), &["does not answer"]);
        browser.shows(".head", "Out of date");
        assert_eq!(browser.texts(".head button:enabled"), [""; 0]);
    });
    browser.shows(".head", "Ready");
}

#[test]
fn health_is_watched_also_in_a_suspended_source_and_has_its_cause() {
    let manifests = workload("web", "app:1") + &workload("web-2", "app:1") + &job("seed", "crash") + &config_maps(30);
    let source = World::shared().source("page-health").start(&manifests, json!({"mode": "Apply"}));
    source.reaches("Healthy", "Failed");
    source.set(json!({"suspend": true})).reaches("Drifted", "Suspended");
    let (page, browser) = (Page::start(&mut source.command("ui")), browser());
    browser.open(&at(&page, &source, "List")).shows(".objects tr", "Healthy Deployment web page");
    browser.shows(".tabs", "Objects 33");

    let objects = source.mooring("status @ -o json").json()["objects"].take();
    assert_eq!((&objects[0]["apiVersion"], &objects[0]["kind"]), (&json!("batch/v1"), &json!("Job")));

    source.kubectl("set image deployment/web app=unpullable:2");
    assert_mentions(
        &browser.shows(".objects tr", "cannot pull the image unpullable:2"),
        &["Progressing Deployment web "],
    );
    for (search, found) in [("failing", "seed"), ("Deployment/web", "web"), ("web", "web")] {
        browser.open(&format!("{}&search={search}", at(&page, &source, "List")));
        until(search, || browser.texts(".objects th a"), |names| *names == [found]);
    }
    browser.press("jj\n").shows("#cause", "cannot pull the image");
    browser.shows(".pods tr", "cannot pull the image unpullable:2");
    browser.shows(".events tr", "ScalingReplicaSet");

    assert_mentions(
        &source.mooring("status @").exits(0),
        &["cannot pull the image unpullable:2", "shows its Pods and Events"],
    );
    assert_mentions(
        &source.mooring("status @ deploy/web").exits(0),
        &["Pending", "cannot pull the image", "SuccessfulCreate"],
    );
}

#[test]
fn lists_are_whole_beyond_the_caps_of_status() {
    let text = Vec::from_iter((0..50).map(|line| format!("line number {line}"))).join("\n");
    let long = document(
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "long"}, "data": {"text": text}}),
    );
    let source = World::shared().source("page-whole").start(&(config_maps(70) + &long), json!({"mode": "Apply"}));
    source.edit("configmaps/long", "kubectl-edit", json!({"data": {"text": text.replace("number 30", "thirty")}}));
    source.wait("the drift", |status| status.0["drift"]["count"] == 1);
    let (page, browser) = (Page::start(&mut source.command("ui")), browser());
    browser.open(&format!("{}?view=Drift&search=page-whole", page.url)).shows("#drift .live", "line thirty");
    browser.press("j\n").shows("#drift ins", "line thirty");

    for index in 0..70 {
        match index % 2 {
            0 => _ = source.edit(&format!("configmaps/c{index}"), "kubectl-edit", colour("red")),
            _ => source.world.plane.api.delete(&source.path_of(&format!("configmaps/c{index}"))),
        }
    }
    source.wait("all drift", |status| status.0["drift"]["count"] == 71);
    browser.open(&at(&page, &source, "List"));
    until("the counts", || browser.texts(".chip"), |chips| *chips == ["All 71", "Missing 35", "Drifted 71"]);
    browser.shows(".tabs", "Objects 71 Drift 71");
    browser.open(&format!("{}?view=Drift&search=page-whole", page.url)).shows(".pages", "of 71");
    let objects = source.mooring("status @ -o json").json()["objects"].take();
    assert_eq!(objects.as_array().unwrap().iter().filter(|object| object["drifted"] == true).count(), 71);
}

#[test]
fn what_waits_is_listed_and_the_graph_marks_what_it_waits_for() {
    let source = World::shared().source("page-blocked");
    let needs = json!({"config.kubernetes.io/depends-on": "apps/namespaces/page-blocked/Deployment/db"});
    source.push(&(workload("db", "unpullable") + &marked(&config_map("app", "blue"), needs)));
    source.create(json!({}));
    let (page, browser) = (Page::start(&mut source.command("ui")), browser());
    browser.open(&at(&page, &source, "List")).shows(".objects tr", "Not applied ConfigMap app");
    browser
        .click(".tabs", "Dependencies")
        .shows("#graph .edge.blocking", "ConfigMap page-blocked/app → Deployment page-blocked/db");
    browser.shows(".edges tbody tr", "app Not applied Deployment db Progressing blocking");
}

#[test]
fn a_viewer_gets_no_button_that_cannot_work_and_is_told_what_is_hidden() {
    let secret = document(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}}));
    let source =
        World::shared().source("page-viewer").start(&(config_map("a", "blue") + &secret), json!({"mode": "Apply"}));
    source.edit("configmaps/a", "kubectl-edit", colour("red"));
    let kubeconfig = source.viewer_kubeconfig();
    let (page, browser) = (Page::start(source.command("ui").env("KUBECONFIG", &kubeconfig)), browser());
    browser.open(&at(&page, &source, "List")).shows(".objects tr", "Unknown Secret s");
    browser.shows(".notice", "Cannot list Secret");
    browser.shows(".head .why", "You may not patch the GitSource page-viewer");
    browser
        .click(".tabs", "Drift")
        .shows("#drift .why", "You may not patch a ConfigMap in page-viewer. You may not patch the GitSource");
    assert_eq!(browser.texts("main button:enabled"), [""; 0]);
    browser.click(".tabs", "Unmanaged").shows(".unmanaged .why", "You may not delete a ServiceAccount");
    browser.shows(".notice", "This list may be incomplete");
    assert_eq!(browser.texts("main button:enabled"), [""; 0]);

    let printed = Ran::of(source.command("reject @ --yes").env("KUBECONFIG", &kubeconfig)).exits(1);
    assert_mentions(&printed, &["you may not patch the GitSource page-viewer"]);
}

#[test]
fn a_secret_that_was_rotated_by_hand_stays_masked_and_is_not_offered_to_git() {
    let secret = document(
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "stringData": {"key": "first-value"}}),
    );
    let source =
        World::shared().source("page-rotated").start(&(secret + &workload("web", "app:1")), json!({"mode": "Apply"}));
    source.edit("secrets/s", "kubectl-edit", json!({"stringData": {"key": "rotated-value"}}));
    source.kubectl("set env deployment/web KEY=rotated-value");
    source.wait("the drift", |status| status.0["drift"]["count"] == 2);
    let (page, browser) = (Page::start(&mut source.command("ui")), browser());
    let card = browser.open(&at(&page, &source, "Drift")).shows("#drift article", "Secret page-rotated/s");
    assert!(!card.contains("Accept"), "{card}");
    browser.click("#drift article", "Accept").shows("dialog[open]", "holds a Secret's value");
    assert!(!browser.run("return document.documentElement.outerHTML").to_string().contains("rotated-value"));
}

#[test]
fn history_is_one_timeline_and_corrected_edits_show_in_each_command() {
    let source = World::shared().source("page-timeline").start(&config_map("a", "blue"), json!({"vars": {"C": "red"}}));
    source.set(json!({"approval": "Manual"})).sync();
    let second = source.push(&config_map("a", "${vars.C}"));
    source.wait("the plan", |status| status.0["plan"]["revision"] == *second);
    source.mooring("approve @ --wait").exits(0);
    source.set(json!({"vars": {"C": "green"}}));
    until("the new value", || colour_of(&source, "a"), |colour| colour == "green");
    source.sync();
    source.edit("configmaps/a", "kubectl-edit", colour("pink"));
    source.corrected(1);

    let timeline = source.mooring("history @ -o json").json()["timeline"].take();
    let mut types = Vec::from_iter(timeline.as_array().unwrap().iter().map(|entry| entry["type"].as_str().unwrap()));
    assert_eq!(types[0], "Corrected");
    types.sort_unstable();
    assert_eq!(types, ["Approved", "Corrected", "Revision", "Revision", "Revision", "SpecChanged", "SpecChanged"]);
    let by_spec = timeline.as_array().unwrap().iter().find(|entry| entry["type"] == "Revision").unwrap();
    assert_eq!(
        (&by_spec["by"], &by_spec["description"]),
        (&json!(null), &json!("Change of spec, values or variables"))
    );
    for command in ["history @", "status @", "drift @"] {
        assert_mentions(&source.mooring(command).exits(0), &["ConfigMap page-timeline/a", "put back", "kubectl-edit"]);
    }

    let (page, browser) = (Page::start(&mut source.command("ui")), browser());
    browser.open(&at(&page, &source, "History")).shows(".history tbody tr:first-child", "Edit corrected");
    browser.shows(".history tr", "Changed spec.vars");
    browser.shows(".history tr", &format!("Approved {second:.7}"));
}
