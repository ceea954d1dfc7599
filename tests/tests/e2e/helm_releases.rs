//! What charts expect of Helm: `.Release`, `.Capabilities`, `lookup`, `.helmignore`, and hooks as Helm has them.

use mooring_tests::{World, tools, until};
use serde_json::json;

use crate::manifests::*;

const STATE: &str = "{{ .Values.tag }} {{ .Release.Revision }} {{ .Release.IsInstall }} {{ .Release.IsUpgrade }}";

#[test]
fn each_change_is_the_next_release_and_neither_a_restart_nor_a_pin_is_one() {
    let world = World::start("");
    let source = world.source("numbered");
    let files = [
        ("templates/a.yaml", &*config_map("a", STATE)),
        ("charts/db/Chart.yaml", &chart_file("db", "1.0.0")),
        ("charts/db/templates/deep/b.yaml", &config_map("b", "r{{ .Release.Revision }}")),
        ("values.yaml", "tag: one"),
    ];
    let first = commit_chart(&source, &files);
    source.create(json!({})).healthy_at(&first);
    source.synced(&source.repository.write("README.md", "Changes nothing").commit());
    assert_restart_writes_nothing(&source);
    source.mooring("plan --source @").exits(0);
    assert_eq!(colour_of(&source, "a"), "one 1 true false");

    source.repository.write("values.yaml", "tag: two");
    assert_mentions(&source.mooring("plan --source @").exits(2), &["two 2 false true"]);
    let second = source.repository.commit();
    source.healthy_at(&second);
    assert_restart_writes_nothing(&source);
    assert_eq!([colour_of(&source, "a"), colour_of(&source, "b")], ["two 2 false true", "r2"]);

    source.annotate("pinned", &first).reaches("Synced", "Pinned");
    assert_eq!(colour_of(&source, "a"), "one 1 true false");
    source.unannotate("pinned").synced(&second);
    source.set(json!({"helm": {"values": {"tag": "three"}}})).synced(&second);
    assert_eq!(colour_of(&source, "a"), "three 3 false true");
}

/// As Bitnami's charts keep their passwords.
const LOOKED_UP: &str = r#"
{{- $old := (lookup "v1" "Secret" .Release.Namespace "db").data }}
{{- if and .Release.IsUpgrade (not $old) }}{{ fail "give the password in order to upgrade" }}{{ end }}
apiVersion: v1
kind: Secret
metadata: {name: db}
data: {password: {{ if $old }}{{ $old.password }}{{ else }}{{ randAlphaNum 12 | b64enc }}{{ end }}}
"#;

#[test]
fn a_password_that_is_looked_up_outlasts_restarts_and_upgrades() {
    let world = World::start("");
    let source = world.source("looked-up");
    let checksum =
        config_map("sum", "{{ include (print .Template.BasePath `/db.yaml`) . | sha256sum }} {{ .Values.tag }}");
    let first = commit_chart(
        &source,
        &[("templates/db.yaml", LOOKED_UP), ("templates/sum.yaml", &checksum), ("values.yaml", "tag: one")],
    );
    let status = source.create(json!({"helm": {"releaseName": "db"}})).synced(&first);
    assert_mentions(&status.0["notes"].to_string(), &["calls lookup", "spec.helm.lookup"]);
    source.set(json!({"helm": {"lookup": true}})).synced(&first);
    let password = source.get("secrets/db")["data"].take();
    assert_restart_writes_nothing(&source);
    source.mooring("drift @").exits(0);
    assert_eq!(source.get("secrets/db")["data"], password);

    // The password is changed by hand while the upgrade waits.
    source.set(json!({"approval": "Manual"})).synced(&first);
    let second = source.repository.write("values.yaml", "tag: two").commit();
    source.stops_at(&second, "AwaitingApproval");
    let password =
        source.edit("secrets/db", "kubectl-edit", json!({"stringData": {"password": "rotated-word"}}))["data"].take();
    source.annotate("approved", &second).synced(&second);
    assert_restart_writes_nothing(&source);
    assert_eq!(source.get("secrets/db")["data"], password);
    source.annotate("pinned", &first).reaches("Synced", "Pinned");
    assert!(colour_of(&source, "sum").ends_with(" one"));
    assert_eq!(source.get("secrets/db")["data"], password);
}

#[test]
fn a_chart_that_refuses_an_upgrade_without_lookup_still_follows_git_and_keeps_its_password() {
    let source = World::shared().source("no-lookup");
    let first =
        commit_chart(&source, &[("templates/db.yaml", LOOKED_UP), ("templates/a.yaml", &config_map("a", STATE))]);
    source.create(json!({})).synced(&first);
    let password = source.get("secrets/db")["data"].take();
    let status = source.synced(&source.repository.write("values.yaml", "tag: two").commit());
    assert_mentions(&status.0["notes"].to_string(), &["refuses an upgrade without lookup"]);
    assert_eq!(
        (source.get("secrets/db")["data"].take(), colour_of(&source, "a")),
        (password, "two 2 true false".to_owned())
    );
}

#[test]
fn a_release_that_is_taken_over_from_helm_goes_on_from_its_revision() {
    let source = World::shared().source("helm-revision");
    let template = config_map("a", STATE) + &config_map("word", "{{ randAlpha 12 }}");
    let first = commit_chart(
        &source,
        &[("templates/a.yaml", &template), ("values.yaml", "tag: one"), (".helmignore", ".git/")],
    );
    for _ in 0..2 {
        let mut helm = source.world.plane.command("helm");
        tools::output(
            helm.args(["upgrade", "--install", "-n", "helm-revision", "helm-revision"]).arg(source.repository.folder()),
            "",
        );
    }
    let word = colour_of(&source, "word");
    source.create(json!({"adopt": true})).synced(&first);
    assert_eq!(colour_of(&source, "a"), "one 2 false true");
    source.synced(&source.repository.write("values.yaml", "tag: two").commit());
    assert_eq!([colour_of(&source, "a"), colour_of(&source, "word")], ["two 3 false true", &word]);
}

#[test]
fn a_chart_sees_the_apis_that_are_served_and_those_of_its_own_crds() {
    let source = World::shared().source("served-apis");
    let has = ["policy/v1beta1", "policy/v1", "own-apis.example.com/v1/Kite"]
        .map(|api| format!("{{{{ .Capabilities.APIVersions.Has `{api}` }}}}"));
    let crd = annotated(&kite_definition("own-apis.example.com", "Namespaced", &[]), "helm.sh/hook", "crd-install");
    let first =
        commit_chart(&source, &[("templates/a.yaml", &config_map("a", &has.join(" "))), ("crds/kite.yaml", &crd)]);
    source.create(json!({})).healthy_at(&first);
    assert_eq!(colour_of(&source, "a"), "false true true");
    let status = source.sync();
    assert_eq!((&status.0["objects"], &status.0["release"]["number"]), (&json!(2), &json!(1)));
}

#[test]
fn each_chart_has_its_own_helmignore_and_typed_values_are_as_with_set() {
    let source = World::shared().source("helmignore");
    let wanted = json!([{"name": "db", "version": "1.0.0", "repository": "file://../db"}]);
    let files = [
        ("web/Chart.yaml", format!("{}dependencies: {wanted}", chart_file("web", "1.0.0"))),
        ("web/.helmignore", "*.txt\nold.yaml\n".to_owned()),
        ("web/templates/old.yaml", config_map("old", "blue")),
        (
            "web/templates/set.yaml",
            config_map("set", "{{ range .Values.hosts }}{{ kindOf .tls }} {{ .port }}{{ end }}"),
        ),
        ("db/Chart.yaml", chart_file("db", "1.0.0")),
        ("db/.helmignore", "secret.md".to_owned()),
        ("db/word.txt", "kept".to_owned()),
        ("db/secret.md", "ignored".to_owned()),
        ("db/templates/a.yaml", config_map("a", "{{ .Files.Get `word.txt` }}{{ .Files.Get `secret.md` }}")),
    ];
    files.iter().for_each(|(path, text)| _ = source.repository.write(path, text));
    source.put_secret("helmignore", json!({"tls": "true", "port": "8443"}));
    let from = |key: &str| json!({"secretRef": {"name": "helmignore"}, "key": key, "targetPath": format!("hosts[0].{key}"), "typed": true});
    source
        .create(json!({"path": "web", "helm": {"valuesFrom": [from("tls"), from("port")]}}))
        .synced(&source.repository.commit());
    assert_eq!(
        [colour_of(&source, "a"), colour_of(&source, "set"), colour_of(&source, "old")],
        ["kept", "bool 8443", ""]
    );
}

#[test]
fn a_hook_with_the_name_of_an_object_never_deletes_it() {
    let source = World::shared().source("namesakes");
    let marks = json!({"helm.sh/hook": "pre-install,pre-upgrade", "helm.sh/hook-delete-policy": "hook-succeeded"});
    let template =
        marked(&config_map("a", "hook"), marks) + &config_map("a", "object") + &config_map("b", "{{ .Values.tag }}");
    let first = commit_chart(&source, &[("templates/a.yaml", &template), ("values.yaml", "tag: one")]);
    source.create(json!({})).synced(&first);
    let uid = source.uid("configmaps/a");
    source.synced(&source.repository.write("values.yaml", "tag: two").commit());
    assert!(source.sync().is("Drifted", "False"));
    assert_eq!((colour_of(&source, "a"), source.uid("configmaps/a")), ("object".to_owned(), uid));
    assert!(source.get("configmaps/a")["metadata"]["annotations"]["helm.sh/hook"].is_null());
}

#[test]
fn without_waiting_nothing_but_healthy_depends_on_health() {
    let source = World::shared().source("no-wait");
    let hook = annotated(&job("migrate", "app:1"), "helm.sh/hook", "post-install");
    let first = commit_chart(
        &source,
        &[
            ("templates/a.yaml", &(workload("web", "pending:1") + &hook)),
            ("templates/old.yaml", &config_map("old", "blue")),
        ],
    );
    let status = source.create(json!({"wait": false})).synced(&first);
    assert!(status.is("Ready", "True") && source.has("jobs/migrate"), "{status:?}");
    source.reaches("Healthy", "False");
    World::shared().source("no-wait-user").start(&config_maps(1), json!({"dependsOn": [{"name": "no-wait"}]}));
    source.repository.write("templates/a.yaml", workload("web", "pending:2")).remove("templates/old.yaml");
    source.synced(&source.repository.commit());
    until("the deletion", || source.has("configmaps/old"), |exists| !exists);
}

#[test]
fn strict_approval_covers_the_spec_and_variables_also_under_a_pin() {
    let source = World::shared().source("strict");
    source.put_secret("strict", json!({"SHADE": "light"}));
    let fields = json!({"vars": {"HUE": "blue"}, "varsFrom": [{"secretRef": {"name": "strict"}}]});
    let source = source.start(&config_map("a", "${vars.SHADE} ${vars.HUE}"), fields);
    let commit = source.repository.git("rev-parse HEAD");
    source.set(json!({"approval": "Strict"})).synced(&commit);

    let stale = source.set(json!({"vars": {"HUE": "red"}})).stops_at(&commit, "AwaitingApproval").0["planId"].take();
    source
        .put_secret("strict", json!({"SHADE": "dark"}))
        .wait("another plan", |status| status.0["planId"].is_string() && status.0["planId"] != stale);
    assert!(source.annotate("approved", stale.as_str().unwrap()).sync().is("Synced", "AwaitingApproval"));
    source.edit("configmaps/a", "kubectl-edit", colour("by hand"));
    source.corrected(1);
    assert_eq!(colour_of(&source, "a"), "light blue");
    source.mooring("approve @ --yes --wait").exits(0);
    assert_eq!(colour_of(&source, "a"), "dark red");

    source.annotate("pinned", &commit).reaches("Synced", "Pinned");
    source.set(json!({"vars": {"HUE": "green"}}));
    source.wait("the plan", |status| status.message("Synced").contains("mooring approve"));
    assert_eq!(colour_of(&source, "a"), "dark red");
    assert_mentions(&source.mooring("rollback @ --release --dry-run").exits(0), &["Nothing changes yet"]);
    assert_mentions(&source.mooring("approve @ --yes").exits(0), &["+   data.colour: *** green"]);
    assert!(source.reaches("Synced", "Pinned").0["plan"].is_null());
    assert_eq!(colour_of(&source, "a"), "dark green");
}

#[test]
fn a_chart_from_before_releases_were_numbered_stays_an_install_until_its_next_change() {
    let world = World::start("");
    let source = world.source("unnumbered");
    let first = commit_chart(&source, &[("templates/a.yaml", &config_map("a", STATE)), ("values.yaml", "tag: one")]);
    source.create(json!({})).healthy_at(&first);
    world.operator.stop("TERM");
    let forget =
        json!([{"op": "remove", "path": "/status/release"}, {"op": "remove", "path": "/status/history/0/release"}]);
    world
        .plane
        .api
        .send("PATCH", &format!("{}/status", source.path()), "application/json-patch+json", &forget)
        .unwrap();
    world.operator.start();
    assert_restart_writes_nothing(&source);
    assert_mentions(&source.sync().0["notes"].to_string(), &["from the source's next change on"]);
    source.mooring("drift @").exits(0);

    let status = source.synced(&source.repository.write("values.yaml", "tag: two").commit());
    assert_eq!((colour_of(&source, "a"), &status.0["notes"]), ("two 2 false true".to_owned(), &json!(null)));
}
