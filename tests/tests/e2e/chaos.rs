//! Commits and manual edits during one fault after another. `FAULTS` and `SEED` choose the run.

use std::collections::BTreeMap;

use fastrand::Rng;
use mooring_tests::{Source, World, eventually, until};
use serde_json::{Value, json};

use crate::manifests::*;

const GROUP: &str = "chaos.example";
const KEY: &str = "/api/v1/namespaces/mooring-system/secrets/mooring-key";

#[derive(Clone, Copy, Debug)]
enum Fault {
    Kill,
    Restart,
    Compaction,
    Throttle,
    DeadWebhook,
    DeadApi,
    CrdDeleted,
    CrdMoved,
    NoPermissions,
    CacheWiped,
    CacheUnusable,
    KeyDeleted,
    KeyLost,
}

use Fault::*;

const ALL: [Fault; 13] = [
    Kill,
    Restart,
    Compaction,
    Throttle,
    DeadWebhook,
    DeadApi,
    CrdDeleted,
    CrdMoved,
    NoPermissions,
    CacheWiped,
    CacheUnusable,
    KeyDeleted,
    KeyLost,
];

struct Chaos<'a> {
    source: Source<'a>,
    rng: Rng,
    /// What Git says: each ConfigMap's colour, and the Kite's version and size.
    colours: BTreeMap<String, String>,
    version: &'static str,
    size: u32,
    /// The ConfigMaps that neither Git nor a person has deleted since the last check.
    kept: BTreeMap<String, Value>,
}

impl Chaos<'_> {
    fn commit(&mut self) {
        for _ in 0..3 {
            let name = format!("c{}", self.rng.u8(..10));
            if self.rng.u8(..3) == 0 {
                self.colours.remove(&name);
                self.kept.remove(&name);
            } else {
                self.colours.insert(name, format!("shade-{}", self.rng.u8(..)));
            }
        }
        self.size += 1;
        let kite = kite(GROUP, json!({"size": self.size})).replace("/v1", &format!("/{}", self.version));
        let maps: String = self.colours.iter().map(|(name, colour)| config_map(name, colour)).collect();
        self.source.push(&(kites_at(GROUP, self.version) + &kite + &maps));
    }

    /// A fault may well keep the person out too.
    fn meddle(&mut self) {
        let (api, name) = (&self.source.world.plane.api, format!("c{}", self.rng.u8(..10)));
        let path = self.source.path_of(&format!("configmaps/{name}"));
        let _ = match self.rng.u8(..4) {
            0 => api.send("DELETE", &path, "application/json", &Value::Null).inspect(|_| drop(self.kept.remove(&name))),
            1 => api.merge(&path, "kubectl-edit", &json!({"data": {"extra": "1"}})),
            _ => api.merge(&path, "kubectl-edit", &colour("meddled")),
        };
    }

    /// Gives the operator time for none, some or all of its work.
    fn stir(&mut self) {
        self.commit();
        self.meddle();
        std::thread::sleep(std::time::Duration::from_millis(self.rng.u64(..1500)));
    }

    fn suffer(&mut self, fault: Fault) {
        let World { operator, plane, .. } = self.source.world;
        let cache = plane.sandbox.path("cache");
        let apply = |manifest: String| plane.kubectl_with("apply --server-side --force-conflicts -f -", &manifest);
        match fault {
            Kill => {
                self.stir();
                operator.stop("KILL");
                self.stir();
                operator.start();
            }
            Restart => plane.restart_api_server(|| self.commit()),
            Compaction => {
                operator.signal("STOP");
                self.stir();
                plane.restart_api_server(|| plane.compact());
                operator.signal("CONT");
            }
            Throttle | NoPermissions | DeadWebhook | DeadApi => {
                let switch = |on: bool| match fault {
                    Throttle => plane.throttle(on),
                    NoPermissions => plane.permit(!on),
                    DeadWebhook if on => drop(apply(dead_webhook("chaos"))),
                    DeadWebhook => drop(plane.kubectl("delete validatingwebhookconfiguration chaos")),
                    _ if on => drop(apply(dead_api(GROUP))),
                    _ => drop(plane.kubectl(&format!("delete apiservice v1.{GROUP} --ignore-not-found --wait=false"))),
                };
                switch(true);
                self.stir();
                switch(false);
            }
            CrdDeleted => drop(plane.kubectl(&format!("delete crd kites.{GROUP} --ignore-not-found --wait=false"))),
            CrdMoved => self.version = if self.version == "v1" { "v2" } else { "v1" },
            CacheWiped => operator.wipe_cache(),
            CacheUnusable => {
                eventually("a file in the cache's place", || {
                    operator.wipe_cache();
                    std::fs::write(&cache, "").map_err(|error| error.to_string())
                });
                self.stir();
                std::fs::remove_file(cache).unwrap();
            }
            KeyDeleted => {
                plane.api.delete(KEY);
                until("the key", || plane.api.get(KEY), Value::is_object);
            }
            // What leaves Git while no key proves it to be the source's is left behind on purpose.
            KeyLost => {
                self.check();
                operator.stop("KILL");
                plane.api.delete(KEY);
                operator.start();
                self.source.sync();
                self.check();
            }
        }
        self.stir();
    }

    /// Waits, without a nudge, until the cluster equals Git.
    fn check(&mut self) {
        let (source, revision) = (&self.source, self.source.repository.git("rev-parse HEAD"));
        let (api, kite) =
            (&source.world.plane.api, format!("/apis/{GROUP}/{}/namespaces/chaos/kites/red", self.version));
        let wanted = Value::from_iter(self.colours.iter().map(|(name, colour)| (name, json!({"colour": colour}))));
        source.wait("the cluster to equal Git", |status| {
            let maps = api
                .list(&source.path_of("configmaps"))
                .into_iter()
                .filter(|map| map["metadata"]["name"] != "kube-root-ca.crt");
            let live = Value::from_iter(
                maps.map(|map| (map["metadata"]["name"].as_str().unwrap().to_owned(), map["data"].clone())),
            );
            let is_quiet =
                status.0["syncedRevision"] == revision && status.is("Ready", "True") && status.is("Drifted", "False");
            is_quiet && live == wanted && api.get(&kite)["spec"]["size"] == self.size
        });
        let uids: BTreeMap<_, _> =
            self.colours.keys().map(|name| (name.clone(), source.uid(&format!("configmaps/{name}")))).collect();
        self.kept.iter().for_each(|(name, uid)| assert_eq!(uids[name], *uid, "{name} was made again"));
        self.kept = uids;
    }
}

#[test]
fn after_any_faults_the_cluster_equals_git_and_nothing_is_lost_or_leaked() {
    let setting = |name, default| std::env::var(name).map_or(default, |text: String| text.parse().unwrap());
    let (world, rng) = (World::start(""), Rng::with_seed(setting("SEED", 1) as u64));
    let (colours, kept) = Default::default();
    let mut chaos = Chaos { source: world.source("chaos"), rng, colours, version: "v1", size: 0, kept };
    chaos.commit();
    chaos.source.create(json!({}));
    chaos.check();
    let mut left = setting("FAULTS", ALL.len());
    while left > 0 {
        let mut round = ALL;
        chaos.rng.shuffle(&mut round);
        for fault in round.into_iter().take(left) {
            eprintln!("{fault:?}");
            chaos.suffer(fault);
            left -= 1;
        }
        chaos.check();
    }
    let count = |path: String| std::fs::read_dir(path).unwrap().count();
    let process = format!("/proc/{}", world.operator.id());
    until(
        "handles and threads to be few",
        || [count(format!("{process}/fd")), count(format!("{process}/task"))],
        |counts| counts.iter().all(|count| *count < 64 + 2 * std::thread::available_parallelism().unwrap().get()),
    );
    assert_eq!(count(world.plane.sandbox.path("cache/git").display().to_string()), 1);
    assert!(!world.operator.log().contains("panicked"));
}
