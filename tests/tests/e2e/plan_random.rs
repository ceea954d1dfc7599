//! Random commits: what `plan --source`, `plan --base` and `status.plan` say of each is what the operator then does.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use mooring_tests::{Ran, Request, Source, Status, World, until};
use serde_json::{Value, json};

use crate::manifests::{claim, config_map, deployment, document, git_source};

const ROUNDS: usize = 12;
const OBJECTS: [(&str, &str); 8] = [
    ("configmaps", "plain"),
    ("configmaps", "frozen"),
    ("configmaps", "guarded"),
    ("configmaps", "found"),
    ("secrets", "secret"),
    ("services", "front"),
    ("deployments", "web"),
    ("persistentvolumeclaims", "disk"),
];
/// Up to this many more ConfigMaps come and go together, which is enough for a mass deletion.
const BULK: usize = 14;
/// The hook is the only ServiceAccount, so that its runs can be told from other writes.
const HOOK: &str = "migrate";
/// Each guard's name in status, and its words in a plan.
const GUARDS: [(&str, &str); 4] = [
    ("DataLoss", "data goes with it"),
    ("Confirm", "marked to confirm"),
    ("MassDeletion", "more than half"),
    ("Move", "may have moved"),
];

/// Manifests by the name of their object.
type Files = BTreeMap<String, String>;
/// What happens to each object, by name, such as `Create` or `Hold MassDeletion`.
type Actions = BTreeMap<String, String>;

/// The resource and name of every object that a commit may have, other than the hook.
fn objects() -> impl Iterator<Item = (&'static str, String)> {
    let bulk = (0..BULK).map(|index| ("configmaps", format!("c{index}")));
    OBJECTS.into_iter().map(|(resource, name)| (resource, name.to_owned())).chain(bulk)
}

fn manifest(name: &str, rng: &mut Rng) -> String {
    let mut some = |names: &[&'static str]| {
        Vec::from_iter(
            names.iter().map(|name| (*name, rng.u8(..4).to_string())).filter(|(_, value)| value.as_str() < "2"),
        )
    };
    let (data, extra) = (Value::from_iter(some(&["a", "b"])), some(&["c", "d"]));
    let object = |kind: &str, annotations: Value, fields: Value| {
        let mut object =
            json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name, "annotations": annotations}});
        object.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        document(object)
    };
    match name {
        "plain" if rng.u8(..4) == 0 => object("ConfigMap", json!({}), json!({"date": data})),
        "frozen" => {
            object("ConfigMap", json!({"mooring.dev/replace": "enabled"}), json!({"data": data, "immutable": true}))
        }
        "guarded" => object(
            "ConfigMap",
            json!({"mooring.dev/prune": rng.choice(["confirm", "disabled"])}),
            json!({"data": data}),
        ),
        HOOK => object(
            "ServiceAccount",
            json!({"argocd.argoproj.io/hook": "PreSync", "argocd.argoproj.io/hook-delete-policy": "HookSucceeded"}),
            json!({}),
        ),
        "secret" => object("Secret", json!({}), json!({"stringData": {"pin": format!("hunter-{}", rng.u8(..3))}})),
        "front" => {
            let ports = extra.iter().zip(80..).map(|((name, _), port)| json!({"name": name, "port": port}));
            object("Service", json!({}), json!({"spec": {"clusterIP": "None", "ports": Value::from_iter(ports)}}))
        }
        "web" => {
            let env = Value::from_iter(extra.iter().map(|(name, value)| json!({"name": name, "value": value})));
            let more =
                if rng.bool() { json!({"replicas": 0}) } else { json!({"replicas": 0, "revisionHistoryLimit": 10}) };
            deployment("shop:1", more).replace(r#""name":"app""#, &format!(r#""name":"app","env":{env}"#))
        }
        // A claim that waits for its first Pod is healthy.
        "disk" => claim(name).replace("accessModes", r#"storageClassName":"planned","accessModes"#),
        _ => object("ConfigMap", json!({}), json!({"data": data})),
    }
}

fn content(object: &Value) -> Value {
    let hidden = (object["kind"] == "Secret").then(|| json!({"pin": "***"}));
    json!([object["spec"], hidden.unwrap_or(object["data"].clone()), object["metadata"]["labels"]])
}

fn is_rejected(manifest: &str) -> bool {
    manifest.contains(r#""date""#)
}

fn mutate(files: &mut Files, rng: &mut Rng) {
    files.retain(|_, manifest| !is_rejected(manifest));
    for name in OBJECTS.into_iter().map(|(_, name)| name).chain([HOOK]) {
        match rng.u8(..8) {
            0..3 => files.insert(name.to_owned(), manifest(name, rng)),
            3 => files.remove(name),
            _ => None,
        };
    }
    if rng.bool() {
        let count = [0, 2, 12, BULK][rng.usize(..4)];
        for index in 0..BULK {
            let name = format!("c{index}");
            if index < count {
                files.insert(name.clone(), config_map(&name, "red"));
            } else {
                files.remove(&name);
            }
        }
    }
}

/// The actions that a plan's JSON has for the source.
fn actions_in(plan: &Value, source: &Source) -> Actions {
    let action = |step: &Value| match step["action"].as_str().unwrap() {
        "Hold" => {
            let (guard, _) = GUARDS.iter().find(|(_, words)| step["note"].as_str().unwrap().contains(words)).unwrap();
            format!("Hold {guard}")
        }
        other => other.to_owned(),
    };
    let name = format!("{}/{}", World::NAMESPACE, source.name);
    let steps = plan["changes"].as_array().unwrap().iter().filter(|step| step["source"] == name);
    steps.map(|step| (step["name"].as_str().unwrap().to_owned(), action(step))).collect()
}

/// The same actions, each renamed or left out.
fn reduce(actions: &Actions, rename: impl Fn(&str, &str) -> Option<String>) -> Actions {
    actions.iter().filter_map(|(name, action)| Some((name.clone(), rename(name, action)?))).collect()
}

/// A source under manual approval, and a sibling on the same repository whose files are sometimes broken.
struct Scenario {
    source: Source<'static>,
    sibling: Source<'static>,
    /// The commit that was applied last, and its manifests.
    applied: (String, Files),
}

/// The cluster before a commit.
struct Before {
    uids: BTreeMap<String, Value>,
    writes: usize,
    has_waiting_deletions: bool,
}

impl Scenario {
    fn start(seed: u64) -> Self {
        let source = World::shared().source(&format!("foreseen-{seed}"));
        let sibling = World::shared().sibling(&format!("foreseen-{seed}-sibling"), &source);
        let spec = |source: &Source| json!({"path": source.name, "mode": "Apply", "interval": "1h", "timeout": "1s", "allowEmpty": true});
        // Only `plan --base` reads these. It finds both sources through them.
        let declared = [&source, &sibling].map(|it| git_source(it, &it.name, spec(it))).concat();
        source
            .repository
            .write("root/sources.yaml", declared)
            .git(&format!("remote add self {}", source.repository.url()));
        for it in [&source, &sibling] {
            source.repository.write(&format!("{}/app.yaml", it.name), "");
        }
        let revision = source.repository.commit();
        for it in [&source, &sibling] {
            it.create(spec(it)).synced(&revision);
        }
        source.set(json!({"approval": "Manual"})).sync();
        source.kubectl("create configmap found --from-literal=a=1 --from-literal=by=hand");
        Self { source, sibling, applied: (revision, Files::new()) }
    }

    fn uids(&self) -> BTreeMap<String, Value> {
        let resources = BTreeSet::from(OBJECTS.map(|(resource, _)| resource));
        let live = resources.into_iter().flat_map(|it| self.source.world.plane.api.list(&self.source.path_of(it)));
        live.map(|it| (it["metadata"]["name"].as_str().unwrap().to_owned(), it["metadata"]["uid"].clone())).collect()
    }

    fn status(&self) -> Status {
        self.source.wait("a status", |_| true)
    }

    /// Plans as the operator's user, whose requests are on record.
    fn plan(&self, format: &str) -> Ran {
        let mut command = self.source.command(&format!("plan --source @ -o {format}"));
        command.env("KUBECONFIG", self.source.world.plane.sandbox.path("operator.kubeconfig"));
        let mut ran = None;
        let requests = self.source.requests_during(|| ran = Some(Ran::of(&mut command)));
        assert!(!requests.iter().any(Request::changes_something), "{requests:?}");
        let ran = ran.unwrap();
        assert!(!ran.out.contains("hunter"), "{}", ran.out);
        ran
    }

    /// Commits the working tree and approves it. Returns the commit and its `status.plan`, which is null if the commit
    /// changes nothing and so needs no approval.
    fn push(&self) -> (String, Value) {
        let revision = self.source.repository.commit();
        self.sibling.sync();
        self.source.sync();
        let is_planned = |status: &Status| status.0["plan"]["revision"] == revision;
        let mut status = self.source.wait("a plan", |it| is_planned(it) || it.0["syncedRevision"] == revision);
        if is_planned(&status) {
            self.source.annotate("approved", &revision);
        }
        (revision, status.0["plan"].take())
    }

    fn what_happened(&self, before: &Before, status: &Status) -> Actions {
        let uids = self.uids();
        let writes = self.source.writes().split_off(before.writes);
        let waiting = status.0["pendingDeletions"].as_array().cloned().unwrap_or_default();
        let mut actions = Actions::new();
        for (resource, name) in objects() {
            let action = match (before.uids.get(&name), uids.get(&name)) {
                _ if let Some(deletion) = waiting.iter().find(|deletion| deletion["name"] == name) => {
                    &format!("Hold {}", deletion["reason"].as_str().unwrap())
                }
                (None, None) => continue,
                (None, Some(_)) => "Create",
                (Some(_), None) => "Delete",
                (old, new) if old != new => "Replace",
                _ if writes.contains(&format!("patch {resource}/{name}")) => "Change",
                _ if status.0["notes"].to_string().contains(&format!("/{name} is no longer")) => "Keep",
                _ => continue,
            };
            actions.insert(name, action.to_owned());
        }
        if writes.iter().any(|write| write.contains(" serviceaccounts") && !write.starts_with("delete")) {
            actions.insert(HOOK.to_owned(), "Run".to_owned());
        }
        actions
    }

    /// Plans and pushes one commit, and returns what the operator did.
    fn round(&mut self, files: &Files) -> Actions {
        let source = &self.source;
        source.repository.write(&format!("{}/app.yaml", source.name), files.values().cloned().collect::<String>());
        let before = Before {
            uids: self.uids(),
            writes: source.writes().len(),
            has_waiting_deletions: !self.status().names("/pendingDeletions").is_empty(),
        };
        let against_cluster = self.plan("json");
        let merged = self.plan("yaml").out;
        let against_base = source.mooring(&format!("plan root --base {} -o json", self.applied.0)).json();
        let (revision, summary) = self.push();

        let plan = against_cluster.json();
        if against_cluster.code == 1 {
            let status = source.stops_at(&revision, "Rejected");
            assert!(status.message("Synced").contains(plan["errors"][0].as_str().unwrap()), "{plan:#}\n{status:?}");
            assert_eq!(source.writes().split_off(before.writes), [""; 0]);
            return Actions::new();
        }
        let status = source.wait("the commit", |status| {
            let is_done = status.is("Synced", "True") || status.is("Synced", "DeletionHeld");
            status.0["syncedRevision"] == revision && is_done
        });
        let happened = self.what_happened(&before, &status);
        assert_eq!(actions_in(&plan, source), happened, "plan --source: {plan:#}\n{status:?}");
        assert_eq!(against_cluster.code, if happened.values().all(|action| action == "Keep") { 0 } else { 2 });
        self.check_merged_objects(&merged, &happened);
        self.check_base_plan(&against_base, &happened, &before, files);
        if summary.is_null() {
            assert_eq!(files, &self.applied.1, "the commit was applied without approval");
        } else {
            check_summary(&summary, &happened);
        }
        self.applied = (revision, files.clone());
        happened
    }

    fn check_merged_objects(&self, yaml: &str, happened: &Actions) {
        let file = self.source.world.plane.sandbox.write(&self.source.name, yaml);
        let merged = self.source.mooring(&format!("render {} -o json", file.display())).json();
        for (resource, name) in objects() {
            if happened.get(&name).is_some_and(|action| action == "Create" || action == "Change") {
                let planned = merged["items"].as_array().unwrap().iter().find(|it| it["metadata"]["name"] == name);
                assert_eq!(planned.map(content), Some(content(&self.source.get(&format!("{resource}/{name}")))));
            }
        }
    }

    /// `plan --base` sees only the two commits. It cannot know which fields are immutable, which undeclared objects
    /// exist, or how many deletions already wait and count towards the guards.
    fn check_base_plan(&self, plan: &Value, happened: &Actions, before: &Before, files: &Files) {
        let visible = |name: &str, action: &str| match action {
            _ if !self.applied.1.contains_key(name) && before.uids.contains_key(name) => None,
            "Replace" => Some("Change".to_owned()),
            _ if before.has_waiting_deletions && action.starts_with("Hold") => Some("Delete".to_owned()),
            _ => Some(action.to_owned()),
        };
        let planned = reduce(&actions_in(plan, &self.source), visible);
        assert_eq!(planned, reduce(happened, visible), "plan --base: {plan:#}\n{files:?}");
    }

    fn approve_deletions(&self) {
        let status = self.status();
        let waiting = status.names("/pendingDeletions");
        if !waiting.is_empty() {
            self.source.mooring("approve @").exits(0);
            self.source.synced(&self.applied.0);
            until("the deletions", || self.uids(), |uids| waiting.iter().all(|name| !uids.contains_key(*name)));
        }
    }
}

/// `status.plan` counts an adoption as a creation, and a deletion that will wait as a deletion.
fn check_summary(summary: &Value, happened: &Actions) {
    let coarse = |_: &str, action: &str| match action {
        "Keep" | "Run" => None,
        "Create" | "Change" | "Replace" => Some("Write".to_owned()),
        _ => Some("Delete".to_owned()),
    };
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let objects = summary["objects"].as_array().into_iter().flatten();
    let listed = objects.map(|object| (text(&object["name"]), text(&object["action"]))).collect();
    assert_eq!(reduce(&listed, coarse), reduce(happened, coarse), "status.plan: {summary:#}");
    assert_eq!(summary["hooks"], u32::from(happened.contains_key(HOOK)), "status.plan: {summary:#}");
}

#[test]
fn the_operator_does_what_every_plan_predicts_and_plan_writes_nothing() {
    let class = json!({"metadata": {"name": "planned"}, "provisioner": "none.example", "volumeBindingMode": "WaitForFirstConsumer"});
    World::shared().plane.api.create("/apis/storage.k8s.io/v1/storageclasses", &class);
    let seeds = std::env::var("SEEDS").map_or(2, |count| count.parse().unwrap());
    let mut reached = BTreeSet::new();
    for seed in 0..seeds {
        let mut scenario = Scenario::start(seed);
        let rng = &mut Rng::with_seed(seed);
        let mut files = Files::new();
        let mut may_mend_sibling = true;
        for round in 0..ROUNDS {
            mutate(&mut files, rng);
            let sibling_file = format!("{}/app.yaml", scenario.sibling.name);
            match rng.u8(..3) {
                0 => _ = scenario.source.repository.write(&sibling_file, format!("kind: [{round}")),
                1 if may_mend_sibling => _ = scenario.source.repository.write(&sibling_file, ""),
                _ => {}
            }
            if rng.bool() && scenario.source.has("configmaps/plain") {
                scenario.source.edit(
                    "configmaps/plain",
                    "kubectl-edit",
                    json!({"data": {"a": "edited", "z": "added"}}),
                );
            }
            let happened = scenario.round(&files);
            if !happened.is_empty() && rng.bool() {
                scenario.approve_deletions();
            }
            // Mending it would free the deletions that wait for it at once, before the next commit is approved.
            may_mend_sibling = !scenario.status().0["pendingDeletions"].to_string().contains(r#""Move""#);
            reached.extend(happened.into_values());
        }
    }
    for action in ["Create", "Change", "Replace", "Run", "Delete", "Keep", "Hold MassDeletion", "Hold Move"] {
        assert!(reached.contains(action), "no commit led to {action}, only to {reached:?}");
    }
}
