//! Many sources on one repository, and submodules.

use mooring_tests::{Repository, World};
use serde_json::json;

use crate::manifests::*;

#[test]
fn sources_share_polls_and_fetches_and_a_commit_renders_only_what_it_touches() {
    let world = World::shared();
    let first = world.source("mono-0");
    let repository = first.repository.clone();
    let mut sources: Vec<_> = (1..6).map(|index| world.sibling(&format!("mono-{index}"), &first)).collect();
    sources.insert(0, first);
    sources.iter().for_each(|source| _ = repository.write(&format!("{}/a.yaml", source.name), config_map("a", "blue")));
    repository.write("mono-5/kustomization.yaml", "resources: [../mono-0/a.yaml]");
    let revision = repository.commit();
    sources.iter().for_each(|source| _ = source.create(json!({"path": source.name, "interval": "2s"})));
    sources.iter().for_each(|source| drop(source.synced(&revision)));
    sources[0].polls(2);

    // A source's fetch counter goes up with each of its polls, shared or not.
    let polls = || {
        sources.iter().map(|source| source.metric("mooring_fetch_duration_seconds_count", &[]).unwrap()).sum::<f64>()
    };
    let before = polls();
    sources[0].polls(3);
    assert!(polls() - before >= 11.0, "{}", polls() - before);

    let renders = || {
        world.operator.log().lines().filter(|line| line.contains("\"rendering\"") && line.contains("\"mono-")).count()
    };
    for (folder, touched) in [("mono-1", 1), ("mono-0", 2), ("docs", 0)] {
        let (before, asked) = (renders(), repository.requests().len());
        let requests = world.requests_during(|| {
            let revision = repository.write(&format!("{folder}/a.yaml"), config_map("a", "green")).commit();
            sources.iter().for_each(|source| drop(source.synced(&revision)));
        });
        let writes = requests.iter().filter(|request| request.is_write() && request.uri.contains("/mono-")).count();
        let fetches = repository.requests()[asked..].iter().filter(|request| request.starts_with("POST")).count();
        assert_eq!((renders() - before, writes), (touched, touched));
        assert!(
            (1..=2).contains(&fetches),
            "one fetch takes a request for its depth and one for its pack, not {fetches}"
        );
    }
    sources[0].synced(&repository.write("mono-2/kustomization.yaml", "{namePrefix: x-, resources: [a.yaml]}").commit());
    sources[2].wait("the new renderer", |status| status.0["renderer"] == "Kustomize");
}

#[test]
fn submodules_are_fetched_on_request_and_only_where_they_are_read() {
    let (source, outer, inner) = (World::shared().source("submodules"), Repository::default(), Repository::default());
    let link = |parent: &Repository, place: &str, url: &str, commit: &str| {
        for setting in [format!("path {place}"), format!("url {url}")] {
            parent.git(&format!("config --file .gitmodules submodule.{place}.{setting}"));
        }
        parent.git(&format!("update-index --add --cacheinfo 160000,{commit},{place}"));
        parent.git("add .gitmodules");
        parent.git("commit --message=Link");
        parent.git("rev-parse HEAD")
    };
    let pinned = inner.write("a.yaml", config_map("a", "pinned")).commit();
    inner.write("a.yaml", config_map("a", "unpinned")).commit();
    outer.write("b.yaml", config_map("b", "blue")).commit();
    source.repository.write("app/c.yaml", config_map("c", "blue")).commit();
    link(&source.repository, "unread", &format!("http://{}/absent", inner.address()), &pinned);
    let revision = link(&source.repository, "app/outer", &outer.url(), &link(&outer, "inner", &inner.url(), &pinned));
    assert_mentions(
        &source.create(json!({"path": "app"})).synced(&revision).0["notes"].to_string(),
        &["app/outer", "spec.submodules"],
    );
    assert_eq!(source.set(json!({"submodules": true})).synced(&revision).0["objects"], 3);
    assert_eq!(source.get("configmaps/a")["data"]["colour"], "pinned");

    inner.set_down(true);
    let later = inner.write("a.yaml", config_map("a", "later")).commit();
    let revision = link(&source.repository, "app/outer", &outer.url(), &link(&outer, "inner", &inner.url(), &later));
    source.stops_at(&revision, "Unreachable");
    assert!(source.has("configmaps/a"));
    inner.set_down(false);
    source.synced(&revision);
    assert_eq!(source.get("configmaps/a")["data"]["colour"], "later");
    assert!(!inner.requests().iter().any(|request| request.contains("absent")));
    source.stops_at(&link(&source.repository, "app/local", &inner.folder().to_string_lossy(), &later), "InvalidSpec");
}
