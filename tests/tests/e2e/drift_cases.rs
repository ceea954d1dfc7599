//! Every file in `data/drift-cases`, whose README has the format.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::Mutex;

use mooring_tests::{Source, World, tools, until};
use serde_json::{Value, json};

use crate::manifests::{assert_mentions, workload};

const AT_ONCE: usize = 4;

#[derive(Clone)]
struct Case {
    name: String,
    fields: Value,
}

impl Case {
    /// kubectl reads the file, so that the reader under test has no say in it.
    fn read(prefix: &str, path: PathBuf) -> Self {
        let name = format!("{prefix}-{}", path.file_stem().unwrap().to_str().unwrap());
        let text = std::fs::read_to_string(path).unwrap().replace("namespace: case", &format!("namespace: {name}"));
        // A case is run twice, so what it has outside its namespace needs two names.
        let text = text
            .replace("name: label-added", &format!("name: {name}-own"))
            .replace("/label-added", &format!("/{name}-own"));
        let object = format!("apiVersion: v1\nkind: Case\nmetadata: {{name: a}}\n{text}");
        let json = tools::output(tools::command("kubectl").args("label --local -f - a=b -o json".split(' ')), &object);
        Self { name, fields: serde_json::from_str(&json).unwrap() }
    }

    fn kubectl(&self, source: &Source, verb: &[&str], arguments: &Value) -> String {
        let arguments = arguments.as_array().unwrap().iter().map(|argument| argument.as_str().unwrap());
        tools::output(source.world.plane.command("kubectl").args(["-n", &self.name]).args(verb).args(arguments), "")
    }

    fn list(&self, key: &str) -> &[Value] {
        self.fields[key].as_array().map_or(&[], Vec::as_slice)
    }

    /// Makes the change, and has Git agree with it.
    fn accept(&self) {
        let manifest = self.fields["manifest"].as_str().unwrap();
        if self.fields["expect"] != "drifted"
            || manifest.contains("kind: Secret")
            || self.list("change")[0][0] == "delete"
            // No manifest can have one key twice.
            || self.name.ends_with("-duplicated")
        {
            return;
        }
        let source = World::shared().source(&self.name).start(manifest, json!({"mode": "Apply", "interval": "1h"}));
        self.list("change").iter().for_each(|change| drop(self.kubectl(&source, &[], change)));
        source.reaches("Drifted", "True");
        let live = || {
            let mut found: Value = serde_json::from_str(&source.kubectl_with("get -f - -o json", manifest)).unwrap();
            let objects = found.get_mut("items").map(Value::take).unwrap_or(json!([found]));
            let content =
                |object: &Value| json!([object["spec"], object["data"], object["rules"], object["metadata"]["labels"]]);
            Vec::from_iter(objects.as_array().unwrap().iter().map(content))
        };
        let before = live();
        let printed = source.mooring("accept @").exits(0);
        let revision = source.repository.commit();
        source.sync();
        source.synced(&revision);
        assert!(source.set(json!({"mode": "Enforce"})).sync().is("Drifted", "False"), "{printed}");
        assert_eq!((live(), source.metric("mooring_drift_corrected_total", &[])), (before, Some(0.0)), "{printed}");
    }

    /// Makes the change in Apply mode, so that the report can be read, and then has it corrected.
    fn run(&self) {
        let manifest = self.fields["manifest"].as_str().unwrap();
        let source = World::shared().source(&self.name).start(manifest, json!({"mode": "Apply", "interval": "1h"}));
        self.list("change").iter().for_each(|change| drop(self.kubectl(&source, &[], change)));
        if self.fields["expect"] == "drifted" {
            source.reaches("Drifted", "True");
            let status = source.sync();
            let objects = status.0["drift"]["objects"].as_array().unwrap();
            let report: String =
                objects.iter().map(|object| format!("{} {}", object["change"], object["fields"])).collect();
            assert_mentions(&report, &Vec::from_iter(self.list("mentions").iter().map(|text| text.as_str().unwrap())));
            source.set(json!({"mode": "Enforce"})).corrected(1);
        } else {
            source.set(json!({"mode": "Enforce"})).sync();
            assert_eq!(source.metric("mooring_drift_detected_total", &[]), Some(0.0), "{:?}", source.events());
        }
        if let Some(corrected) = self.fields.get("corrected") {
            until(
                "the object to be right",
                || self.kubectl(&source, &["get"], &corrected["get"]),
                |text| corrected["equals"] == *text,
            );
        }
        let corrections = source.metric("mooring_drift_corrected_total", &[]);
        assert_eq!(source.writes_during(|| assert!(source.sync().is("Drifted", "False"))), []);
        assert_eq!(source.metric("mooring_drift_corrected_total", &[]), corrections);
    }
}

#[test]
fn every_case_is_judged_and_corrected_as_it_says() {
    for_every_case("case", Case::run);
}

#[test]
fn accepting_a_case_ends_its_drift_and_keeps_the_live_values() {
    for_every_case("kept", Case::accept);
}

/// A restart and an audit go without a dry run where they can, and a requested sync never does.
#[test]
fn an_audit_gives_the_same_verdict_on_every_case_as_dry_runs_do() {
    let world = World::start("");
    let started = Mutex::new(Vec::new());
    for_every_case("audited", |case| {
        // Enough objects for a list, of the kind that most cases have.
        let workloads: String = (0..8).map(|index| workload(&format!("more-{index}"), "app:1")).collect();
        let manifest = format!(
            "{}{}",
            case.fields["manifest"].as_str().unwrap(),
            workloads.replace(r#""spec":{"selector""#, r#""spec":{"replicas":0,"selector""#)
        );
        let source = world.source(&case.name).start(&manifest, json!({"mode": "Apply", "interval": "1h"}));
        started.lock().unwrap().push((case.clone(), source));
    });
    let started = started.into_inner().unwrap();
    world.operator.stop("TERM");
    for (case, source) in &started {
        case.list("change").iter().for_each(|change| drop(case.kubectl(source, &[], change)));
        let forget = json!({"status": {"conditions": null}});
        world.plane.api.merge(&format!("{}/status", source.path()), "test", &forget).unwrap();
    }
    world.operator.start();
    for (case, source) in &started {
        let expected = if case.fields["expect"] == "drifted" { "True" } else { "False" };
        let audited = source.reaches("Drifted", expected);
        assert_eq!(audited.0["drift"], source.sync().0["drift"], "{}", case.name);
    }
}

fn for_every_case(prefix: &str, run: impl Fn(&Case) + Sync) {
    let files = tools::root().join("tests/data/drift-cases").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let todo = Mutex::new(Vec::from_iter(files.filter(|path| path.extension().is_some_and(|ending| ending == "yaml"))));
    assert!(!todo.lock().unwrap().is_empty());
    let (next, failed) = (|| todo.lock().unwrap().pop(), Mutex::new(Vec::new()));
    std::thread::scope(|scope| {
        for _ in 0..AT_ONCE {
            scope.spawn(|| {
                for case in std::iter::from_fn(next).map(|path| Case::read(prefix, path)) {
                    if catch_unwind(AssertUnwindSafe(|| run(&case))).is_err() {
                        failed.lock().unwrap().push(case.name);
                    }
                }
            });
        }
    });
    assert_eq!(failed.into_inner().unwrap(), Vec::<String>::new());
}
