//! Three sources through commits, moves, hooks, pins, approvals, changes of mode and manual edits, during one fault
//! after another. `FAULTS` and `SEED` choose the run.

mod faults;
mod git;

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use mooring_tests::{Audit, Source, Status, World, eventually, until};
use serde_json::{Value, json};

use self::git::{FOLDERS, GROUP, GUARDED, Git, any_name};
use crate::manifests::*;

struct Chaos<'a> {
    world: &'a World,
    sources: [Source<'a>; 3],
    rng: Rng,
    git: Git,
    /// The commits since the last check, and the one that it was at, each with the folder of each ConfigMap.
    commits: Vec<(String, BTreeMap<String, usize>)>,
    /// The UIDs of the ConfigMaps that neither Git nor a person has deleted since the last check.
    kept: BTreeMap<String, Value>,
    /// Those that only Git has, while nobody has approved anything.
    unapproved: BTreeMap<String, Value>,
    /// An approval may stand for a while, and cover what is listed meanwhile.
    has_approved: bool,
    /// For each pinned source, the index of its commit.
    pinned: BTreeMap<usize, usize>,
    audit: Audit,
    hooks_run: BTreeSet<String>,
}

impl Chaos<'_> {
    fn commit(&mut self) {
        for _ in 0..2 {
            let removed = self.git.edit(&mut self.rng).and_then(|name| self.kept.remove_entry(&name));
            self.unapproved.extend(removed.filter(|(name, _)| GUARDED.contains(&name.as_str()) && !self.has_approved));
        }
        self.commits.push((self.git.commit(&self.sources[0].repository), self.git.folders()));
        self.expect_pins_to_prune();
    }

    /// A pinned source prunes what only its later commits have, and no other source declares that.
    fn expect_pins_to_prune(&mut self) {
        for (at, pin) in &self.pinned {
            let (pinned, later) = (&self.commits[*pin].1, &self.commits[*pin..]);
            let has_it = |folders: &BTreeMap<String, usize>, name: &String| folders.get(name) == Some(at);
            self.kept.retain(|name, _| has_it(pinned, name) || !later.iter().any(|(_, it)| has_it(it, name)));
        }
    }

    fn status(&self, source: &Source) -> Status {
        Status(self.world.plane.api.get(&source.path())["status"].take())
    }

    /// A fault may well keep the person out too.
    fn meddle(&mut self) {
        let (api, name) = (&self.world.plane.api, any_name(&mut self.rng));
        let path = self.sources[0].path_of(&format!("configmaps/{name}"));
        let _ = match self.rng.u8(..6) {
            0 => api.send("DELETE", &path, "application/json", &Value::Null).inspect(|_| {
                self.kept.remove(&name);
                self.unapproved.remove(&name);
            }),
            1 | 2 => api.merge(&path, "kubectl-edit", &json!({"data": {"extra": "1"}})),
            _ => api.merge(&path, "kubectl-edit", &colour("meddled")),
        };
    }

    /// Changes a source's mode, pins it or lets it go, or approves what waits.
    fn steer(&mut self) {
        let at = self.rng.usize(..FOLDERS.len());
        let source = &self.sources[at];
        match self.rng.u8(..12) {
            0 | 1 => _ = source.set(json!({"mode": self.rng.choice(["Enforce", "Enforce", "Apply", "Observe"])})),
            2 => _ = source.set(json!({"approval": self.rng.choice(["Automatic", "Manual"])})),
            3 => {
                let pin = self.rng.usize(..self.commits.len());
                source.annotate("pinned", &self.commits[pin].0);
                self.pinned.insert(at, pin);
                self.expect_pins_to_prune();
            }
            4..=6 => _ = self.unpin(at),
            7..=9 => self.approve(at),
            _ => {}
        }
    }

    /// Lets a source go once it has fetched a hook that it has never run. Returns true if it is not pinned then.
    fn unpin(&mut self, at: usize) -> bool {
        if !self.pinned.contains_key(&at) {
            return true;
        }
        let source = &self.sources[at];
        let Some(fetched) = self.status(source).0["fetchedRevision"].as_str().map(str::to_owned) else { return false };
        let file = source.repository.git(&format!("show {fetched}:{}/app.yaml", FOLDERS[at]));
        let hook = self.git.hook_name(at);
        let has_hook = file.split(|c: char| !c.is_alphanumeric() && c != '-').any(|word| word == hook);
        self.count_hooks();
        if has_hook && !self.hooks_run.contains(&hook) {
            self.sources[at].unannotate("pinned");
            self.pinned.remove(&at);
        }
        !self.pinned.contains_key(&at)
    }

    fn approve(&mut self, at: usize) {
        let status = self.status(&self.sources[at]).0;
        let deletions = status["pendingDeletionCount"].as_u64().and(status["syncedRevision"].as_str());
        let commit = status["plan"]["revision"].as_str();
        let waiting = if self.rng.bool() { commit.or(deletions) } else { deletions.or(commit) };
        let Some(revision) = waiting else { return };
        let unapproved = std::mem::take(&mut self.unapproved);
        self.assert_same(&unapproved, "was deleted without approval");
        self.has_approved = true;
        self.sources[at].annotate("approved", revision);
    }

    /// Gives the operator time for none, some or all of its work.
    fn stir(&mut self) {
        self.commit();
        self.meddle();
        self.steer();
        std::thread::sleep(std::time::Duration::from_millis(self.rng.u64(..900)));
    }

    fn assert_same(&self, uids: &BTreeMap<String, Value>, otherwise: &str) {
        for (name, uid) in uids {
            assert_eq!(self.sources[0].uid(&format!("configmaps/{name}")), *uid, "{name} {otherwise}");
        }
    }

    fn count_hooks(&mut self) {
        for request in self.audit.take().into_iter().filter(|request| request.is_write() && request.code == 201) {
            let name = request.uri.split('?').next().unwrap().rsplit('/').next().unwrap();
            assert!(!name.starts_with("hook-") || self.hooks_run.insert(name.to_owned()), "{name} has run twice");
        }
    }

    /// How the cluster differs from Git, if it does.
    fn difference(&self) -> Result<(), String> {
        let api = &self.world.plane.api;
        let objects = ["configmaps", "jobs"].map(|kind| api.list(&self.sources[0].path_of(kind))).concat();
        let mut live: BTreeMap<_, _> = objects
            .iter()
            .map(|it| (it["metadata"]["name"].as_str().unwrap().to_owned(), it["data"].clone()))
            .collect();
        live.remove("kube-root-ca.crt");
        let mut wanted: BTreeMap<_, _> =
            self.git.maps.iter().map(|(name, (_, colour))| (name.clone(), json!({"colour": colour}))).collect();
        for at in 0..FOLDERS.len() {
            wanted.insert(format!("anchor-{at}"), json!({"colour": "blue"}));
            live.remove(&self.git.hook_name(at));
        }
        let kite = api.get(&format!("/apis/{GROUP}/{}/namespaces/chaos/kites/red", self.git.kite_version));
        if live == wanted && kite["spec"]["size"] == self.git.versions[0] {
            return Ok(());
        }
        Err(format!("wanted {wanted:?}\nfound {live:?} and {}", kite["spec"]))
    }

    /// Lets every source follow Git, approves what waits, and waits until the cluster equals Git.
    fn check(&mut self) {
        self.pinned.keys().for_each(|at| self.git.versions[*at] += 1);
        let head = self.git.commit(&self.sources[0].repository);
        self.sources.iter().for_each(|source| _ = source.set(json!({"mode": "Enforce"})));
        eventually("the cluster to equal Git", || {
            let mut unsettled = String::new();
            for (at, name) in FOLDERS.iter().enumerate() {
                let is_free = self.unpin(at);
                self.approve(at);
                let object = self.world.plane.api.get(&self.sources[at].path());
                let status = Status(object["status"].clone());
                let is_current = status.0["syncedRevision"] == head
                    && status.0["observedGeneration"] == object["metadata"]["generation"];
                if !(is_free && is_current && status.is("Ready", "True") && status.is("Drifted", "False")) {
                    unsettled += &format!("{name}: {status:?}\n");
                }
            }
            if unsettled.is_empty() { self.difference() } else { Err(unsettled) }
        });
        self.assert_same(&self.kept, "was made again");
        self.count_hooks();
        self.sources.iter().for_each(|source| _ = source.unannotate("approved"));
        let uid = |name: &String| (name.clone(), self.sources[0].uid(&format!("configmaps/{name}")));
        self.kept = self.git.maps.keys().map(uid).collect();
        self.unapproved.clear();
        self.has_approved = false;
        self.commits = vec![(head, self.git.folders())];
    }
}

#[test]
fn after_any_faults_the_cluster_equals_git_nothing_is_lost_and_no_hook_runs_twice() {
    let setting = |name, default| std::env::var(name).map_or(default, |text: String| text.parse().unwrap());
    let world = &World::start("");
    let first = world.source(FOLDERS[0]);
    let [second, third] = [1, 2].map(|at| world.sibling(FOLDERS[at], &first));
    let mut chaos = Chaos {
        world,
        sources: [first, second, third],
        rng: Rng::with_seed(setting("SEED", 1) as u64),
        git: Git::new(),
        commits: Vec::new(),
        kept: BTreeMap::new(),
        unapproved: BTreeMap::new(),
        has_approved: false,
        pinned: BTreeMap::new(),
        audit: world.plane.audit(),
        hooks_run: BTreeSet::new(),
    };
    (0..8).for_each(|_| chaos.commit());
    for source in &chaos.sources {
        source.create(json!({"path": source.name, "defaultNamespace": "chaos"}));
    }
    chaos.check();
    let mut left = setting("FAULTS", faults::ALL.len());
    while left > 0 {
        let mut round = faults::ALL.to_vec();
        if left > 100 {
            round.extend(faults::QUICK.repeat(4));
        }
        chaos.rng.shuffle(&mut round);
        for fault in round.into_iter().take(left) {
            eprintln!("{left} to go: {fault:?}");
            chaos.suffer(fault);
            chaos.assert_same(&chaos.kept, "was deleted");
            left -= 1;
        }
        chaos.check();
    }
    assert!(chaos.hooks_run.len() > FOLDERS.len());
    eprintln!("{} hooks have run", chaos.hooks_run.len());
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
