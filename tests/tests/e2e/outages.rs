//! Lines that fail, repositories that are too large, and the cache on disk.

use std::path::PathBuf;

use mooring_tests::{Line, Relay, Source, World, until};
use serde_json::json;

use crate::manifests::*;

/// Commits a file that does not compress.
fn push_noise(source: &Source, bytes: usize) -> String {
    source
        .repository
        .write("noise", std::iter::repeat_with(|| fastrand::u8(..)).take(bytes).collect::<Vec<_>>())
        .commit()
}

/// The files in the `objects/pack` of every clone.
fn packs(world: &World) -> Vec<PathBuf> {
    let within = |folder: PathBuf| folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    within(world.plane.sandbox.path("cache/git")).flat_map(|clone| within(clone.join("objects/pack"))).collect()
}

#[test]
fn a_cut_a_stall_and_an_oversized_commit_each_end_in_a_reason_and_then_mend() {
    let world = World::start("--fetch-timeout 4s --fetch-size 2Mi");
    let source = world.source("line");
    let tls = Relay::tls(&source.repository.address());
    source.put_secret("ca", json!({"ca.crt": tls.ca}));
    let source = source.start(
        &config_maps(1),
        json!({"url": format!("https://{}/deploy/.git", tls.address), "secretRef": {"name": "ca"}}),
    );
    let first = packs(&world);
    for (corrections, (line, words)) in
        (1..).zip([(Line::CutAfter(100_000), "cannot fetch"), (Line::StalledAfter(100_000), "within 4s")])
    {
        tls.set(line);
        let revision = push_noise(&source, 1 << 20);
        assert_mentions(source.reaches("Fetched", "Unreachable").message("Fetched"), &[words]);
        source.edit("configmaps/c0", "kubectl-edit", colour("red"));
        source.corrected(corrections);
        tls.set(Line::Sound);
        source.synced(&revision);
    }
    assert!(first.iter().all(|pack| pack.exists()) && packs(&world).len() == 6, "{:?}", packs(&world));
    push_noise(&source, 3 << 20);
    assert_mentions(source.reaches("Fetched", "RepositoryTooLarge").message("Fetched"), &["--fetch-size"]);
    let before = source.repository.requests().len();
    source.polls(2);
    assert!(source.repository.requests()[before..].iter().all(|request| request.starts_with("GET")));
    source.synced(&push_noise(&source, 10));
}

#[test]
fn a_damaged_clone_is_rebuilt_and_the_cache_stays_small() {
    let world = World::start("--cache-size 3Mi");
    let source = world.source("cache").start(&config_maps(2), json!({"interval": "1h"}));
    let damages: [fn(&mut Vec<u8>); 3] = [
        Vec::clear,
        |bytes| bytes.truncate(bytes.len() / 2),
        |bytes| bytes.iter_mut().rev().skip(24).take(40).for_each(|byte| *byte = 0),
    ];
    for (round, damage) in damages.into_iter().enumerate() {
        for pack in packs(&world).into_iter().filter(|file| file.extension().unwrap() == "pack") {
            let mut bytes = std::fs::read(&pack).unwrap();
            damage(&mut bytes);
            std::fs::remove_file(&pack).and_then(|()| std::fs::write(pack, bytes)).unwrap();
        }
        let revision = source.repository.write("more.yaml", config_map("more", &format!("v{round}"))).commit();
        source.sync();
        assert_eq!(source.synced(&revision).0["objects"], 3);
    }
    assert!(!source.events().iter().any(|event| event.starts_with("Pruned")));

    for _ in 0..52 {
        let revision = push_noise(&source, 10);
        assert_eq!(source.sync().0["syncedRevision"], revision);
    }
    assert!(packs(&world).len() < 20, "{:?}", packs(&world));

    let gone = world.source("gone").start(&config_maps(1), json!({}));
    gone.synced(&push_noise(&gone, 2 << 20));
    gone.delete();
    push_noise(&source, 2 << 20);
    source.sync();
    let size = || packs(&world).iter().map(|pack| pack.metadata().map_or(0, |found| found.len())).sum::<u64>();
    until("the unused clone to go", size, |size| (2 << 20..3 << 20).contains(size));
    assert!(!world.operator.log().contains("--cache-size"));
}
