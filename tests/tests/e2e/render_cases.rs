//! `mooring render` with the real programs: the cases in `renders.txt`, and SOPS.

use std::process::Command;

use mooring_tests::{AgeKey, Sandbox, tools};
use serde_json::Value;

use crate::manifests::*;

const LEAK: &str = "zebra";

/// The objects as compact JSON, and then the errors and notes.
pub fn outcome(command: &mut Command) -> String {
    let output = tools::run(command.args(["-o", "json"]), b"");
    let objects = serde_json::from_slice::<Value>(&output.stdout).map(|list| list.to_string());
    assert_eq!(output.status.success(), objects.is_ok());
    objects.unwrap_or_default() + &String::from_utf8_lossy(&output.stderr)
}

fn render(sandbox: &Sandbox, arguments: &str) -> String {
    sandbox.write("repository/.git/HEAD", "");
    outcome(tools::mooring().current_dir(sandbox.path("repository")).arg("render").args(arguments.split(' ')))
}

fn expand(line: &str) -> String {
    match line.strip_prefix("CM(").and_then(|rest| rest.strip_suffix(')')) {
        Some(name) => format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name} }}}}\n"),
        None if line == "CHART" => chart_file("web", "1.0.0"),
        None => format!("{line}\n"),
    }
}

fn run_case(case: &str) -> Option<String> {
    let sandbox = Sandbox::default();
    sandbox.write("outside/leak.yaml", config_map(LEAK, LEAK));
    sandbox.write("outside/kustomization.yaml", "resources: [leak.yaml]");
    sandbox.write("outside/Chart.yaml", chart_file(LEAK, "1.0.0"));
    sandbox.write("outside/leak.jsonnet", format!("error '{LEAK}'"));
    let case = case.replace("OUTSIDE", &sandbox.path("outside").to_string_lossy());
    let (given, expected) = case.split_once("\n=>\n").unwrap();
    let mut parts = given.split("\n-- ");
    let (title, arguments) = parts.next().unwrap().split_once("\n$ ").unwrap();
    for file in parts {
        let (head, content) = file.split_once('\n').unwrap_or((file, ""));
        let (name, target) = head.split_once(" -> ").unwrap_or((head, ""));
        let path = sandbox.write(&format!("repository/{name}"), content.lines().map(expand).collect::<String>());
        if !target.is_empty() {
            std::fs::remove_file(&path).and_then(|()| std::os::unix::fs::symlink(target, path)).unwrap();
        }
    }
    let found = render(&sandbox, arguments);
    let holds = |line: &str| line.strip_prefix("not ").map_or(found.contains(line), |absent| !found.contains(absent));
    (found.contains(LEAK) || !expected.trim().lines().all(holds)).then(|| format!("{title}:\n{found}"))
}

#[test]
fn each_render_case_comes_out_as_it_says() {
    let failures: Vec<_> = include_str!("../../data/renders.txt").split("\n== ").skip(1).filter_map(run_case).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
}

#[test]
fn a_missing_program_is_named() {
    let sandbox = Sandbox::default();
    let file = sandbox.write("kustomization.yaml", "resources: []");
    let found = outcome(tools::mooring().arg("render").arg(file).env("PATH", sandbox.path("")));
    assert_mentions(&found, &["the program kustomize is needed"]);
}

#[test]
fn encrypted_files_are_opened_for_each_renderer_and_checked() {
    let (sandbox, key, other) = (Sandbox::default(), AgeKey::default(), AgeKey::default());
    let write = |name: &str, content: &str| sandbox.write(&format!("repository/{name}"), content);
    write("key", &key.private);
    write("other", &other.private);
    let sealed = key.encrypt("yaml", &config_map("a", "purple"));
    write("plain/a.yaml", &sealed.replace('\n', "\r\n"));
    write("tampered/a.yaml", &sealed.replace("data:\n", "data:\n    more_unencrypted: x\n"));
    write("stripped/a.yaml", sealed.split("sops:").next().unwrap());
    write("kustomize/a.env", &key.encrypt("dotenv", "colour=purple\n"));
    write("kustomize/kustomization.yaml", "configMapGenerator: [{name: a, envs: [a.env]}]");
    write("chart/Chart.yaml", &chart_file("web", "1.0.0"));
    write("chart/sealed.yaml", &key.encrypt("yaml", "colour: purple"));
    write("chart/templates/a.yaml", &config_map("a", "{{ .Values.colour }}"));
    write("chart/templates/b.yaml", "{{ if .Values.fail }}{{ fail .Values.colour }}{{ end }}");
    for arguments in ["plain", "kustomize", "chart --values sealed.yaml"] {
        let with = |keys: &str| render(&sandbox, &format!("{arguments}{keys}"));
        assert_mentions(&with(" --age-key-file other --age-key-file key"), &[r#""colour":"purple""#]);
        assert_mentions(&with(" --age-key-file other"), &["is encrypted for none of the age keys"]);
        assert_mentions(&with(""), &["is encrypted with SOPS, and there is no key"]);
    }
    assert_mentions(&render(&sandbox, "tampered --age-key-file key"), &["tampered/a.yaml", "MAC does not match"]);
    assert!(render(&sandbox, "stripped --age-key-file key").starts_with("error: stripped/a.yaml"));
    let failed = render(&sandbox, "chart --values sealed.yaml --set fail=true --age-key-file key");
    assert!(failed.contains("***") && !failed.contains("purple"), "{failed}");
}
