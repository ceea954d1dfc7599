//! Who gets what from `mooring ui`.

use mooring_tests::{Page, World, until};
use serde_json::json;

const MANIFEST: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}";

/// The status, the content policy and the body.
fn send(url: &str, headers: &[(&str, &str)], form: Option<&str>) -> (u16, String, String) {
    let agent: ureq::Agent = ureq::Agent::config_builder().proxy(None).http_status_as_error(false).build().into();
    let request = http::Request::builder().method(if form.is_some() { "POST" } else { "GET" }).uri(url);
    let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
    let mut response = agent
        .run(
            request.header("Content-Type", "application/x-www-form-urlencoded").body(form.unwrap_or_default()).unwrap(),
        )
        .unwrap();
    let policy = response.headers()["content-security-policy"].to_str().unwrap().to_owned();
    (response.status().as_u16(), policy, response.body_mut().read_to_string().unwrap())
}

fn origin(page: &Page) -> &str {
    page.url.trim_end_matches('/').rsplit_once('/').unwrap().0
}

#[test]
fn it_takes_the_token_a_local_host_and_its_own_origin() {
    let source = World::shared().source("page-guard").start(MANIFEST, json!({}));
    let page = Page::start(&mut source.command("ui"));
    let (own, ask, refresh) =
        (origin(&page), format!("{}ask", page.url), Some("action=Refresh&source=mooring-system/page-guard"));
    let refused = [
        send(&format!("{own}/"), &[], None),
        send(&format!("{own}/{}/", "0".repeat(32)), &[], None),
        send(&format!("{own}/{}/ask", "0".repeat(32)), &[("Origin", own)], refresh),
        send(&page.url, &[("Host", "rebound.example")], None),
        send(&page.url, &[("Origin", "http://127.0.0.1:1")], None),
        send(&ask, &[], refresh),
        send(&ask, &[("Origin", "null")], refresh),
    ];
    assert!(refused.iter().all(|(status, _, body)| *status == 403 && !body.contains("page-guard")), "{refused:#?}");
    assert!(source.world.plane.api.get(&source.path())["metadata"]["annotations"].is_null());

    let (status, policy, body) = send(&format!("{}?search=page-guard", page.url), &[], None);
    assert!(status == 200 && body.contains("mooring-system/page-guard"), "{body}");
    assert!(
        policy.starts_with("default-src 'none'")
            && policy.contains("frame-ancestors 'none'")
            && !policy.contains("unsafe")
    );
    assert!(send(&ask, &[("Origin", own)], refresh).2.contains("is requested"));
    assert!(source.mooring("ui --listen 0.0.0.0:0").exits(1).contains("no loopback address"));
}

#[test]
fn read_only_offers_no_action_and_takes_none() {
    let source = World::shared().source("page-read-only").start(MANIFEST, json!({}));
    let page = Page::start(&mut source.command("ui --read-only"));
    let (_, _, body) = send(&format!("{}?source=mooring-system/page-read-only", page.url), &[], None);
    assert!(body.contains("Applied 1 object") && !body.contains("data-action"), "{body}");
    let answer = send(
        &format!("{}ask", page.url),
        &[("Origin", origin(&page))],
        Some("action=Refresh&source=mooring-system/page-read-only"),
    );
    assert!(answer.0 == 403 && answer.2.contains("--read-only"), "{answer:?}");
    assert!(source.world.plane.api.get(&source.path())["metadata"]["annotations"].is_null());
}

#[test]
fn it_shows_and_does_only_what_the_caller_may() {
    let source = World::shared().tenant("page-tenant").as_admin().start(MANIFEST, json!({}));
    let kubeconfig = source.kubeconfig_for("viewer", "get,list,watch", "gitsources");
    source
        .world
        .plane
        .kubectl(&format!("config set-context local --namespace page-tenant --kubeconfig {}", kubeconfig.display()));
    let page = Page::start(mooring_tests::tools::mooring().arg("ui").env("KUBECONFIG", kubeconfig));
    let read = |query: &str| send(&format!("{}?{query}", page.url), &[], None).2;
    assert_eq!(read("").matches("data-row").count(), 1);
    until("the gap", || read("source=page-tenant/page-tenant"), |body| body.contains("Cannot list ConfigMap"));
    let answer = send(
        &format!("{}ask", page.url),
        &[("Origin", origin(&page))],
        Some("action=Refresh&source=page-tenant/page-tenant"),
    );
    assert!(answer.2.contains("you may not patch the GitSource"), "{answer:?}");
}

#[test]
fn it_says_so_while_the_cluster_is_away_and_then_catches_up() {
    let world = World::start("");
    let source = world.source("away").start(MANIFEST, json!({}));
    let page = Page::start(&mut source.command("ui"));
    let read = || send(&page.url, &[], None).2;
    world
        .plane
        .restart_api_server(|| drop(until("the warning", read, |body| body.contains("This may be out of date"))));
    source.set(json!({"suspend": true}));
    until("the change", read, |body| body.contains("Suspended") && !body.contains("This may be out of date"));
}
