//! The cases in `files.txt`, the limits, and damaged input.
#![allow(clippy::unwrap_used)]

use std::rc::Rc;

use mooring_render::{Capabilities, Directory, Job, Options, Outside, Supplies, Tree, Workshop, render};

const MANIFEST: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata:";

/// Plain manifests need nothing from outside.
struct Nothing;

impl Outside for Nothing {
    fn refusal(&self) -> Option<&str> {
        None
    }
    fn repository(&self, _: &str, _: Option<&str>) -> Result<Rc<dyn Tree>, String> {
        unreachable!()
    }
    fn download(&self, _: &str, _: usize) -> Result<Vec<u8>, String> {
        unreachable!()
    }
    fn capabilities(&self) -> Result<Capabilities, String> {
        unreachable!()
    }
    fn looked_up(&self) -> mooring_core::mask::Mask {
        Default::default()
    }
    fn is_abandoned(&self) -> bool {
        false
    }
}

fn outcome(folder: &tempfile::TempDir, options: &Options) -> Vec<String> {
    let workshop = &Workshop { helper: "".into(), folder: "".into(), timeout: Default::default(), memory: 0 };
    let tree = &Directory(folder.path().to_owned());
    match render(Job { tree, options, supplies: &Supplies::default(), workshop, outside: &Nothing }) {
        Ok(rendered) => {
            let objects = rendered.documents.iter().map(|document| format!("{} {}", document.origin, document.id));
            objects.chain(rendered.notes.iter().map(|note| format!("note {note}"))).collect()
        }
        Err(error) => error.0.iter().map(|error| format!("error {error}")).collect(),
    }
}

fn of_file(content: impl AsRef<[u8]>) -> String {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("a.yaml"), content).unwrap();
    outcome(&folder, &Options::default()).join("\n")
}

fn expand(line: &str) -> String {
    match line.split_once('$') {
        Some((before, name)) => format!("{before}{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}}}\n"),
        None => format!("{line}\n"),
    }
}

#[test]
fn each_case_renders_as_it_says() {
    for case in include_str!("files.txt").split("\n== ").skip(1) {
        let (files, expected) = case.split_once("\n=>\n").unwrap();
        let (folder, mut options) = (tempfile::tempdir().unwrap(), Options::default());
        for file in files.split("\n-- ").skip(1) {
            let (head, content) = file.split_once('\n').unwrap_or((file, ""));
            let place = |name| {
                Some(folder.path().join(name))
                    .filter(|path| std::fs::create_dir_all(path.parent().unwrap()).is_ok())
                    .unwrap()
            };
            match (head.split_once(' '), head.split_once(" -> ")) {
                (Some(("@path", path)), _) => options.path = path.into(),
                (Some(("@include", glob)), _) => options.include.push(glob.into()),
                (Some(("@exclude", glob)), _) => options.exclude.push(glob.into()),
                (_, Some((name, target))) => std::os::unix::fs::symlink(target, place(name)).unwrap(),
                _ => std::fs::write(place(head), content.lines().map(expand).collect::<String>()).unwrap(),
            }
        }
        let (found, expected) = (outcome(&folder, &options), Vec::from_iter(expected.trim().lines()));
        let agrees =
            found.len() == expected.len() && found.iter().zip(&expected).all(|(line, start)| line.starts_with(start));
        assert!(agrees, "{}:\n{}", files.lines().next().unwrap(), found.join("\n"));
    }
}

#[test]
fn input_past_a_limit_is_refused() {
    let laughs = (1..30).fold("\n  l0: &l0 [ha]".to_owned(), |text, n| {
        format!("{text}\n  l{n}: &l{n} [{}]", format!("*l{}, ", n - 1).repeat(9))
    });
    let stacked = (1..9).fold("\n  d0: &d0 1".to_owned(), |text, n| {
        format!("{text}\n  d{n}: &d{n} {}*d{}{}", "[".repeat(20), n - 1, "]".repeat(20))
    });
    for (data, complaint) in [
        (laughs, "aliases expand to more than 32 MiB"),
        (stacked, "nested more than 100 deep"),
        (format!(" {}", "[".repeat(1_000_000)), "nested more than 100 deep"),
        (format!(" {{big: {}}}", "x".repeat(5 << 20)), "ConfigMap a is larger than 4 MiB"),
        (format!(" #{}", "x".repeat(33 << 20)), "is larger than 32 MiB"),
    ] {
        let found = of_file(format!("{MANIFEST}{data}"));
        assert!(found.starts_with("error a.yaml") && found.contains(complaint), "{found}");
    }
    assert!(
        of_file(format!("{{\"a\": {}{}}}", "[".repeat(110), "]".repeat(110))).contains("nested more than 100 deep")
    );
    assert!(of_file("kind: A\n---\n".repeat(5000)).ends_with("reading stops here: there are more than 1000 errors"));
    let list = of_file(format!("apiVersion: v1\nkind: List\nitems:\n{}", "- kind: A\n".repeat(5000)));
    assert!(list.lines().count() < 1100, "reading goes on within a List");
}

#[test]
fn carriage_returns_end_lines_and_a_tab_is_named() {
    let two = format!("{MANIFEST} {{}}\n---\n{}", expand("$b"));
    assert_eq!(of_file(two.replace('\n', "\r")), "a.yaml:1 ConfigMap a\na.yaml:6 ConfigMap b");
    assert!(of_file(format!("{MANIFEST}\n\ta: b")).ends_with("indent with spaces, not tabs"));
}

#[test]
fn another_encoding_is_named_and_not_guessed() {
    assert_eq!(
        of_file([MANIFEST.as_bytes(), b" {a: Gr\xfc\xdfe}"].concat()),
        "error a.yaml:4: this is not valid UTF-8; save the file as UTF-8"
    );
}

#[test]
fn damaged_files_give_objects_or_errors_with_their_name() {
    const PIECES: [&str; 24] = [
        "!a,",
        "!!binary ",
        "&a ",
        "*a",
        "<<: ",
        "[",
        "]",
        "{",
        "}",
        ": ",
        "? ",
        "- ",
        "\n",
        "---\n",
        "...\n",
        "%TAG ",
        "|",
        ">9",
        "\"\\",
        "'",
        "\t",
        "\0",
        "é",
        "!%c3",
    ];
    let seed = format!("{MANIFEST}\n  a: [1, {{b: c}}]\n  d: |\n    text\n");
    let mut random = fastrand::Rng::with_seed(1);
    let mut refused = 0;
    for _ in 0..3000 {
        let mut bytes = seed.clone().into_bytes();
        for _ in 0..random.usize(1..5) {
            let at = random.usize(..bytes.len());
            bytes.splice(at..bytes.len().min(at + random.usize(..3)), PIECES[random.usize(..PIECES.len())].bytes());
        }
        let found = of_file(&bytes);
        assert!(found.lines().all(|line| line.contains("a.yaml") && !line.contains(char::is_control)), "{found}");
        refused += usize::from(found.starts_with("error"));
    }
    assert!((1000..3000).contains(&refused), "{refused}");
}
