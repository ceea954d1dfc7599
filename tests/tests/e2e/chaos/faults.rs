//! What goes wrong around the operator.

use mooring_tests::{World, eventually, until};
use serde_json::Value;

use super::Chaos;
use super::git::GROUP;
use crate::manifests::*;

const KEY: &str = "/api/v1/namespaces/mooring-system/secrets/mooring-key";

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    Kill,
    Restart,
    Compaction,
    Throttle,
    DeadWebhook,
    DeadApi,
    CrdDeleted,
    CrdMoved,
    NoPermissions,
    GitDown,
    CacheWiped,
    CacheUnusable,
    KeyDeleted,
    KeyLost,
}

use Fault::*;

pub const ALL: [Fault; 14] = [
    Kill,
    Restart,
    Compaction,
    Throttle,
    DeadWebhook,
    DeadApi,
    CrdDeleted,
    CrdMoved,
    NoPermissions,
    GitDown,
    CacheWiped,
    CacheUnusable,
    KeyDeleted,
    KeyLost,
];

/// Those that take little time to recover from. A long run has more of them.
pub const QUICK: [Fault; 9] = [Kill, Kill, Kill, Throttle, DeadWebhook, CrdMoved, GitDown, CacheWiped, CacheUnusable];

impl Chaos<'_> {
    pub fn suffer(&mut self, fault: Fault) {
        let World { operator, plane, .. } = self.world;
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
            CrdMoved => {
                self.git.kite_version = if self.git.kite_version == "v1" { "v2" } else { "v1" };
                self.git.versions[0] += 1;
            }
            GitDown => {
                self.sources[0].repository.set_down(true);
                self.stir();
                self.sources[0].repository.set_down(false);
            }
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
            // What leaves Git while no key proves it to be the source's is left behind on purpose, and so are the
            // objects of hooks, since only a run writes them.
            KeyLost => {
                self.check();
                self.sources[0].kubectl(&format!("delete job/{} --ignore-not-found", self.git.hook_name(1)));
                let hooks = [0, 2].map(|at| self.git.hook_name(at)).join(" ");
                self.sources[0].kubectl(&format!("delete configmap {hooks} --ignore-not-found"));
                operator.stop("KILL");
                plane.api.delete(KEY);
                operator.start();
                self.sources.iter().for_each(|source| drop(source.sync()));
                self.check();
            }
        }
        self.stir();
    }
}
