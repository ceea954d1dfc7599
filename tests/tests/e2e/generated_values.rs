//! Values that a chart makes up anew at each render.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use mooring_tests::{Publisher, Source, World, until};
use serde_json::{Value, json};

use crate::manifests::*;

fn entry(source: &Source, secret: &str, key: &str) -> String {
    let encoded = source.get(&format!("secrets/{secret}"))["data"][key].take();
    String::from_utf8(STANDARD.decode(encoded.as_str().unwrap_or_default()).unwrap()).unwrap()
}

fn change(source: &Source, values: Value) {
    source.synced(&source.repository.write("values.yaml", values.to_string()).commit());
}

const ACCOUNT: &str = r#"
{{- $password := randAlphaNum (int .Values.length) }}
apiVersion: v1
kind: Secret
metadata: {name: account}
stringData:
  password: {{ $password | quote }}
  config: "password={{ $password }}\nlevel={{ .Values.level }}\n"
  admin: {{ htpasswd "admin" .Values.admin | quote }}
{{- if .Values.client }}
---
apiVersion: v1
kind: Secret
metadata: {name: client}
data:
  url: {{ printf "db://app:%s@db" $password | b64enc }}
  hash: {{ bcrypt $password | b64enc }}
{{- end }}
"#;

#[test]
fn a_value_stays_until_its_input_changes_and_all_that_share_it_agree() {
    let world = World::start("");
    let source = world.source("generated");
    let checksum = "{{ include (print .Template.BasePath `/account.yaml`) . | sha256sum }}";
    let values =
        |length, level, admin, client| json!({"length": length, "level": level, "admin": admin, "client": client});
    commit_chart(&source, &[("templates/account.yaml", ACCOUNT), ("templates/sum.yaml", &config_map("sum", checksum))]);
    source.create(json!({}));
    change(&source, values(16, "info", "one", false));
    let state = || ["password", "config", "admin"].map(|key| entry(&source, "account", key));
    let ([password, _, admin], sum) = (state(), colour_of(&source, "sum"));
    assert_restart_writes_nothing(&source);

    source.repository.write("values.yaml", values(16, "debug", "one", false).to_string());
    assert_mentions(&source.mooring("plan --source @").exits(2), &["data.config", "ConfigMap"]);
    // What it was made from has to be known without the earlier render.
    world.operator.stop("KILL");
    source.set(json!({"helm": {"values": {"level": "debug"}}}));
    world.operator.start();
    source.sync();
    assert_eq!(state(), [password.clone(), format!("password={password}\nlevel=debug\n"), admin.clone()]);
    assert_ne!(colour_of(&source, "sum"), sum);

    change(&source, values(16, "", "two", true));
    assert_eq!((&state()[0], entry(&source, "client", "url")), (&password, format!("db://app:{password}@db")));
    assert!(bcrypt::verify("two", &state()[2]["admin:".len()..]).unwrap());
    assert!(bcrypt::verify(&password, &entry(&source, "client", "hash")).unwrap());

    source.kubectl("delete secret client");
    source.corrected(1);
    assert_eq!(entry(&source, "client", "url"), format!("db://app:{password}@db"));
    source.edit("secrets/account", "kubectl-edit", json!({"stringData": {"config": "password=x\nlevel=by hand\n"}}));
    source.corrected(2);
    assert_eq!(state()[1], format!("password={password}\nlevel=debug\n"));

    change(&source, values(24, "", "two", true));
    let longer = state()[0].clone();
    assert_eq!((longer.len(), entry(&source, "client", "url")), (24, format!("db://app:{longer}@db")));
    assert!(bcrypt::verify(&longer, &entry(&source, "client", "hash")).unwrap());
    assert_restart_writes_nothing(&source);
    let told = format!("{:?} {:?} {}", source.sync(), source.events(), world.operator.log());
    assert!(!told.contains(&password) && !told.contains(&longer));
}

const CERTIFICATES: &str = r#"
{{- $ca := genCA "ca" 365 }}
{{- $own := genSignedCert .Values.host nil (list .Values.host) 365 $ca }}
apiVersion: v1
kind: Secret
metadata: {name: tls}
data: {tls.crt: {{ $own.Cert | b64enc }}, ca.crt: {{ $ca.Cert | b64enc }}, signing: {{ genPrivateKey "ecdsa" | b64enc }}}
{{- if .Values.bundle }}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: bundle}, data: {colour: {{ $ca.Cert | quote }}}}
{{- end }}
"#;

#[test]
fn certificates_of_one_authority_are_kept_and_renewed_together() {
    let (source, tools) = (World::shared().source("certificates"), Publisher::default());
    commit_chart(&source, &[("templates/tls.yaml", CERTIFICATES), ("values.yaml", "host: a.example")]);
    source.create(json!({})).reaches("Synced", "True");
    let state = || ["tls.crt", "ca.crt", "signing"].map(|key| entry(&source, "tls", key));
    let before = state();
    let verify = |host: &str| {
        tools.sandbox.write("ca.crt", colour_of(&source, "bundle"));
        tools.sandbox.write("tls.crt", &state()[0]);
        tools.run(&format!("openssl verify -CAfile ca.crt -verify_hostname {host} tls.crt"));
    };
    change(&source, json!({"host": "a.example", "bundle": true}));
    verify("a.example");
    assert_eq!(state(), before);
    change(&source, json!({"host": "b.example", "bundle": true}));
    verify("b.example");
    assert_eq!((&state()[1], &state()[2]), (&colour_of(&source, "bundle"), &before[2]));
}

#[test]
fn a_job_with_a_random_name_or_a_time_runs_once_for_each_change() {
    let world = World::start("");
    let source = world.source("random-names");
    let jobs = job("seed-{{ randAlpha 5 | lower }}", "app:1") + &job("at-{{ now | date `150405` }}", "app:1");
    let named = "{{ $name := print `token-` (randAlpha 6 | lower) }}\n".to_owned()
        + &config_map("{{ $name }}", "x")
        + &config_map("user", "{{ $name }} {{ .Values.n }} {{ now }}");
    let first = commit_chart(
        &source,
        &[("templates/jobs.yaml", &jobs), ("templates/named.yaml", &named), ("values.yaml", "m: 1")],
    );
    source.create(json!({})).healthy_at(&first);
    let runs = || source.writes().iter().filter(|write| write.starts_with("patch jobs/")).count();
    let token = || colour_of(&source, "user").split(' ').next().unwrap().to_owned();
    let name = token();
    assert_restart_writes_nothing(&source);
    change(&source, json!({"m": 2}));
    assert_eq!(runs(), 2, "a value that nothing uses is no change");

    change(&source, json!({"n": 2}));
    until("the old Jobs to go", || source.kubectl("get jobs -o name"), |jobs| jobs.lines().count() == 2);
    assert_eq!((runs(), token()), (4, name.clone()));
    assert!(source.has(&format!("configmaps/{name}")));
    assert_restart_writes_nothing(&source);
}

#[test]
fn a_call_among_the_values_counts_only_where_it_is_evaluated() {
    let source = World::shared().source("calls-in-values");
    let values = |level: &str| json!({"config": format!("key={{{{ randAlpha 8 }}}} level={level}"), "alert": "at {{ now }} {{ htpasswd \"a\" .b }}"});
    let template = config_map("config", "{{ tpl .Values.config . }}")
        + "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: alert}, data: {colour: {{ toJson .Values.alert }}}}";
    commit_chart(&source, &[("templates/a.yaml", &template)]);
    source.create(json!({}));
    change(&source, values("info"));
    let before = colour_of(&source, "config");
    change(&source, values("debug"));
    assert_eq!(colour_of(&source, "config"), before.replace("info", "debug"));
    source.edit("configmaps/alert", "kubectl-edit", colour("red"));
    source.corrected(1);
    assert_eq!(colour_of(&source, "alert"), values("")["alert"]);
}

#[test]
fn the_values_of_a_map_follow_git_in_whatever_order() {
    let source = World::shared().source("map-order");
    commit_chart(&source, &[("templates/a.yaml", &config_map("a", "{{ values .Values.m | join `,` }}"))]);
    source.create(json!({}));
    change(&source, json!({"m": {"a": "x", "b": "y"}}));
    change(&source, json!({"m": {"a": "x", "b": "y", "c": "z"}}));
    assert_mentions(&colour_of(&source, "a"), &["x", "y", "z"]);
}
