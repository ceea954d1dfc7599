//! `mooring render` against kubectl, which decides what a file means.

use std::process::Command;

use mooring_tests::{Sandbox, tools};
use serde_json::Value;

const HEAD: &str = "apiVersion: tests.example/v1\nkind: Thing\nmetadata: {name: a, labels: {a: b}}\nspec:";

fn objects(command: &mut Command, input: &[u8]) -> Option<Vec<Value>> {
    let output = tools::run(command, input);
    assert!(output.status.code().is_some_and(|code| code <= 1), "{command:?} crashed: {output:?}");
    let values = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>().map(Result::unwrap);
    let unpacked = values.flat_map(|value| value["items"].as_array().cloned().unwrap_or(vec![value]));
    output.status.success().then(|| unpacked.map(as_floats).collect())
}

/// Go prints a large float without an exponent, where Rust has one.
fn as_floats(value: Value) -> Value {
    match value {
        Value::Number(number) if !number.is_i64() => number.as_f64().into(),
        Value::Array(items) => items.into_iter().map(as_floats).collect(),
        Value::Object(map) => map.into_iter().map(|(key, value)| (key, as_floats(value))).collect(),
        other => other,
    }
}

fn kubectl(file: &[u8]) -> Option<Vec<Value>> {
    objects(tools::command("kubectl").args("label --local --overwrite -f - a=b -o json".split(' ')), file)
}

/// Checks that both read `file` alike, and that kubectl reads Mooring's YAML as the same again.
fn disagreement(sandbox: &Sandbox, file: &[u8]) -> Option<String> {
    let path = sandbox.write("case.yaml", file);
    let (ours, theirs) = (objects(tools::mooring().args(["render", "-o", "json"]).arg(&path), b""), kubectl(file));
    let again = ours.as_ref().and_then(|_| kubectl(&tools::run(tools::mooring().arg("render").arg(&path), b"").stdout));
    let describe = |other: &Option<Vec<Value>>, who| {
        let differing = ours.iter().flatten().zip(other.iter().flatten()).find(|(a, b)| a != b);
        differing.map_or_else(
            || format!("{}\nmooring: {ours:?}\n{who}: {other:?}", String::from_utf8_lossy(file)),
            |(a, b)| format!("mooring: {a}\n{who}: {b}"),
        )
    };
    [(&theirs, "kubectl"), (&again, "read back")]
        .into_iter()
        .find(|(other, _)| **other != ours)
        .map(|(other, who)| describe(other, who))
}

#[test]
fn hard_values_and_files_are_read_as_kubectl_reads_them() {
    let (sandbox, values) = (Sandbox::default(), include_str!("../../data/yaml-values.txt"));
    let values =
        values.splitn(3, '\n').last().unwrap().split("\n====\n").map(|value| format!("{HEAD}{value}").into_bytes());
    let json = r#"{"apiVersion": "v1", "kind": "Thing", "metadata": {"name": "a", "labels": {"a": "b"}}, "spec": [1.0, 1e3, "\ud83d\udea2"]}"#;
    let block = format!("\u{feff}{HEAD} |\n  é\n  b").replace('\n', "\r\n");
    let files = [
        format!("{json}\n{}", json.replace(r#""name": "a""#, r#""name": "b""#)).into_bytes(),
        format!("\u{feff}{json}").into_bytes(),
        format!("{{apiVersion: v1, kind: Thing, metadata: {{name: a, labels: {{a: b}}}}}}\n---\n{HEAD} 1").into_bytes(),
        format!("# a comment\n---\n---\n{HEAD} 1\n---\nnull\n---").into_bytes(),
        b"apiVersion: rbac.authorization.k8s.io/v1\nkind: RoleList\nitems:\n- metadata: {name: a, labels: {a: b}}"
            .to_vec(),
        block.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        block.into_bytes(),
    ];
    let found: Vec<_> = values.chain(files).filter_map(|file| disagreement(&sandbox, &file)).collect();
    assert!(found.is_empty(), "{}", found.join("\n\n"));
}

#[test]
fn random_scalars_are_read_and_written_as_kubectl_reads_them() {
    const PLAIN: [&str; 24] = [
        "0", "1", "7", "9", "00", "_", ".", "+", "e", "E", "x", "o", "b", "F", "1-", "0:1", "y", "es", "on", "N",
        "ull", "~", "é", "0x",
    ];
    const ANY: [&str; 22] = [
        "\n", "\n", " ", "  ", "\t", "a", "#", ": ", "- ", "---", "'", "\"", "\\", "|", "&", "yes", "1", "\r",
        "\u{85}", "\u{2028}", "世", "🚢",
    ];
    let mut random = fastrand::Rng::with_seed(7);
    let mut text = |pieces: &[&str], most| {
        (0..random.usize(1..=most)).map(|_| pieces[random.usize(..pieces.len())]).collect::<String>()
    };
    let document = |index| {
        let any = quoted(&text(&ANY, 6));
        let (key, value) = (text(&PLAIN, 4).replace('~', "k").replace("Null", "k"), text(&PLAIN, 5));
        let sign = if index % 5 == 0 { "-" } else { "" };
        format!(
            "---\n{}\n  - {key}: {sign}{value}\n  - {any}: {any}\n",
            HEAD.replace("name: a", &format!("name: a{index}"))
        )
    };
    let file: String = (0..3000).map(document).collect();
    assert_eq!(kubectl(file.as_bytes()).map(|objects| objects.len()), Some(3000));
    assert_eq!(disagreement(&Sandbox::default(), file.as_bytes()), None);
}

/// `text` in double quotes.
fn quoted(text: &str) -> String {
    Value::from(text).to_string().replace('\u{85}', "\\N").replace('\u{2028}', "\\L")
}
