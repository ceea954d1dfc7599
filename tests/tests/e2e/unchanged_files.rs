//! A commit parses only the files that it changes, and comes to the same as if it parsed all.

use mooring_tests::World;
use serde_json::json;

fn config_map(name: &str, value: &str) -> String {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"value": value}}).to_string()
}

#[test]
fn an_object_in_a_changed_file_clashes_with_one_in_an_unchanged_file() {
    let source = World::shared().source("unchanged-clash");
    source.repository.write("first.json", config_map("a", "1"));
    let source = source.start(&config_map("b", "1"), json!({}));
    let status = source.stops_at(&source.push(&config_map("a", "2")), "RenderFailed");
    assert!(
        status
            .message("Synced")
            .starts_with("first.json:1: ConfigMap unchanged-clash/a is also declared at app.yaml:1"),
        "{status:?}"
    );

    // What is left is in unchanged files only, and is no empty render.
    let status = source.synced(&source.repository.remove("app.yaml").commit());
    assert_eq!(status.0["objects"], 1);
    assert!(source.has("configmaps/a") && !source.has("configmaps/b"));
}

#[test]
fn the_secrets_and_notes_of_unchanged_files_stay() {
    let source = World::shared().source("unchanged-secret");
    let secret =
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "stringData": {"key": "opensesame"}});
    source.repository.write("secret.json", secret.to_string()).write("stray.yaml", "colour: blue\n");
    let source = source.start(&config_map("a", "1"), json!({"mode": "Apply"}));
    // The values of the revision before are masked in any case.
    let statuses = ["2", "3"].map(|value| source.synced(&source.push(&config_map("a", value))));
    assert!(statuses[1].0["notes"][0].as_str().unwrap().starts_with("stray.yaml: skipped"), "{statuses:?}");

    source.edit("configmaps/a", "kubectl-edit", json!({"data": {"value": "opensesame"}}));
    assert_eq!(source.reaches("Drifted", "True").0["drift"]["objects"][0]["fields"][0]["live"], "***");
}
