//! The commands that need no cluster.
#![allow(clippy::unwrap_used)]

use std::process::Command;

/// The exit code, the output and the errors.
fn mooring(files: &[(&str, &str)], arguments: &str) -> (i32, String, String) {
    let folder = tempfile::tempdir().unwrap();
    for (name, content) in files {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).and_then(|()| std::fs::write(path, content)).unwrap();
    }
    let mut command = Command::new(env!("CARGO_BIN_EXE_mooring"));
    let output = command.args(arguments.split(' ')).current_dir(&folder).env("KUBECONFIG", "missing").output().unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8(output.stdout).unwrap(),
        String::from_utf8(output.stderr).unwrap(),
    )
}

#[test]
fn render_prints_yaml_and_keeps_notes_apart() {
    let files =
        [("apps/a.json", r#"{"apiVersion": "v1", "kind": "A", "metadata": {"name": "on"}}"#), ("apps/v.yaml", "a: 1")];
    let (code, out, errors) = mooring(&files, "render apps");
    assert_eq!((code, out.as_str()), (0, "---\napiVersion: v1\nkind: A\nmetadata:\n  name: \"on\"\n"));
    assert_eq!(errors, "note: v.yaml: skipped: it has neither apiVersion nor kind\n");
}

#[test]
fn render_names_files_from_the_root_of_the_working_tree_and_prints_nothing_on_error() {
    let files = [(".git/HEAD", ""), ("apps/a\u{1b}.yaml", "kind: A"), ("apps/b.yaml", "a: [")];
    let (code, out, errors) = mooring(&files, "render apps -o json");
    assert_eq!((code, out.as_str()), (1, ""));
    let places: Vec<_> = errors.lines().map(|line| line.split(": ").nth(1).unwrap()).collect();
    assert_eq!(places, [r"apps/a\u{1b}.yaml:1", "apps/b.yaml:1"]);
    assert_eq!(mooring(&[], "render nowhere").0, 1);
}

#[test]
fn the_operator_says_why_it_cannot_start() {
    let (code, _, errors) = mooring(&[], "operator --listen 127.0.0.1:0");
    assert!(code == 1 && errors.starts_with("error: cannot set up a connection to the cluster"), "{errors}");
    assert!(mooring(&[], "operator --audit-interval 0s").2.contains("1s or more"));
}
