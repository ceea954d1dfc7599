//! `mooring ui`, in a real browser.

use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use mooring_tests::{Browser, Page, Source, World, until};
use serde_json::json;

const MARKUP: &str = r#"<img src=x onerror="document.title='run'"><b id=injected>"#;

/// A browser takes seconds to start, so the tests take turns with one.
pub(crate) fn browser() -> MutexGuard<'static, Browser> {
    static BROWSER: LazyLock<Mutex<Browser>> = LazyLock::new(|| Browser::start().into());
    BROWSER.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) fn at(page: &Page, source: &Source, view: &str) -> String {
    format!("{}?source={}/{}&view={view}", page.url, World::NAMESPACE, source.name)
}

fn config_map(name: &str, value: &str) -> String {
    format!(
        "{}\n---\n",
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"value": value}})
    )
}

fn yaml(objects: &[serde_json::Value]) -> String {
    objects.iter().map(|object| format!("---\n{object}\n")).collect()
}

#[test]
fn drift_shows_while_the_page_is_open_and_is_rejected_or_accepted_there() {
    let manifests = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata:\n  value: in Git\n";
    let source = World::shared().source("page-drift").start(manifests, json!({"mode": "Apply"}));
    let (page, browser) = (Page::start(&mut source.command("ui")), browser());
    browser.open(&page.url).press("/page-drift");
    until("the search", || browser.texts("tbody th a"), |names| *names == ["page-drift"]);
    browser.shows("tbody tr", "Ready");
    browser.run("window.stayed = true");

    source.edit("configmaps/a", "kubectl-edit", json!({"data": {"value": "by hand"}}));
    assert!(browser.shows("tbody tr", "Drifted").contains("kubectl-edit on ConfigMap a"));
    assert_eq!(browser.run("return [window.stayed, document.activeElement.value]"), json!([true, "page-drift"]));

    browser.press("\x1bj\n").shows(".objects", "differs from Git");
    browser.click(".tabs", "Drift");
    assert!(browser.shows("#drift .path", "data.value").contains("by kubectl-edit at 20"));
    assert_eq!(browser.texts("#drift .side"), ["Git in Git", "Cluster by hand"]);
    browser.click("#drift", "Reject").shows("dialog[open]", "by hand");
    browser.press("\n");
    until("the question to go", || browser.texts("dialog[open]"), Vec::is_empty);
    source.sync();
    assert_eq!(source.get("configmaps/a")["data"]["value"], "by hand", "Enter alone must not agree");

    browser.click("#drift", "Reject").click("dialog[open]", "Put them back").shows("#toast", "Corrected 1 object");
    assert_eq!(source.get("configmaps/a")["data"]["value"], "in Git");
    browser.shows(".empty", "Nothing differs from Git");
    browser.shows("#corrections", "by hand");
    until("the focus to move on", || browser.run("return document.activeElement.tagName"), |tag| tag != "BODY");

    let file = || std::fs::read_to_string(source.repository.folder().join("app.yaml")).unwrap();
    source.edit("configmaps/a", "kubectl-edit", json!({"data": {"value": "seen"}}));
    browser.click("#drift", "Accept").shows("dialog[open]", "go into app.yaml");
    source.edit("configmaps/a", "kubectl-edit", json!({"data": {"value": "unseen"}}));
    browser.click("dialog[open]", "Write the files").shows("dialog[open]", "has changed meanwhile");
    assert_eq!(file(), manifests);
    browser.shows("dialog[open]", "unseen");
    browser.click("dialog[open]", "Write the files").shows("#toast", "Written");
    assert_eq!(file(), manifests.replace("in Git", "unseen"));

    source.kubectl("create configmap stray");
    let preview = browser
        .click(".tabs", "Unmanaged")
        .click(".unmanaged", "Take into Git")
        .shows("dialog[open] pre", "name: stray");
    assert!(!preview.contains("namespace"), "the file has none: {preview}");
    browser.shows(".tabs", "Unmanaged 1");
    browser.click("dialog[open]", "Write the files");
    until("the new file", || source.repository.git("status --short"), |changes| changes.contains("stray"));

    browser
        .open(&format!("{}?search=page-drift", page.url))
        .click(".toolbar", "Drifted")
        .shows(".chip[aria-current]", "Drifted 1");
    assert_eq!(browser.texts("tbody th a"), ["page-drift"]);
    browser.open(&format!("{}?search=page-drift&only=Ready", page.url)).shows(".empty", "Nothing matches");
}

#[test]
fn a_commit_and_its_deletions_are_approved_and_rolled_back() {
    let guarded = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "b", "annotations": {"mooring.dev/prune": "confirm"}}});
    let source = World::shared().source("page-approve").start(&(config_map("a", "1") + &yaml(&[guarded])), json!({}));
    let first = source.repository.git("rev-parse HEAD");
    source.healthy_at(&first);
    source.set(json!({"approval": "Manual"})).sync();
    let (page, browser) = (Page::start(&mut source.command("ui")), browser());
    browser.open(&at(&page, &source, "History"));

    source.push(&config_map("a", "2"));
    browser.click(".notice", "Approve").shows("dialog[open]", "Plan: 1 to change, 1 to hold");
    let third = source.push(&config_map("a", "3"));
    source.wait("the next plan", |status| status.0["plan"]["revision"] == *third);
    browser.click("dialog[open]", "Approve").shows("dialog[open]", "has changed meanwhile");
    browser.shows("dialog[open]", &third[..7]);
    browser.click("dialog[open]", "Approve");

    assert!(browser.shows(".notice", "Deletions wait").contains("ConfigMap page-approve/b"));
    assert!(source.get("configmaps/a")["data"]["value"] == "3" && source.has("configmaps/b"));
    browser
        .click(".notice", "Approve")
        .click("dialog[open]", "Approve and delete")
        .shows(".events", "Deleted ConfigMap page-approve/b");
    assert!(!source.has("configmaps/b"));

    browser
        .click(".history", "Roll back")
        .click("dialog[open]", "Roll back")
        .shows(".notice", &format!("held to {first:.7}"));
    source.wait("the rollback", |status| status.0["syncedRevision"] == *first);
    browser.click(".notice", "Follow Git").click("dialog[open]", "Follow Git").shows(".notice", "A commit waits");
}

#[test]
fn a_source_is_refreshed_held_and_suspended_and_a_stray_deleted() {
    let source = World::shared().source("page-steer").start(&config_map("a", "1"), json!({"interval": "1h"}));
    source.kubectl("create configmap stray");
    let (page, browser) = (Page::start(source.command("ui").current_dir("/")), browser());
    let revision = source.push(&config_map("a", "2"));
    browser.open(&at(&page, &source, "Drift")).click(".head", "Refresh now");
    source.synced(&revision);

    browser.click(".head", "Hold").click("dialog[open]", "Hold").shows(".notice", "On hold");
    source.edit("configmaps/a", "kubectl-edit", json!({"data": {"value": "by hand"}}));
    browser
        .click("#drift", "Accept")
        .shows("dialog[open] .copy", "mooring accept mooring-system/page-steer ConfigMap/page-steer/a");
    browser.press("\x1b").click(".notice", "End the hold").click("dialog[open]", "End the hold");
    source.corrected(1);

    browser
        .click(".tabs", "Unmanaged")
        .click(".unmanaged", "Delete")
        .shows("dialog[open]", "page-steer/stray is in no source");
    browser.click("dialog[open]", "Delete").shows(".empty", "Nothing is unmanaged");
    assert!(!source.has("configmaps/stray"));

    browser.click(".head", "Suspend").click("dialog[open]", "Suspend").shows(".head", "Suspended");
    browser.click(".notice", "Resume").click("dialog[open]", "Resume").shows(".head", "Ready");
    drop(page);
    browser.shows("#offline:not([hidden])", "out of date");
}

#[test]
fn the_graph_tells_declared_from_discovered_and_its_offer_works() {
    let manifests = |annotation: &str| {
        let pod =
            json!({"containers": [{"name": "c", "image": "i", "envFrom": [{"configMapRef": {"name": "settings"}}]}]});
        let spec = json!({"selector": {"matchLabels": {"a": "b"}}, "template": {"metadata": {"labels": {"a": "b"}}, "spec": pod}});
        let service = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "door"}, "spec": {"selector": {"a": "b"}, "ports": [{"port": 80}]}});
        let deployment = format!(
            "---\napiVersion: apps/v1\nkind: Deployment\nspec: {spec}\nmetadata:\n  name: web\n  annotations:\n    {annotation}\n"
        );
        config_map("settings", "1") + &config_map("first", "1") + &yaml(&[service]) + &deployment
    };
    let base = World::shared().source("page-graph-base").start(&config_map("a", "1"), json!({}));
    let declared = manifests("config.kubernetes.io/depends-on: /namespaces/page-graph/ConfigMap/first");
    let source = World::shared().source("page-graph").start(&declared, json!({"dependsOn": [{"name": base.name}]}));
    let (page, browser) = (Page::start(&mut source.command("ui")), browser());

    let service = browser.open(&at(&page, &source, "List")).shows(".objects tbody", "web 3 objects");
    assert!(
        ["Deployment web", "Service door", "ConfigMap settings"].iter().all(|object| service.contains(object)),
        "{service}"
    );
    browser.click(".tabs", "Dependencies").shows("#graph .step", "Step 2");
    let edges = |sort: &str| {
        Vec::from_iter(
            browser.texts(&format!("#graph .edge.{sort}")).iter().map(|edge| edge.replace("page-graph/", "")),
        )
    };
    assert_eq!(edges("declared"), ["Deployment web → ConfigMap first"]);
    assert_eq!(edges("discovered"), ["Deployment web → ConfigMap settings", "Service door → Deployment web"]);
    let dashes = "return ['declared', 'discovered'].map(sort => getComputedStyle(document.querySelector(`#graph .${sort}`)).strokeDasharray == 'none')";
    assert_eq!(browser.run(dashes), json!([true, false]));

    source.synced(&source.push(&manifests(&browser.shows(".edges .copy code", "ConfigMap/settings"))));
    until("the edge to be declared", || edges("declared"), |edges| edges.len() == 2);
    assert_eq!(edges("discovered"), ["Service door → Deployment web"]);

    browser.open(&format!("{}?view=Graph&search=page-graph", page.url));
    browser.shows("#graph .edge.declared", "mooring-system/page-graph → mooring-system/page-graph-base");
}

#[test]
fn markup_stays_text_and_secrets_stay_masked() {
    let source = World::shared().source("page-markup");
    let role = format!("$(reboot); {}", MARKUP.replace(['/', '%'], ""));
    let objects = [
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "stringData": {"key": "opensesame"}}),
        json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role", "metadata": {"name": role}}),
    ];
    source.push(&(config_map("a", "1") + &yaml(&objects)));
    mooring_tests::tools::output(source.repository.command().args(["commit", "--amend", "--message", MARKUP]), "");
    source.create(json!({"mode": "Apply"})).synced(&source.repository.git("rev-parse HEAD"));
    source.edit("configmaps/a", "kubectl-edit", json!({"data": {"value": format!("{MARKUP}\nopensesame\n</pre>")}}));
    source.edit("secrets/s", "kubectl-edit", json!({"stringData": {"key": "anothersecret"}}));
    let labelled = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role", "metadata": {"name": role, "labels": {"a": "b"}}});
    source.kubectl_with("apply --server-side -f -", &labelled.to_string());
    source.wait("the drift", |status| status.0["drift"]["count"] == 3);
    let (page, browser) = (Page::start(source.command("ui").current_dir("/")), browser());

    let places = ["List", "Graph", "History", "Drift"].map(|view| at(&page, &source, view));
    for url in [format!("{}?search=page-markup", page.url), format!("{}?view=Drift&search=page-markup", page.url)]
        .iter()
        .chain(&places)
    {
        browser.open(url).shows(if url.contains("Graph") { "#graph title" } else { "main" }, MARKUP);
        let html = browser.run("return document.documentElement.outerHTML").to_string();
        assert!(
            !["opensesame", "anothersecret", "b3BlbnNlc2FtZQ"].iter().any(|secret| html.contains(secret)),
            "{html}"
        );
        assert_eq!(
            browser.run("return [document.querySelectorAll('#injected, main img').length, document.title == 'run']"),
            json!([0, false])
        );
    }
    until(
        "the whole value",
        || browser.texts("#drift ins"),
        |lines| lines.iter().take(3).eq([MARKUP, "***", "</pre>"]),
    );
    let command = browser.click("#drift article:nth-child(2)", "Accept").shows("dialog[open] .copy code", "reboot");
    let echoed = mooring_tests::tools::output(
        std::process::Command::new("sh").args(["-c", &format!("mooring() {{ printf %s \"$3\"; }}; {command}")]),
        "",
    );
    assert_eq!(echoed, format!("Role.rbac.authorization.k8s.io/page-markup/{role}"));
}

#[test]
fn another_site_can_neither_read_the_page_nor_act_through_it() {
    let source = World::shared().source("page-other-site").start(&config_map("a", "1"), json!({}));
    let (page, browser) = (Page::start(&mut source.command("ui")), browser());
    // Even one that has the token.
    let script = format!(
        "const body = new URLSearchParams({{action: 'Refresh', source: 'mooring-system/page-other-site'}});
         return Promise.allSettled([fetch('{0}'), fetch('{0}ask', {{method: 'POST', mode: 'no-cors', body}})]).then(all => all[0].status)",
        page.url
    );
    // Any page of another origin will do.
    source.repository.set_down(true);
    assert_eq!(browser.open(&source.repository.files_url()).run(&script), "rejected");
    assert!(source.world.plane.api.get(&source.path())["metadata"]["annotations"].is_null());
}
