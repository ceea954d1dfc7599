//! Git servers and proxies as companies have them.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use mooring_tests::{Ran, Relay, Repository, Sandbox, World, free_port, tools};
use serde_json::json;

use crate::manifests::*;

#[test]
fn a_server_like_gerrit_gives_new_commits_and_old_ones() {
    let source = World::shared().source("gerrit");
    let first = source.push(&config_map("a", "first"));
    // The clone is shallow at first, as it also is once it has been compacted.
    let source = source.start(&config_map("a", "second"), json!({}));
    source.repository.answer_like_jgit();
    source.synced(&source.push(&config_map("a", "third")));
    source.set(json!({"ref": {"commit": &first[..10]}})).synced(&first);
    assert_eq!(colour_of(&source, "a"), "first");
    source.set(json!({"ref": null})).synced(&source.push(&config_map("a", "fourth")));
}

#[test]
fn a_branch_whose_name_is_not_utf8_stops_nothing_even_as_the_default() {
    let source = World::shared().source("latin-1");
    let first = source.push(&config_map("a", "first"));
    tools::output(source.repository.command().args(["checkout", "-b"]).arg(OsStr::from_bytes(b"caf\xe9")), "");
    source.repository.write("app.yaml", config_map("a", "second")).git("commit --quiet --all --message=Second");
    source.create(json!({"ref": {"branch": "main"}})).synced(&first);
    source.set(json!({"ref": null})).synced(&source.repository.git("rev-parse HEAD"));
}

#[test]
fn a_poll_does_not_download_the_refs_of_pull_requests_and_one_of_them_can_be_followed() {
    let source = World::shared().source("pull-requests");
    source.repository.require_login("deploy", "a-long-password");
    let proposed = source.push(&config_map("a", "proposed"));
    let refs = String::from_iter((1..=5000).map(|number| format!("{proposed} refs/pull/{number}/head\n")));
    source.repository.write(".git/packed-refs", &refs);
    source.put_secret("pull-requests", json!({"username": "deploy", "password": "a-long-password"}));
    let source = source.start(&config_map("a", "merged"), json!({"secretRef": {"name": "pull-requests"}}));

    source.polls(1);
    let before = source.repository.bytes_sent();
    source.sync();
    source.sync();
    let sent = source.repository.bytes_sent() - before;
    assert!((1..refs.len() / 10).contains(&sent), "{sent} bytes");

    let tagged = source.push(&config_map("a", "tagged"));
    source.synced(&tagged);
    source.set(json!({"ref": {"name": "refs/pull/7/head"}})).synced(&proposed);
    source.repository.git("tag --annotate v1 --message=One");
    source.set(json!({"ref": {"name": null, "tag": "v1"}})).synced(&tagged);
    source.repository.require("another login");
    fetch_fails(&source, "AuthenticationFailed", "refused the credentials");
}

#[test]
fn sources_that_follow_one_pull_request_share_their_polls() {
    let world = World::shared();
    let first = world.source("one-pull-0");
    let revision = first.push(&config_map("a", "proposed"));
    first.repository.git("update-ref refs/pull/7/head HEAD");
    let mut sources = Vec::from_iter((1..6).map(|index| world.sibling(&format!("one-pull-{index}"), &first)));
    sources.push(first);
    let spec = json!({"ref": {"name": "refs/pull/7/head"}, "interval": "2s"});
    sources.iter().for_each(|source| _ = source.create(spec.clone()));
    sources.iter().for_each(|source| drop(source.synced(&revision)));

    let polls = || {
        sources.iter().map(|source| source.metric("mooring_fetch_duration_seconds_count", &[]).unwrap()).sum::<f64>()
    };
    let before = polls();
    // Four rounds of two listings: one of the branches and tags, and one of the pull request's ref.
    sources[0].polls(8);
    assert!(polls() - before >= 12.0, "{}", polls() - before);

    let revision = sources[0].push(&config_map("a", "amended"));
    sources[0].repository.git("update-ref refs/pull/7/head HEAD");
    sources.iter().for_each(|source| drop(source.synced(&revision)));
}

/// A folder whose kustomization has a base and a file from `origin`, which leads to the repository.
fn overlay(repository: &Repository, origin: &str) -> Sandbox {
    repository.write("base/kustomization.yaml", "resources: [a.yaml]").write("base/a.yaml", config_map("a", "blue"));
    repository.write("b.yaml", config_map("b", "blue")).commit();
    let resources = [format!("{origin}/deploy/.git//base?ref=main"), format!("{origin}/files/deploy/b.yaml")];
    let sandbox = Sandbox::default();
    sandbox.write("overlay/kustomization.yaml", json!({"resources": resources}).to_string());
    sandbox
}

#[test]
fn git_and_downloads_go_by_https_proxy_and_no_proxy_as_git_does() {
    let repository = Repository::default();
    let tls = Relay::tls(&repository.address());
    let proxy = Relay::proxy(&tls.address, "me", "word");
    let render = |server: &str, proxy: &str, no_proxy: &str| {
        let sandbox = overlay(&repository, &format!("https://{server}"));
        let mut command = tools::mooring();
        command.env("SSL_CERT_FILE", sandbox.write("ca.pem", &tls.ca)).env_remove("no_proxy").env_remove("https_proxy");
        Ran::of(command.env("HTTPS_PROXY", proxy).env("NO_PROXY", no_proxy).arg("render").arg(sandbox.path("overlay")))
    };
    let closed = format!("127.0.0.1:{}", free_port());
    assert_mentions(
        &render(&closed, &format!("me:word@{}", proxy.address), "10.0.0.0/8").exits(0),
        &["name: a", "name: b"],
    );
    render(&tls.address, &closed, "corp.example, 127.0.0.0/8").exits(0);
    render(&tls.address, &closed, "corp.example").exits(1);
    let sandbox = overlay(&repository, &format!("http://{closed}"));
    let mut plain = tools::mooring();
    plain.env("NO_PROXY", "").env_remove("no_proxy");
    let unreachable = Ran::of(plain.env("http_proxy", &closed).arg("render").arg(sandbox.path("overlay"))).exits(1);
    assert_mentions(&unreachable, &["only https:// goes through a proxy"]);
    let refused = render(&tls.address, &format!("socks5://{closed}"), "").exits(1);
    assert_eq!(refused.matches("only http:// and https:// proxies").count(), 2, "{refused}");
}

#[test]
fn a_remote_file_is_fetched_with_the_sources_ca_and_proxy() {
    let source = World::shared().source("remote-file-proxied");
    let tls = Relay::tls(&source.repository.address());
    let proxy = Relay::proxy(&tls.address, "me", "proxy-word");
    // Nothing listens at this port, so only the tunnel leads to the repository.
    let origin = format!("https://127.0.0.1:{}", free_port());
    source
        .repository
        .write("top/kustomization.yaml", json!({"resources": [format!("{origin}/files/deploy/app.yaml")]}).to_string());
    source.put_secret(
        &source.name,
        json!({"ca.crt": tls.ca, "proxy": format!("http://me:proxy-word@{}", proxy.address)}),
    );
    let fields = json!({"url": format!("{origin}/deploy/.git"), "path": "top", "secretRef": {"name": source.name}});
    assert!(source.start(&config_maps(1), fields).has("configmaps/c0"));
}

#[test]
fn a_damaged_clone_is_rebuilt_from_a_server_whose_ca_is_in_the_systems_bundle() {
    let repository = Repository::default();
    let tls = Relay::tls(&repository.address());
    let sandbox = overlay(&repository, &format!("https://{}", tls.address));
    let render = || {
        let mut command = tools::mooring();
        command.env("SSL_CERT_FILE", sandbox.write("ca.pem", &tls.ca)).env("MOORING_CACHE_DIR", sandbox.path("cache"));
        Ran::of(command.arg("render").arg(sandbox.path("overlay"))).exits(0)
    };
    render();
    let clone = sandbox.path("cache/git").read_dir().unwrap().next().unwrap().unwrap().path();
    std::fs::write(clone.join("config"), "[core").unwrap();
    assert_mentions(&render(), &["name: a"]);
}
