//! Getting commits from a real Git server.

use mooring_tests::{Repository, World, until};
use serde_json::json;

use crate::manifests::*;

#[test]
fn a_poll_that_finds_nothing_new_only_lists_refs() {
    let source = World::shared().source("quiet-poll").start(&config_maps(1), json!({}));
    let before = source.repository.requests().len();
    source.polls(3);
    let polls = source.repository.requests().split_off(before);
    assert!(polls.iter().all(|request| request.starts_with("GET /deploy/.git/info/refs")), "{polls:?}");
}

#[test]
fn a_branch_is_followed_through_its_absence_and_a_force_push() {
    let source = World::shared().source("branches");
    source.push(&config_map("a", "blue"));
    source.create(json!({"ref": {"branch": "release/1"}}));
    assert_mentions(source.reaches("Fetched", "RefNotFound").message("Fetched"), &["release/1", "main"]);
    source.repository.git("switch --create release/1");
    source.synced(&source.push(&config_map("a", "green")));
    source.repository.git("reset --hard main");
    source.synced(&source.push(&config_map("a", "red")));
    assert_eq!(source.get("configmaps/a")["data"]["colour"], "red");
    source.repository.git("switch main");
    source.repository.git("branch -D release/1");
    assert!(source.reaches("Fetched", "RefNotFound").is("Synced", "True"));
}

#[test]
fn credentials_come_from_the_secret_and_a_change_to_it_counts_at_once() {
    let source = World::shared().tenant("logins").as_admin();
    source.repository.require_login("deploy", "right-password");
    let revision = source.push(&config_maps(1));
    source.create(json!({"interval": "1h"}));
    assert_mentions(source.reaches("Fetched", "AuthenticationFailed").message("Fetched"), &["needs credentials"]);
    source
        .set(json!({"secretRef": {"name": "git"}}))
        .wait("the Secret to be missed", |s| s.message("Fetched").contains("does not exist"));
    source.kubectl("create secret generic git --from-literal=username=deploy --from-literal=password=wrong-password");
    source.wait("the login to fail", |status| status.message("Fetched").contains("refused the credentials"));
    source.edit("secrets/git", "kubectl-edit", json!({"stringData": {"password": "right-password\n"}}));
    source.synced(&revision);
}

#[test]
fn credentials_in_a_url_work_are_never_shown_and_follow_no_redirect_to_another_host() {
    let source = World::shared().source("url-login");
    source.repository.require_login("deploy", "password-in-url");
    let url = source.repository.url().replace("://", "://deploy:password-in-url@");
    let source = source.start(&config_maps(1), json!({"url": url}));
    let other = Repository::default();
    source.repository.redirect_to(&other.url().replace("127.0.0.1", "localhost").replace("/deploy/.git", ""));
    let status = source.reaches("Fetched", "Unreachable");
    assert_eq!(other.requests(), Vec::<String>::new());
    assert!(!format!("{status:?}{:?}{}", source.events(), source.world.operator.log()).contains("password-in-url"));
}

#[test]
fn drift_is_corrected_while_git_is_down() {
    let source = World::shared().source("git-down").start(&config_maps(1), json!({}));
    source.repository.set_down(true);
    let status = source.reaches("Ready", "Unreachable");
    assert!(status.is("Synced", "True") && status.is("Reconciling", "True"), "{status:?}");
    source.edit("configmaps/c0", "kubectl-edit", colour("red"));
    source.corrected(1);
    source.repository.set_down(false);
    source.reaches("Ready", "True");
}

#[test]
fn a_server_that_hangs_holds_up_no_other_source() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let hung = World::shared().source("hung");
    hung.create(json!({"url": format!("http://{}/repository", silent.local_addr().unwrap())}));
    let _connection = silent.accept().unwrap();
    let _other = World::shared().source("beside-hung").start(&config_maps(1), json!({}));
    hung.reaches("Fetched", "Progressing");
}

#[test]
fn a_local_repository_needs_the_flag() {
    let refused = World::shared().source("local");
    refused.create(json!({"url": format!("file://{}", refused.repository.folder().display())}));
    assert_mentions(refused.reaches("Fetched", "InvalidSpec").message("Fetched"), &["--allow-file-urls"]);

    let world = World::start("--allow-file-urls --audit-interval 1s");
    let source = world.source("local");
    let folder = source.repository.folder();
    let source = source.start(&config_maps(1), json!({"url": folder}));
    source.synced(&source.push(&config_maps(2)));
    let audited = |requests: &Vec<mooring_tests::Request>| {
        requests.iter().filter(|r| r.uri.contains("configmaps/c0")).count() > 8
    };
    let requests = until("audits", || world.plane.requests(), audited);
    assert_eq!(requests.iter().filter(|request| request.is_write() && request.uri.contains("configmaps")).count(), 2);
}

#[test]
fn tags_ranges_commits_and_the_default_branch_are_followed_as_they_change() {
    let source = World::shared().source("refs");
    let repository = &source.repository;
    assert_mentions(
        source.create(json!({})).reaches("Fetched", "RefNotFound").message("Fetched"),
        &["the repository is empty"],
    );
    let commits = ["a", "b", "c", "d"].map(|colour| source.push(&config_map("a", colour)));
    source.synced(&commits[3]);
    repository.git(&format!("tag v1.0.0 {}", commits[0]));
    repository.git(&format!("tag --annotate --message=Next v2.0.0-rc.1 {}", commits[2]));
    let follow = |field: &str, value: &str| {
        let mut wanted = json!({"branch": null, "tag": null, "semver": null, "commit": null});
        wanted[field] = value.into();
        source.set(json!({"ref": wanted}))
    };
    follow("semver", ">=1.0.0").synced(&commits[0]);
    follow("semver", ">=1.0.0-0").synced(&commits[2]);
    follow("commit", &commits[1][..8]).synced(&commits[1]);
    follow("commit", &"1".repeat(40)).reaches("Fetched", "RefNotFound");
    follow("semver", "newest").reaches("Synced", "InvalidSpec");
    follow("tag", "v1.0.0").synced(&commits[0]);
    repository.git(&format!("tag --force --annotate --message=Moved v1.0.0 {}", commits[1]));
    source.synced(&commits[1]);
    let both =
        source.world.plane.api.merge(&source.path(), "kubectl-patch", &json!({"spec": {"ref": {"branch": "main"}}}));
    assert_mentions(&both.unwrap_err(), &["set only one of"]);

    source.set(json!({"ref": null})).synced(&commits[3]);
    repository.git(&format!("switch --create trunk {}", commits[0]));
    source.synced(&commits[0]);
    let other = Repository::default();
    let revision = other.write("app.yaml", config_map("a", "moved")).commit();
    source.set(json!({"url": other.url()})).synced(&revision);
    assert_eq!(source.get("configmaps/a")["data"]["colour"], "moved");
    source.set(json!({"url": other.url().replace("deploy", "absent")})).reaches("Fetched", "RepositoryNotFound");
}
