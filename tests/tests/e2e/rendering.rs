//! What a render takes from the cluster, and what it leaves there.

use mooring_tests::{AgeKey, Source, World, until};
use serde_json::json;

use crate::manifests::*;

fn push_chart(source: &Source, template: &str) -> String {
    source.repository.write("Chart.yaml", chart_file("web", "1.0.0")).write("templates/a.yaml", template).commit()
}

fn becomes(source: &Source, name: &str, colour: &str) {
    until(colour, || source.get(&format!("configmaps/{name}")), |map| map["data"]["colour"] == colour);
}

#[test]
fn a_chart_sees_the_cluster_and_its_values_and_gets_its_namespace() {
    let source = World::shared().tenant("chart-values").as_admin();
    source.kubectl(
        "create clusterrolebinding chart-values --clusterrole=cluster-admin --serviceaccount=chart-values:default",
    );
    let facts =
        r#"{{ .Capabilities.KubeVersion.Minor }}-{{ .Capabilities.APIVersions.Has "mooring.dev/v1alpha1/GitSource" }}"#;
    let values = "{{ .Values.a }}-{{ .Values.b }}-{{ .Values.c.d }}-{{ .Values.e }}";
    source.repository.write("prod.yaml", "{a: file, b: file, e: file}");
    let revision = push_chart(&source, &(within("chart-values", &config_map("a", values)) + &config_map("b", facts)));
    let from =
        json!([{"configMapRef": {"name": "values"}}, {"secretRef": {"name": "d"}, "key": "d", "targetPath": "c.d"}]);
    let helm = json!({"valuesFiles": ["prod.yaml"], "valuesFrom": from, "values": {"e": "spec"}});
    source.create(json!({"helm": helm, "defaultNamespace": "chart-made", "createNamespace": true}));
    assert_mentions(source.stops_at(&revision, "InputMissing").message("Synced"), &["ConfigMap chart-values/values"]);
    source.kubectl("create configmap values --from-literal=values.yaml={\"b\":\"map\",\"e\":\"map\"}");
    source.kubectl("create secret generic d --from-literal=d=secret");
    assert_eq!(source.synced(&revision).0["renderer"], "Helm");
    becomes(&source, "a", "file-map-secret-spec");
    assert_eq!(source.world.plane.api.get("/api/v1/namespaces/chart-made/configmaps/b")["data"]["colour"], "34-true");
    source.edit("secrets/d", "kubectl-edit", json!({"stringData": {"d": "changed"}}));
    becomes(&source, "a", "file-map-changed-spec");
}

#[test]
fn lookup_reads_as_the_source_and_only_when_asked() {
    let source = World::shared().tenant("lookups").as_admin();
    source.kubectl_with("create -f -", &config_map("given", "green"));
    let reading =
        |place: &str| config_map("a", &format!(r#"{{{{ dig "data" "colour" "none" (lookup "v1" {place}) }}}}"#));
    let revision = push_chart(&source, &reading(r#""ConfigMap" "lookups" "given""#));
    source.create(json!({})).synced(&revision);
    becomes(&source, "a", "none");
    source.set(json!({"helm": {"lookup": true}}));
    becomes(&source, "a", "green");
    let revision = push_chart(&source, &reading(r#""Secret" "mooring-system" "mooring-key""#));
    assert_mentions(source.stops_at(&revision, "RenderFailed").message("Synced"), &["lookups:default", "cannot get"]);
}

#[test]
fn a_generated_value_stays_through_commits_and_restarts_and_goes_with_its_object() {
    let world = World::start("");
    let source = world.source("generated");
    let template = |user: &str| {
        let entries =
            format!("{{user: {user}, password: '{{{{ randAlphaNum 24 }}}}', made: '{{{{ now | unixEpoch }}}}'}}");
        format!("apiVersion: v1\nkind: Secret\nmetadata: {{name: a}}\nstringData: {entries}")
    };
    let revision = push_chart(&source, &template("one"));
    source.create(json!({})).synced(&revision);
    let first = source.get("secrets/a")["data"].take();
    source.synced(&push_chart(&source, &template("two")));
    let writes = source.writes_during(|| {
        world.operator.stop("TERM");
        world.operator.start();
        assert!(source.sync().is("Drifted", "False"));
    });
    let second = source.get("secrets/a")["data"].take();
    assert_eq!((writes, &second["password"], &second["made"]), (vec![], &first["password"], &first["made"]));
    assert_ne!(second["user"], first["user"]);
    let mut seen = vec![first["password"].clone()];
    for corrections in 1..=2 {
        source.kubectl("delete secret a");
        source.corrected(corrections);
        let password = source.get("secrets/a")["data"]["password"].take();
        assert!(password.is_string() && !seen.contains(&password));
        seen.push(password);
    }
}

#[test]
fn variables_follow_the_objects_that_they_come_from() {
    let source = World::shared().tenant("variables").as_admin();
    source.kubectl("create configmap facts --from-literal=COLOUR=blue --from-literal=EXTRA=yes");
    source.kubectl("create secret generic token --from-literal=TOKEN=very-secret-token");
    let service = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "db"}, "spec": {"ports": [{"port": "${int(vars.PORT)}"}]}});
    let manifests = document(service)
        + &config_map("a", "${vars.COLOUR}")
        + &config_map("address", "${vars.DB_IP}")
        + &config_map("token", "${vars.TOKEN}")
        + &annotated(&config_map("extra", "blue"), "mooring.dev/when", "vars.EXTRA == 'yes'");
    let fields = json!({"apiVersion": "v1", "kind": "Service", "name": "db", "vars": {"DB_IP": "spec.clusterIP"}});
    let from = json!([{"configMapRef": {"name": "facts"}}, {"secretRef": {"name": "token"}}, {"objectRef": fields}]);
    let source = source.start(&manifests, json!({"vars": {"PORT": "5432"}, "varsFrom": from, "interval": "1h"}));
    becomes(&source, "address", source.get("services/db")["spec"]["clusterIP"].as_str().unwrap());

    source.edit("configmaps/facts", "kubectl-edit", json!({"data": {"COLOUR": "red", "EXTRA": "no"}}));
    becomes(&source, "a", "red");
    until("the pruning", || source.has("configmaps/extra"), |there| !there);
    source.edit("configmaps/token", "kubectl-edit", colour("other"));
    assert!(!format!("{:?}{:?}", source.corrected(1), source.events()).contains("very-secret-token"));

    source.push(&annotated(&config_map("a", "blue"), "mooring.dev/when", "vars.DB_IP != ''"));
    assert_mentions(source.sync().message("Synced"), &["cannot read DB_IP, which comes from an objectRef"]);
}

#[test]
fn an_object_that_waits_for_a_field_holds_back_no_other_and_reads_as_the_source() {
    let source = World::shared().tenant("awaited");
    let revision = source.push(&(config_map("a", "${vars.X}") + &config_map("b", "blue")));
    let fields = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "later", "vars": {"X": "data.colour"}});
    source.create(json!({"varsFrom": [{"objectRef": fields}]})).stops_at(&revision, "Forbidden");
    let source = source.as_admin();
    source.wait("the wait", |status| {
        status.message("Synced").contains("waits for data.colour of ConfigMap awaited/later")
    });
    assert!(source.has("configmaps/b") && !source.has("configmaps/a"));
    source.kubectl_with("create -f -", &config_map("later", "green"));
    source.synced(&revision);
    becomes(&source, "a", "green");
}

#[test]
fn an_encrypted_file_is_never_sent_without_its_key() {
    let (source, key) = (World::shared().tenant("sealed").as_admin(), AgeKey::default());
    let revision = source.push(&key.encrypt("yaml", &config_map("a", "purple")));
    let requests = source.requests_during(|| drop(source.create(json!({})).stops_at(&revision, "RenderFailed")));
    assert!(requests.iter().all(|request| !request.uri.contains("configmaps")), "{requests:?}");
    let keys = json!({"one.agekey": AgeKey::default().private, "two.agekey": key.private});
    source.put_secret("age", keys);
    source.set(json!({"decryption": {"secretRef": {"name": "age"}}})).synced(&revision);
    becomes(&source, "a", "purple");
}

#[test]
fn an_endless_render_ends_while_other_sources_carry_on() {
    let world = World::start("--render-timeout 5s");
    let endless = world.source("endless");
    let revision = endless
        .repository
        .write("main.jsonnet", "local f(n) = if n == 0 then 0 else f(n - 1) + f(n - 1); f(99)")
        .commit();
    endless.create(json!({}));
    let _other = world.source("other").start(&config_maps(1), json!({}));
    assert_mentions(endless.stops_at(&revision, "RenderFailed").message("Synced"), &["main.jsonnet", "within 5s"]);
}
